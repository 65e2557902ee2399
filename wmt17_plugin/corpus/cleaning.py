"""Which lines of raw training text are left out, and why."""

import re
import unicodedata
from array import array
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import islice
from statistics import median
from typing import ClassVar

from wmt17_plugin.io.streaming import available_cores, map_in_order
from wmt17_plugin.languages.identifier import is_sentence, lead_over
from wmt17_plugin.protect.numbers import Numbers, have_other_numbers

# Rules for crawled text. Each says whether a normalised pair, or a monolingual line, is unfit.


_LETTERS = re.compile(r"[^\W\d_]+")


class Filter:
    name: ClassVar[str]
    needs_pairs: ClassVar[bool] = False

    def __init__(self, languages: Sequence[str]) -> None:
        """Those of a row's lines."""
        self.languages = languages

    def rejects(self, row: Sequence[str]) -> bool:
        raise NotImplementedError


class Duplicate(Filter):
    """The very same row came before. It remembers 8 bytes of each, where a set would take 70."""

    name = "duplicate"
    _BUCKETS = 1024  # sorted arrays, short enough to insert into

    def __init__(self, languages: Sequence[str]) -> None:
        super().__init__(languages)
        self._buckets = [array("Q") for _ in range(self._BUCKETS)]

    def rejects(self, row: Sequence[str]) -> bool:
        digest = blake2b("\n".join(row).encode(), digest_size=10).digest()
        bucket = self._buckets[int.from_bytes(digest[8:], "big") % self._BUCKETS]
        key = int.from_bytes(digest[:8], "big")
        place = bisect_left(bucket, key)
        if place < len(bucket) and bucket[place] == key:
            return True
        bucket.insert(place, key)
        return False


class NotWords(Filter):
    """A line is mostly digits and signs. A short one, such as a date, may be."""

    name = "not_words"
    _LEAST_SHARE, _FEWEST_OTHERS = 0.55, 12

    def rejects(self, row: Sequence[str]) -> bool:
        return any(map(self._is_not_words, row))

    def _is_not_words(self, line: str) -> bool:
        characters = line.replace(" ", "")
        # Marks are the vowels of India's and South-East Asia's scripts.
        others = sum(unicodedata.category(each)[0] != "M" for each in _LETTERS.sub("", characters))
        is_mostly_others = others > (1 - self._LEAST_SHARE) * len(characters)
        return is_mostly_others and others >= self._FEWEST_OTHERS


class Untranslated(Filter):
    """A sentence is copied, or nearly all its words are, and those are not just names."""

    name, needs_pairs = "untranslated", True
    _MOST_SHARED, _FEWEST_PLAIN = 0.8, 3

    def rejects(self, row: Sequence[str]) -> bool:
        if row[0] == row[1]:
            return is_sentence(row[0])
        sides = [_LETTERS.findall(line) for line in row]
        shared = set(sides[0]) & set(sides[1])
        if sum(len(word) > 1 and not word[0].isupper() for word in shared) < self._FEWEST_PLAIN:
            return False
        return all(
            sum(len(word) for word in words if word in shared)
            > self._MOST_SHARED * sum(map(len, words))
            for words in sides
        )


class OtherNumbers(Filter):
    """The sides' numbers differ as a right translation's seldom do."""

    name, needs_pairs = "other_numbers", True

    def rejects(self, row: Sequence[str]) -> bool:
        return have_other_numbers(row[0], row[1], Numbers(*self.languages))


class WrongLanguage(Filter):
    """A line is far likelier in another language, leaving aside the words that both sides have."""

    name = "wrong_language"
    _LEAD = 11.0  # in the identifier's log probability

    def rejects(self, row: Sequence[str]) -> bool:
        sides = [line.split() for line in row]
        shared = set(sides[0]).intersection(sides[1]) if len(row) > 1 else set()
        own = (" ".join(word for word in words if word not in shared) for words in sides)
        return any(
            lead_over(lang, line) > self._LEAD
            for lang, line in zip(self.languages, own, strict=True)
        )


# In the order in which they are asked, with the slowest last.
FILTERS: dict[str, type[Filter]] = {
    each.name: each for each in (Duplicate, NotWords, Untranslated, OtherNumbers, WrongLanguage)
}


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
