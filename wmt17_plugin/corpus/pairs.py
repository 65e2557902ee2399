"""Encoding sentence pairs for training, and leaving out those that would harm it."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import count_lines, normalise, read_aligned
from wmt17_plugin.io.storage import staged, write_json, write_text
from wmt17_plugin.io.streaming import map_in_order, with_progress
from wmt17_plugin.protect.numbers import FAULTS, Numbers, fault_of
from wmt17_plugin.protect.placeholders import with_stand_ins
from wmt17_plugin.text.encoder import rejection_reason, words_of
from wmt17_plugin.text.model import TextModel

# Changes to training pairs that make a model sturdier, or tell it which pairs are synthetic.


# fairseq reserves it and never writes it, and no user's text can spell it. So every model's
# dictionary has the tag already.
TAG = "<s>"
# The noise of Edunov et al. (2018): the shares of words dropped and blanked, and how far one moves.
_DROPPED, _BLANKED, _FURTHEST_MOVE = 0.1, 0.1, 3


@dataclass(frozen=True)
class Augmenting:
    uppercase: float = 0.0  # the share of pairs to put in capitals
    noise: bool = False
    tag: bool = False
    seed: int = 1
    tag_text: str = TAG  # which also blanks a word
    stand_ins: Numbers | None = None  # the pairs' direction, if they are to teach the stand-ins

    def raw(self, rows: Iterable[tuple[str, ...]]) -> Iterator[tuple[str, ...]]:
        rng = random.Random(self.seed)
        for row in rows:
            if self.stand_ins:
                row = with_stand_ins(list(map(normalise, row)), self.stand_ins, rng)
            yield tuple(line.upper() for line in row) if rng.random() < self.uppercase else row

    def source(self, line: str, number: int, is_raw: bool = False) -> str:
        """The source of the pair with that number, with the noise and the tag."""
        if self.noise:
            words = line.split() if is_raw else list(map(" ".join, words_of(line.split())))
            line = " ".join(_noised(words, self.tag_text, random.Random(f"{self.seed} {number}")))
        return f"{self.tag_text} {line}" if self.tag else line


def _noised(words: Sequence[str], blank: str, rng: random.Random) -> list[str]:
    kept = [word for word in words if rng.random() >= _DROPPED] or words
    kept = [blank if rng.random() < _BLANKED else word for word in kept]
    places = [place + rng.uniform(0, _FURTHEST_MOVE + 1) for place in range(len(kept))]
    return [word for _, word in sorted(zip(places, kept, strict=True))]


COUNTS_FILE, COUNTS_VERSION = "counts.json", 1
OUTCOMES = ("kept", "empty", "too_long", "unknown_character", *FAULTS)
_UNCHANGED = Augmenting()


def side(prefix: Path, lang: str) -> Path:
    return prefix.with_name(f"{prefix.name}.{lang}")


def encode_pairs(
    prefixes: Sequence[Path],
    languages: Sequence[str],
    model: TextModel,
    out: Path,
    max_length: int | None,
    known_only: bool,
    workers: int,
    augmenting: Augmenting = _UNCHANGED,
    back_translated: bool = False,
) -> None:
    """Encode each PREFIX.LANG into `out`/text.LANG, and count what is left out.

    If `back_translated`, the first prefix's sources are a model's translations, and are checked.
    """
    encoders = [model.encoder(lang) for lang in languages]
    files = [[side(prefix, lang) for lang in languages] for prefix in prefixes]
    rows = chain.from_iterable(map(read_aligned, files))

    checked = count_lines(files[0][0]) if back_translated else 0
    numbers = Numbers(*reversed(languages))

    def encode(numbered: tuple[int, tuple[str, ...]]) -> tuple[str, list[str]]:
        number, row = numbered
        sides = [encoder.encode(line) for encoder, line in zip(encoders, row, strict=True)]
        if reason := rejection_reason(sides, max_length, encoders if known_only else ()):
            return reason, []
        if number < checked and (fault := fault_of(sides[0], sides[1], numbers)):
            return fault, []
        return "kept", [" ".join(pieces) for pieces in sides]

    counts = Counter(dict.fromkeys(OUTCOMES, 0))
    with staged(out) as folder:
        first, second = (folder / f"text.{lang}" for lang in languages)
        with write_text(first) as first_stream, write_text(second) as second_stream:
            pairs = with_progress(enumerate(augmenting.raw(rows)), "encoding")
            for outcome, lines in map_in_order(encode, pairs, workers):
                counts[outcome] += 1
                if lines:
                    print(augmenting.source(lines[0], counts["kept"]), file=first_stream)
                    print(lines[1], file=second_stream)
        if not counts["kept"]:
            reasons = ", ".join(f"{n} {why.replace('_', ' ')}" for why, n in counts.items() if n)
            raise UserError(
                f"No pair of {', '.join(map(str, prefixes))} is fit for training ({reasons}). "
                "Check the files, their languages and text.max_length."
            )
        write_json(folder / COUNTS_FILE, dict(counts), COUNTS_VERSION)
