"""fairseq's own `lstm`, trained on a run's pairs for a given time."""

import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from experiments.ablations.lab import wmt17
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.storage import file_digest, staged, value_digest, write_lines
from wmt17_plugin.optim.save_dir import LAST
from wmt17_plugin.translation.checkpoint import read_checkpoint
from wmt17_plugin.translation.generation import collect
from wmt17_plugin.translation.manifest import Search
from wmt17_plugin.workflow.display import failure_cause

_PROBE_UPDATES, _WARMUP_SHARE = 50, 0.05
# A setting's flags come later, and so replace these. Decay to zero suits a budget known in advance.
_TRAINING = shlex.split(
    "--arch lstm --encoder-bidirectional --encoder-embed-dim 256 --encoder-hidden-size 128 "
    "--decoder-embed-dim 256 --decoder-hidden-size 256 --decoder-out-embed-dim 256 "
    "--share-all-embeddings --dropout 0.2 --criterion label_smoothed_cross_entropy "
    "--label-smoothing 0.1 --optimizer adam --lr 0.003 --weight-decay 0.05 --clip-norm 5 "
    "--lr-scheduler polynomial_decay --batch-size 96 --upsample-primary 3 --disable-validation "
    "--no-epoch-checkpoints --save-interval-updates 1000 --keep-interval-updates 1"
)
_ONE_PROCESS = shlex.split("--distributed-world-size 1 --num-workers 0 --log-format simple")


@dataclass(frozen=True)
class Trained:
    checkpoint: Path
    updates: int
    seconds: float

    def updates_in(self, seconds: float) -> int:
        return max(1, round(seconds * self.updates / self.seconds))


@dataclass(frozen=True)
class StockLstm:
    run: Path
    source: str
    target: str

    def probe(self, setting: str) -> Trained:
        """Just long enough to tell its speed."""
        return self.train(setting, _PROBE_UPDATES)

    def train(self, setting: str, updates: int) -> Trained:
        flags = [*_TRAINING, *shlex.split(setting), f"--max-update={updates}"]
        flags += [f"--total-num-update={updates}", f"--warmup-updates={_warmup(updates)}"]
        folder = self._folder / value_digest(flags)[:12]
        final = folder / "finished.pt"
        if not final.exists():
            # Relative paths, because fairseq splits its data path at colons.
            self._fairseq("train", self._data_bin, *flags, *_ONE_PROCESS, "--save-dir", folder.name)
            (folder / LAST).rename(final)
        seconds = read_checkpoint(final)["extra_state"]["previous_training_time"]
        return Trained(final, updates, seconds)

    def translate(self, model: Trained, role: str, search: Search) -> list[str]:
        """The run's `valid` text, or its `earlier` or `final` tests."""
        path = model.checkpoint.with_name(f"{role}-{search.beam}-{search.length_penalty}")
        if not path.exists():
            output = self._fairseq(
                *("generate", self._data_bin, "--gen-subset", role, *_ONE_PROCESS),
                *("--path", model.checkpoint.relative_to(self._folder), "--print-alignment"),
                *("--beam", search.beam, "--lenpen", search.length_penalty, "--unkpen", 1000),
                *("--max-len-a", 2, "--max-len-b", 10, "--batch-size", 64),
            )
            collect(self._raw(role), self.run / "text-model", self.source, path, generated=output)
        return list(read_lines(path))

    @cached_property
    def _pairs(self) -> list[Path]:
        """P and M."""
        names = ("parallel", f"{self.source}-{self.target}/synthetic")
        prefixes = [self.run.resolve() / "encoded" / name / "text" for name in names]
        if not all(prefix.parent.is_dir() for prefix in prefixes):
            raise UserError(
                f"{self.run} has no synthetic pairs for {self.source}-{self.target}. "
                "Run the recipe there with --until synthetic."
            )
        return prefixes

    @cached_property
    def _folder(self) -> Path:
        files = [Path(f"{prefix}.{lang}") for prefix in self._pairs for lang in self._languages]
        files += map(self._raw, self._roles)
        folder = self.run / "baseline" / value_digest([*map(file_digest, files), "readings-2"])[:12]
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @cached_property
    def _data_bin(self) -> str:
        """Its dictionary has just the pieces that occur: ours, with every casing, would slow it."""
        if (self._folder / "data-bin").exists():
            return "data-bin"
        with staged(self._folder / "data-bin") as partial:
            for lang in self._languages:
                lines = (line for p in self._pairs for line in read_lines(Path(f"{p}.{lang}")))
                write_lines(partial / f"all.{lang}", lines)
            self._binarise(partial / "all", partial, "--joined-dictionary", "--dict-only")
            own = ("--srcdict", partial / f"dict.{self.source}.txt", "--joined-dictionary")
            for split, prefix in zip(("train", "train1"), self._pairs, strict=True):
                self._add(split, prefix, partial, own)
            for role in self._roles:
                wmt17(
                    *("step", "encode-source", self._raw(role), "--lang", self.source),
                    *("--text-model", self.run / "text-model"),
                    *("--out", partial / f"{role}.{self.source}"),
                )
                self._add(role, partial / role, partial, (*own, "--only-source"))
        return "data-bin"

    def _add(self, split: str, prefix: Path, data_bin: Path, flags: Sequence[object]) -> None:
        self._binarise(prefix, data_bin / f"{split}-bin", *flags)
        for path in (data_bin / f"{split}-bin").glob("train.*"):
            path.rename(data_bin / path.name.replace("train", split, 1))
        shutil.rmtree(data_bin / f"{split}-bin")

    def _binarise(self, prefix: Path, out: Path, *flags: object) -> None:
        languages = ("-s", self.source, "-t", self.target)
        self._fairseq("preprocess", *languages, "--trainpref", prefix, "--destdir", out, *flags)

    def _fairseq(self, command: str, *arguments: object) -> Path:
        log = self._folder / f"{command}.log"
        # The plugin only lets today's torch load the checkpoints.
        line = [f"fairseq_cli.{command}", *map(str, arguments), "--user-dir", "wmt17_plugin"]
        with log.open("wb") as stream:
            status = subprocess.call(
                [sys.executable, "-m", *line], cwd=self._folder, stdout=stream, stderr=stream
            )
        if status:
            raise UserError(f"fairseq-{command} failed:\n{failure_cause(log)}\nIts log is {log}.")
        return log

    @property
    def _languages(self) -> tuple[str, str]:
        return self.source, self.target

    @property
    def _roles(self) -> list[str]:
        return [role for role in ("valid", "earlier", "final") if self._raw(role).exists()]

    def _raw(self, role: str) -> Path:
        return self.run / "corpus" / f"{role}.{self.source}"


def _warmup(updates: int) -> int:
    return int(_WARMUP_SHARE * updates)
