"""Rules for crawled text. Each says whether a normalised pair, or a monolingual line, is unfit."""

import re
import unicodedata
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from hashlib import blake2b
from typing import ClassVar

from wmt17_plugin.languages.codes import language_of
from wmt17_plugin.languages.identifier import is_sentence, lead_over
from wmt17_plugin.text.faithful.number_words import may_be_spelt_in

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
    """More numbers are on one side alone than on both, but for those that the other spells out."""

    name, needs_pairs = "other_numbers", True
    _THOUSANDS = re.compile(r"(?<=\d)[.,'’ ](?=\d{3}(?!\d))")
    _IN_TEN_THOUSANDS = re.compile(r"\d ?[万萬亿億千만억천]")  # which gives other digits
    _NUMBER = re.compile(r"\d{1,30}")
    _LARGEST_SPELT = 100  # in a language whose number words we do not know

    def rejects(self, row: Sequence[str]) -> bool:
        source, target = (self._numbers(line) for line in row)
        if source == target or any(map(self._IN_TEN_THOUSANDS.search, row)):
            return False
        unmatched = sum(
            not self._may_stand_in(number, numbers, row[other], self.languages[other])
            for own, numbers, other in ((source, target, 1), (target, source, 0))
            for number in own - numbers
        )
        return unmatched > len(source & target)

    def _may_stand_in(self, number: int, numbers: set[int], line: str, lang: str) -> bool:
        if number <= 24 and not numbers.isdisjoint((number - 12, number + 12)):  # 5 p.m. is 17 Uhr
            return True
        is_spelt = may_be_spelt_in(line, str(number), language_of(lang))
        return not numbers and number <= self._LARGEST_SPELT if is_spelt is None else is_spelt

    def _numbers(self, line: str) -> set[int]:
        """Whatever the digits' script. Zeros are left out, as in 8:00."""
        return set(map(int, self._NUMBER.findall(self._THOUSANDS.sub("", line)))) - {0}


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
