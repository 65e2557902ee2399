"""Marian's `s2s` LSTM, through its own trainer, converter and translator."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from pymarian import Translator

from experiments.benchmarks.vocabulary import COMMON_WORDS, OWN_WORDS, read_words, synthetic_lexicon
from experiments.benchmarks.worker import Batch, Setup, serve

_MARIAN = [sys.executable, "-m", "pymarian"]
_RESERVED = ["</s>", "<unk>"]
_WORKSPACE = "128"  # MB at first. It grows as needed


class MarianSystem:
    def __init__(self, setup: Setup, _: list[str]) -> None:
        self._setup, self._folder = setup, Path(setup.checkpoint)
        self._model = self._folder / "model.npz"
        self._words = [read_words(setup.dictionaries, lang) for lang in ("en", "de")]
        self._vocabs = [str(self._folder / f"vocab.{lang}.txt") for lang in ("en", "de")]
        if not self._model.exists():
            self._create()
        with np.load(self._model) as saved:
            self.parameters = sum(saved[name].size for name in saved if "special" not in name)
            self.parameters += saved["decoder_Wemb"].size  # which is its softmax too
        if setup.trains:  # it updates as soon as it has read a batch
            command = self._training(self._folder / "training.npz")
            pipe = subprocess.PIPE
            self._trainer = subprocess.Popen(command, stdin=pipe, stderr=pipe, encoding="utf-8")
            self.pid = self._trainer.pid
            return
        self._packed = str(self._folder / f"{setup.precision}.bin")
        flags = ["--from", str(self._model), "--to", self._packed, "--gemm-type", setup.precision]
        subprocess.run([*_MARIAN, "convert", *flags], check=True)
        self._translators: dict[float, Translator] = {}

    def train(self, batch: Batch) -> None:
        assert self._trainer.stdin
        assert self._trainer.stderr
        for source, target in zip(batch.sources, batch.targets, strict=True):
            print(_line(source), _line(target), sep="\t", file=self._trainer.stdin)
        self._trainer.stdin.flush()
        for line in self._trainer.stderr:
            print(line, end="", file=sys.stderr)
            if " : Up. " in line:
                return
        raise SystemExit("Marian's trainer has ended.")

    def translate(self, batch: Batch) -> list[int]:
        factor = (batch.output_length + 0.5) / (max(map(len, batch.sources)) + 1)
        if factor not in self._translators:  # which is read only once
            self._translators = {factor: self._translator(factor)}
        found = self._translators[factor].translate(
            list(map(_line, batch.sources)), beam_size=batch.beam, skip_cost=batch.beam == 1
        )
        return [len(each.split()) for each in found]  # one more word stands for the end mark

    def _translator(self, max_length_factor: float) -> Translator:
        lexicon = self._folder / "lexicon.txt"
        return Translator(
            models=self._packed,
            vocabs=self._vocabs,
            shortlist=[lexicon, len(_RESERVED) + COMMON_WORDS, OWN_WORDS, 0],
            max_length_factor=max_length_factor,
            cpu_threads=self._setup.threads,
            workspace=_WORKSPACE,
            mini_batch=1000,  # the driver makes the batches
            maxi_batch=1,
            quiet="",
            quiet_translation="",
        )

    def _create(self) -> None:
        self._folder.mkdir(exist_ok=True)
        for path, words in zip(self._vocabs, self._words, strict=True):
            Path(path).write_text("\n".join([*_RESERVED, *words, ""]), encoding="utf-8")
        lexicon = synthetic_lexicon(*self._words)
        rows = (f"{target} {source} 1\n" for source, own in lexicon.items() for target in own)
        (self._folder / "lexicon.txt").write_text("".join(rows), encoding="utf-8")
        subprocess.run(self._training(self._model), input=b"a\ta\n", check=True)
        with np.load(self._model) as saved:
            weights = dict(saved)
        weights["decoder_ff_logit_l2_b"][0, 0] = -100  # it has no least length: never end
        np.savez(self._model, **weights)

    def _training(self, model: Path) -> list[str]:
        """A softmax of its own would be packed, and then its shortlist gives wrong scores."""
        setup = self._setup
        flags = (
            f"--type s2s --enc-cell lstm --dec-cell lstm --enc-depth {setup.layers} "
            f"--dec-depth {setup.layers} --dim-emb {setup.embedding} --dim-rnn {setup.hidden} "
            "--tied-embeddings "
            "--dropout-rnn 0.3 --optimizer sgd --learn-rate 1 --clip-norm 5 --train-sets stdin "
            "--tsv --tsv-fields 2 --shuffle none --no-restore-corpus --max-length 100 "
            "--mini-batch 64 --maxi-batch 1 --disp-freq 1 --no-reload --overwrite "
            f"--cpu-threads {setup.threads} --workspace {_WORKSPACE}"
        )
        return [*_MARIAN, "train", *flags.split(), "--model", str(model), "--vocabs", *self._vocabs]


def _line(words: list[str]) -> str:
    return " ".join(words).lower()


if __name__ == "__main__":
    serve(MarianSystem)
