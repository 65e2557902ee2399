"""Rules for crawled text. Each says whether a normalised pair, or a monolingual line, is unfit."""

import re
import unicodedata
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from hashlib import blake2b
from typing import ClassVar

from wmt17_plugin.languages.identifier import is_sentence, lead_over
from wmt17_plugin.text.faithful.judging import have_other_numbers
from wmt17_plugin.text.faithful.numbers import Numbers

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
