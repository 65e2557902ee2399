"""Which lines of raw training text are left out, and why."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from statistics import median

from wmt17_plugin.corpus.filters import FILTERS, Duplicate, Filter
from wmt17_plugin.io.streaming import available_cores, map_in_order

_ALWAYS, _HELD_OUT = ("empty", "too_long", "length_mismatch", "test_copy"), "held_out"
REASONS = (*_ALWAYS, _HELD_OUT, *FILTERS)
_MOST_WORKERS = 8  # one process reads for them all, and this may be a cluster's login node
# Added to both lengths, because a short line and its translation can differ many times over.
_SLACK_CHARACTERS = 5
_NOT_IN_WORDS = re.compile(r"\W+")
_PAIRS_SAMPLED = 10_000
_SAME_SCRIPT_RATIO = 1.5  # languages in one kind of script differ by less, which counts as 1


def usual_ratio(pairs: Iterable[Sequence[str]]) -> float:
    """The first side's length over the second's, in characters: about 3 for English-Chinese."""
    ratios = [len(a) / len(b) for a, b in islice(pairs, _PAIRS_SAMPLED) if a and b]
    ratio = median(ratios or [1.0])
    return 1.0 if 1 / _SAME_SCRIPT_RATIO <= ratio <= _SAME_SCRIPT_RATIO else ratio


class Cleaner:
    """For the text of one role, since it remembers what it has seen."""

    def __init__(
        self,
        languages: Sequence[str],
        max_words: int,
        max_ratio: float,
        filters: Collection[str],
        to_drop: Iterable[str] = (),
        tests: Iterable[str] = (),
        held_out: Iterable[str] = (),
    ) -> None:
        """`to_drop` are the test sentences when training began, and `tests` those of today."""
        self._max_words, self._max_ratio = max_words, max_ratio
        self._tests = frozenset(map(_letters, to_drop))
        self._later_tests = frozenset(map(_letters, tests)) - self._tests
        self._held_out = frozenset(map(wording_of, held_out))
        chosen = [
            kind(languages)
            for name, kind in FILTERS.items()
            if name in filters and (len(languages) > 1 or not kind.needs_pairs)
        ]
        self._duplicates = [each for each in chosen if isinstance(each, Duplicate)]
        self._filters = [each for each in chosen if not isinstance(each, Duplicate)]
        holds_out = [_HELD_OUT] if self._held_out else []
        self.reasons = [*_ALWAYS, *holds_out, *(each.name for each in chosen)]

    def copies_a_later_test(self, row: Sequence[str]) -> bool:
        return bool(self._later_tests) and not self._later_tests.isdisjoint(map(_letters, row))

    def judge(self, rows: Iterable[Sequence[str]], ratio: float) -> Iterator[str | None]:
        """The reason to drop each normalised pair or line. `ratio` is its corpus's usual one."""
        first = ((row, self.judge_unfiltered(row, ratio)) for row in rows)
        workers = min(available_cores(), _MOST_WORKERS) if self._filters else 1
        return map_in_order(lambda x: x[1] or _first_to_reject(self._filters, x[0]), first, workers)

    def judge_unfiltered(self, row: Sequence[str], ratio: float) -> str | None:
        """As `judge`, but of the filters only that for duplicates is asked."""
        return self._plain_reason(row, ratio) or _first_to_reject(self._duplicates, row)

    def reason_alone(self, row: Sequence[str], ratio: float) -> str | None:
        """As `judge`, for a row that has not come before."""
        return self._plain_reason(row, ratio) or _first_to_reject(self._filters, row)

    def _plain_reason(self, row: Sequence[str], ratio: float) -> str | None:
        if not all(row):
            return "empty"
        for line in row:
            # Too many words means too many pieces. Encoding drops the other long lines later.
            if line.count(" ") >= self._max_words:
                return "too_long"
            if _letters(line) in self._tests:
                return "test_copy"
            if self._held_out and wording_of(line) in self._held_out:
                return _HELD_OUT
        if len(row) > 1 and 0 < self._max_ratio < _times_longer(row, ratio):
            # Names and commands are as long in a Chinese line as in an English one.
            is_in_one_script = ratio != 1 and _times_longer(row, 1) <= _SAME_SCRIPT_RATIO
            return None if is_in_one_script else "length_mismatch"
        return None


def _first_to_reject(filters: Iterable[Filter], row: Sequence[str]) -> str | None:
    for each in filters:
        if each.rejects(row):
            return each.name
    return None


def _times_longer(pair: Sequence[str], ratio: float) -> float:
    scaled = (len(pair[0]) * max(1, 1 / ratio), len(pair[1]) * max(1, ratio))
    return (max(scaled) + _SLACK_CHARACTERS) / (min(scaled) + _SLACK_CHARACTERS)


def wording_of(line: str) -> str:
    """Without punctuation too, which is all that tells many lines of a chat apart."""
    return _NOT_IN_WORDS.sub("", line).casefold() or line


def _letters(line: str) -> str:
    """Without case and spaces, so that a tokenised or lowercased copy is found too."""
    return line.replace(" ", "").casefold()
