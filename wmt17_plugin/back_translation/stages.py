"""The command's work folder: three stages, of which the first two are the recipe's own scripts."""

import math
import os
from dataclasses import dataclass, replace
from pathlib import Path

from wmt17_plugin.back_translation.data_bin import DataBin
from wmt17_plugin.back_translation.request import Request
from wmt17_plugin.back_translation.reverse_model import ReverseModel
from wmt17_plugin.back_translation.search import Search
from wmt17_plugin.io.storage import file_digest, value_digest, write_lines
from wmt17_plugin.recipe import fairseq_flags
from wmt17_plugin.recipe.layout import CORPUS, SCRIPTS, SETTINGS_VERSION, RunId
from wmt17_plugin.recipe.revisions import Revisions
from wmt17_plugin.recipe.settings import Decoding
from wmt17_plugin.workflow.stage import Stage, Work

_MODEL, _SAMPLED, _TRANSLATED, _PAIRS = "reverse-model", "sampled", "back-translated", "pairs"


@dataclass(frozen=True)
class Stages:
    request: Request
    model: ReverseModel
    search: Search
    data_bin: DataBin | None
    max_length: int  # of a side, within the model's limits
    tag: str | None

    def text_file(self, work: Path) -> Path:
        """Where sample.sh looks for it."""
        return work / CORPUS / f"mono-{self.model.tgt}.{self.model.tgt}"

    def set_up(self, work: Path, lines: int) -> list[Stage]:
        """Write what the scripts need beside the text, which has so many `lines`."""
        revisions = Revisions.load(work).with_scripts(SCRIPTS / "phases", work)
        stages: list[Stage] = []
        for plan in (self._sample, self._back_translate, self._add_pairs):
            stage = plan(work, stages[-1:], lines)
            stages.append(replace(stage, revision=revisions.of(stage.script, stage.name)))
        revisions.save(work)
        self.model.link(work / _MODEL)
        common = {
            "settings_version": SETTINGS_VERSION,
            "decoding_batch_size": Decoding().batch_size,
            "plugin_dir": self.search.user_dir,
        }
        settings = {stage.call: {**stage.paths, **stage.settings} for stage in stages}
        settings[stages[-1].call]["fingerprint"] = stages[-1].fingerprint
        for name, variables in (settings | {"common": common}).items():
            write_lines(work / "settings" / f"{name}.sh", [fairseq_flags.variables(variables)])
        return stages

    @property
    def _run(self) -> RunId:
        return RunId(f"{self.model.src}-{self.model.tgt}")

    @property
    def _shard_size(self) -> int:
        """0 if there are no shards."""
        if self.request.shards and self.data_bin:
            return self.request.shard_size or self.data_bin.size
        return self.request.shard_size or 0

    def _sample(self, work: Path, needs: list[Stage], lines: int) -> Stage:
        shards = self.request.shards or 0
        settings = {
            "shards": shards,
            "shard_size": self._shard_size if shards else 0,
            "chunk_size": self.request.chunk_size,
            "seed": self.search.seed if shards else 0,
        }
        return Stage(
            script="sample",
            milestone="back-translate",
            run=self._run,
            settings=settings,
            outputs=[_SAMPLED],
            inputs={"the text": file_digest(self.text_file(work))},
            paths={"out": _SAMPLED},
            lines=min(lines, shards * self._shard_size or lines),
        )

    def _back_translate(self, work: Path, needs: list[Stage], lines: int) -> Stage:
        way_back = os.path.relpath(work.resolve())
        numbers = range(1, len(self.model.checkpoints) + 1)
        paths = {
            "reverse_model": _MODEL,
            "sampled": _SAMPLED,
            "out": _TRANSLATED,
            "started_in": Path.cwd(),
            "way_back": way_back,
            "checkpoints": ":".join(f"{way_back}/{_MODEL}/{number}.pt" for number in numbers),
            # Not among the settings: neither they nor a new shortlist is worth translating again.
            "shortcut_flags": self.search.shortcut_flags,
        }
        settings = {
            "search_flags": self.search.flags,
            "longest_source": self.max_length,
            "seed": self.search.seed,
            **({"is_exact": True} if self.request.exact else {}),
        }
        plugin = {"--user-dir": str(self.search.user_dir)} if self.search.user_dir else {}
        return Stage(
            script="back-translate",
            milestone="back-translate",
            run=self._run,
            settings=settings,
            outputs=[_TRANSLATED],
            needs=needs,
            inputs={"the model": self.model.digests, **plugin, **self.search.files},
            paths=paths,
            work=Work.DECODING,
            most_shares=math.ceil(needs[0].lines / self.request.chunk_size),
        )

    def _add_pairs(self, work: Path, needs: list[Stage], lines: int) -> Stage:
        request, theirs, inputs = self.request, self.data_bin, {}
        marking = {"noise": request.noise, "tag": request.tag, "tag_text": self.tag}
        cleaning = {"known_only": request.known_only, "max_length": self.max_length}
        settings = {
            "pair_flags": [*fairseq_flags.flags(marking), *fairseq_flags.flags(cleaning)],
            "seed": self.search.seed,
            "data_bin": theirs and str(theirs.folder.resolve()),
            "dataset_impl": theirs and theirs.implementation,
            "shard_size": self._shard_size if theirs else 0,
        }
        if theirs:  # too large to read for a digest, and a change only repeats this short stage
            files = [(p.name, p.stat().st_size, p.stat().st_mtime_ns) for p in theirs.files()]
            inputs["the data-bin"] = value_digest(files)
        return Stage(
            script="add-pairs",
            milestone="back-translate",
            run=self._run,
            settings=settings,
            outputs=[_PAIRS],
            needs=needs,
            inputs=inputs,
            paths={
                "reverse_model": _MODEL,
                "translated": _TRANSLATED,
                "pairs": _PAIRS,
                "out": request.out.resolve(),
            },
        )
