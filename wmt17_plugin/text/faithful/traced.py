"""Text that knows where in the source each of its characters comes from."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Edit(NamedTuple):
    start: int
    end: int
    text: str
    origin: int


class Traced(NamedTuple):
    text: str
    origins: Sequence[int]

    def edited(self, edits: Iterable[Edit]) -> "Traced":
        """The edits are in order, and do not overlap."""
        texts, origins, done = [], list[int](), 0
        for start, end, text, origin in edits:
            texts += [self.text[done:start], text]
            origins += [*self.origins[done:start], *[origin] * len(text)]
            done = end
        return Traced("".join(texts) + self.text[done:], [*origins, *self.origins[done:]])


def masked(text: str, ranges: Iterable[tuple[int, int]]) -> str:
    """With NUL, which no normalised line has, in place of each character in the ranges."""
    parts, done = [], 0
    for start, end in sorted(ranges):
        parts += [text[done:start], "\0" * (end - start)]
        done = end
    return "".join(parts) + text[done:]
