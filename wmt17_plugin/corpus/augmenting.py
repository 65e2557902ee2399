"""Changes to training pairs that make a model sturdier, or tell it which pairs are synthetic."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from wmt17_plugin.text.marks import CONTINUATION, JOINER

# fairseq reserves it and never writes it, and no user's text can spell it. So every model's
# dictionary has the tag already, and <unk> stays free to mean "copy this".
TAG = "<s>"
# The noise of Edunov et al. (2018): the shares of words dropped and blanked, and how far one moves.
_DROPPED, _BLANKED, _FURTHEST_MOVE = 0.1, 0.1, 3


@dataclass(frozen=True)
class Augmenting:
    uppercase: float = 0.0  # the share of pairs to put in capitals
    noise: bool = False
    tag: bool = False
    seed: int = 1

    def raw(self, rows: Iterable[tuple[str, ...]]) -> Iterator[tuple[str, ...]]:
        rng = random.Random(self.seed)
        for row in rows:
            yield tuple(line.upper() for line in row) if rng.random() < self.uppercase else row

    def encoded_source(self, line: str, number: int) -> str:
        if self.noise:
            line = " ".join(_noised(_words(line.split()), random.Random(f"{self.seed} {number}")))
        return f"{TAG} {line}" if self.tag else line


def _words(pieces: Sequence[str]) -> list[str]:
    """Group the pieces by the space-separated word that they spell."""
    words: list[str] = []
    for piece in pieces:
        if words and (piece.startswith(JOINER) or words[-1].endswith((JOINER, CONTINUATION))):
            words[-1] += f" {piece}"
        else:
            words.append(piece)
    return words


def _noised(words: Sequence[str], rng: random.Random) -> list[str]:
    kept = [word for word in words if rng.random() >= _DROPPED] or words
    kept = [TAG if rng.random() < _BLANKED else word for word in kept]
    places = [place + rng.uniform(0, _FURTHEST_MOVE + 1) for place in range(len(kept))]
    return [word for _, word in sorted(zip(places, kept, strict=True))]
