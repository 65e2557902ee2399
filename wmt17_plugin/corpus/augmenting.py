"""Changes to training pairs that make a model sturdier, or tell it which pairs are synthetic."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from wmt17_plugin.io.lines import normalise
from wmt17_plugin.text.faithful.numbers import Numbers
from wmt17_plugin.text.faithful.teaching import with_stand_ins
from wmt17_plugin.text.marks import words_of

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
