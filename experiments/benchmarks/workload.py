"""The vocabulary and the real batches that every system gets."""

import json
import random
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from statistics import mean

from experiments.benchmarks.worker import Batch
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import normalise, read_lines
from wmt17_plugin.io.storage import staged
from wmt17_plugin.io.streaming import available_cores, chunks, map_in_order
from wmt17_plugin.text.case import lowercase, plain_casings
from wmt17_plugin.text.tokeniser import tokenise

WORDS, LONGEST = 30_000, 80
BATCH_SIZE = 64  # the paper's; the stock lstm decodes no faster with 16 or 32
TRAINING_TEXT, DECODING_TEXT = "europarl/train", "newstest/newstest2017"

Pair = tuple[list[str], list[str]]


@dataclass(frozen=True)
class Workload:
    """Folders `cased` and `lowercased` hold the dictionaries. The batches here are cased."""

    folder: Path
    training: list[Pair]
    decoding: list[Pair]

    @classmethod
    def prepare(cls, data: Path, folder: Path) -> "Workload":
        """English to German. The result is kept in `folder`."""
        if not folder.exists():
            with staged(folder) as temporary:
                _write(data, temporary)
        pairs = json.loads((folder / "pairs.json").read_text(encoding="utf-8"))
        return cls(folder, pairs[TRAINING_TEXT], pairs[DECODING_TEXT])

    @classmethod
    def synthetic(cls, folder: Path) -> "Workload":
        """For a machine without the real text."""
        draws, words = random.Random(1), [f"word{number}" for number in range(WORDS)]
        zipf = list(accumulate(1 / rank for rank in range(1, WORDS + 1)))
        for lang in ("en", "de"):
            _write_dictionaries(words, lang, folder)

        def sentence(length: float) -> list[str]:
            return draws.choices(words, cum_weights=zipf, k=max(1, min(round(length), LONGEST)))

        lengths = [draws.gammavariate(4, 6) for _ in range(3000)]
        pairs = [(sentence(each), sentence(each * draws.gauss(1, 0.15))) for each in lengths]
        return cls(folder, pairs, pairs)

    def batches(self, job: str, count: int, size: int = BATCH_SIZE) -> list[Batch]:
        """Batched by length, as fairseq does it, and taken at even quantiles of the sentences."""
        size = 1 if job == "single" else size
        pairs = self.training if job == "train" else self.decoding
        # At decoding time nobody knows the target's length, so it must not sort.
        ordered = sorted(pairs, key=lambda p: (len(p[0]), len(p[1]) * (job == "train")))
        every = list(chunks(ordered, size))
        chosen = [every[int((place + 0.5) / count * len(every))] for place in range(count)]
        return [
            Batch(
                sources=[source for source, _ in batch],
                targets=[target for _, target in batch],
                output_length=round(mean(len(target) for _, target in batch)),
            )
            for batch in chosen
        ]


def corpus_file(data: Path, name: str, lang: str) -> Path:
    path = data / f"{name}.{lang}.gz"
    if not path.is_file():
        raise UserError(
            f"There is no {path}. Give --data a folder of Europarl and newstest files, laid out "
            "as experiments/README.md says."
        )
    return path


def _write(data: Path, folder: Path) -> None:
    others = [f"newstest/{path.name[:-6]}" for path in sorted(data.glob("newstest/*.en.gz"))]
    names = list(dict.fromkeys([TRAINING_TEXT, DECODING_TEXT, *others]))
    text = {}
    for lang in ("en", "de"):
        text[lang] = {name: _tokenised(corpus_file(data, name, lang), lang) for name in names}
        counts = Counter(lowercase(t) for each in text[lang].values() for s in each for t in s)
        if len(counts) < WORDS:
            raise UserError(f"{data} has under {WORDS} {lang} words. Add more newstest files.")
        _write_dictionaries([word for word, _ in counts.most_common(WORDS)], lang, folder)
    pairs = {
        name: [
            pair
            for pair in zip(text["en"][name], text["de"][name], strict=True)
            if all(0 < len(side) <= LONGEST for side in pair)
        ]
        for name in (TRAINING_TEXT, DECODING_TEXT)
    }
    (folder / "pairs.json").write_text(json.dumps(pairs), encoding="utf-8")


def _write_dictionaries(words: list[str], lang: str, folder: Path) -> None:
    casings = [casing for word in words for casing in plain_casings(word)]
    for kind, entries in (("lowercased", words), ("cased", casings)):
        (folder / kind).mkdir(parents=True, exist_ok=True)
        listing = "".join(f"{entry} 1\n" for entry in entries)
        (folder / kind / f"dict.{lang}.txt").write_text(listing, encoding="utf-8")


def _tokenised(path: Path, lang: str) -> list[list[str]]:
    def tokens(line: str) -> list[str]:
        found = tokenise(normalise(line), lang)
        return [t if t in plain_casings(lowercase(t)) else lowercase(t) for t in found]

    return list(map_in_order(tokens, read_lines(path), available_cores()))
