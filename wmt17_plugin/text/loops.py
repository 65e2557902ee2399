"""What counts as a loop: a translation that repeats itself more than its source does.

It is looked for with the punctuation and without it, so that "or tea or tea, or tea" is one.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

T = TypeVar("T", bound=Hashable)

PHRASE = 4  # pieces
_ALWAYS_ALLOWED = 2


class Repeats(NamedTuple):
    """How often a translation may have the same thing."""

    in_a_row: int  # a piece or a run of them, as in "no, no, no"
    in_all: int  # a phrase


@cache  # the search asks at every step, and a dictionary has only so many pieces
def is_of_a_word(piece: str) -> bool:
    return any(map(str.isalnum, piece))


def allowed_by(pieces: Sequence[str]) -> Repeats:
    """One word may become a whole phrase, so the source's commonest piece counts for `in_all`."""
    source = [piece.lower() for piece in pieces]
    most = max(Counter(source).values(), default=0)
    if most <= _ALWAYS_ALLOWED:
        return Repeats(_ALWAYS_ALLOWED, _ALWAYS_ALLOWED)
    return Repeats(max(map(_most_in_a_row, _with_and_without_punctuation(source))), most)


def looping(written: Sequence[T], allowed: Repeats) -> set[T]:
    """The pieces that would make a loop if they came next."""
    found: set[T] = set()
    if not written or written.count(written[-1]) == 1:
        return found
    after_the_phrase: dict[T, int] = {}
    size = len(written)
    for place in (n for n in range(size - 1) if written[n] == written[-1]):
        same = 1  # pieces that end both here and at the end
        while same <= place and written[place - same] == written[-1 - same]:
            same += 1
        following, period = written[place + 1], size - 1 - place
        after_the_phrase[following] = after_the_phrase.get(following, 0) + (same >= PHRASE - 1)
        begins_a_copy_too_many = same >= (allowed.in_a_row - 1) * period
        if begins_a_copy_too_many or after_the_phrase[following] >= allowed.in_all:
            found.add(following)
    return found


def has_loop(translation: Sequence[str], source: Sequence[str]) -> bool:
    """Whatever the pieces' case."""
    written = [piece.lower() for piece in translation]
    if len(written) - len(set(written)) < _ALWAYS_ALLOWED:
        return False
    allowed = allowed_by(source)
    return any(
        pieces[n] in looping(pieces[:n], allowed)
        for pieces in _with_and_without_punctuation(written)
        for n in range(2, len(pieces))
    )


def _with_and_without_punctuation(pieces: list[str]) -> tuple[list[str], list[str]]:
    return pieces, list(filter(is_of_a_word, pieces))


def _most_in_a_row(pieces: Sequence[str]) -> int:
    most = _ALWAYS_ALLOWED
    for period in range(1, len(pieces) // 2 + 1):
        run = 0
        for piece, earlier in zip(pieces[period:], pieces, strict=False):
            run = run + 1 if piece == earlier else 0
            if run:
                most = max(most, 1 + -(-run // period))
    return most
