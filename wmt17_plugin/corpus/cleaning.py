"""Which lines of raw training text are left out, and why."""

from collections.abc import Iterable, Sequence
from itertools import islice
from statistics import median

REASONS = ("empty", "too_long", "length_mismatch", "test_copy")
# Added to both lengths, because a short line and its translation can differ many times over.
_SLACK_CHARACTERS = 5
_PAIRS_SAMPLED = 10_000
_SAME_SCRIPT_RATIO = 1.5  # languages in one kind of script differ by less, which counts as 1


def usual_ratio(pairs: Iterable[Sequence[str]]) -> float:
    """The first side's length over the second's, in characters: about 3 for English-Chinese."""
    ratios = [len(a) / len(b) for a, b in islice(pairs, _PAIRS_SAMPLED) if a and b]
    ratio = median(ratios or [1.0])
    return 1.0 if 1 / _SAME_SCRIPT_RATIO <= ratio <= _SAME_SCRIPT_RATIO else ratio


class Cleaner:
    def __init__(
        self, max_words: int, max_ratio: float, to_drop: Iterable[str], tests: Iterable[str]
    ) -> None:
        """`to_drop` are the test sentences when training began, and `tests` those of today."""
        self._max_words, self._max_ratio = max_words, max_ratio
        self._tests = frozenset(map(_letters, to_drop))
        self._later_tests = frozenset(map(_letters, tests)) - self._tests

    def copies_a_later_test(self, row: Sequence[str]) -> bool:
        return bool(self._later_tests) and not self._later_tests.isdisjoint(map(_letters, row))

    def reason_to_drop(self, row: Sequence[str], ratio: float) -> str | None:
        """`row` is a normalised pair or monolingual line, and `ratio` its corpus's usual one."""
        if not all(row):
            return "empty"
        for line in row:
            # Too many words means too many pieces. Encoding drops the other long lines later.
            if line.count(" ") >= self._max_words:
                return "too_long"
            if _letters(line) in self._tests:
                return "test_copy"
        if len(row) > 1 and 0 < self._max_ratio < _times_longer(row, ratio):
            # Names and commands are as long in a Chinese line as in an English one.
            is_in_one_script = ratio != 1 and _times_longer(row, 1) <= _SAME_SCRIPT_RATIO
            return None if is_in_one_script else "length_mismatch"
        return None


def _times_longer(pair: Sequence[str], ratio: float) -> float:
    scaled = (len(pair[0]) * max(1, 1 / ratio), len(pair[1]) * max(1, ratio))
    return (max(scaled) + _SLACK_CHARACTERS) / (min(scaled) + _SLACK_CHARACTERS)


def _letters(line: str) -> str:
    """Without case and spaces, so that a tokenised or lowercased copy is found too."""
    return line.replace(" ", "").casefold()
