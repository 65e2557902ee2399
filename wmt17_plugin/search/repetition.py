"""What counts as a loop: a translation that repeats itself more than its source does.

It is looked for with the punctuation and without it, so that "or tea or tea, or tea" is one.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

T = TypeVar("T", bound=Hashable)

PHRASE = 4  # pieces
_ALWAYS_ALLOWED = 2


class Repeats(NamedTuple):
    """How often a translation may have the same thing."""

    in_a_row: int  # a piece or a run of them, as in "no, no, no"
    in_all: int  # a phrase


class Allowed(NamedTuple):
    """Apart, so that a source's "????" or "1,000,000" lets no word loop."""

    of_pieces: Repeats
    of_words: Repeats


def allowed_by(pieces: Sequence[str]) -> Allowed:
    source = [piece.lower() for piece in pieces]
    return Allowed(_repeats_in(source), _repeats_in(list(filter(has_letters, source))))


def forbidden_after(written: Sequence[T], pieces: Sequence[str], allowed: Allowed) -> set[T]:
    """What would make a loop if it came next. `written` stands for `pieces`, one by one."""
    words: list[T] = []
    for each, piece in zip(written, pieces, strict=True):
        if has_letters(piece):
            words.append(each)
        elif has_digits(piece):  # "1 euro, 2 euros, 3 euros" is a list
            words.clear()
    return looping(written, allowed.of_pieces) | looping(words, allowed.of_words)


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
        written[n] in forbidden_after(written[:n], written[:n], allowed)
        for n in range(2, len(written))
        if written.index(written[n]) < n
    )


def _repeats_in(source: Sequence[str]) -> Repeats:
    """One word may become a whole phrase, so the commonest piece counts for `in_all`."""
    most = max(Counter(source).values(), default=0)
    if most <= _ALWAYS_ALLOWED:
        return Repeats(_ALWAYS_ALLOWED, _ALWAYS_ALLOWED)
    in_a_row, places = _ALWAYS_ALLOWED, defaultdict[str, list[int]](list)
    runs: dict[int, int] = {}  # for each period, how many pieces up to here repeat with it
    for place, piece in enumerate(source):
        periods = (place - earlier for earlier in places[piece])
        runs = {each: runs.get(each, 0) + 1 for each in periods if each <= len(source) // 2}
        for period, run in runs.items():
            in_a_row = max(in_a_row, 1 + -(-run // period))
        places[piece].append(place)
    return Repeats(in_a_row, most)


@lru_cache(1 << 16)
def has_letters(piece: str) -> bool:
    return any(map(str.isalpha, piece))


def has_digits(piece: str) -> bool:
    return any(map(str.isdecimal, piece))
