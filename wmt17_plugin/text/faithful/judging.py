"""Comparing the numbers of a translation with those of its source.

A right translation often has other digits: a word for a number, a month's name, another unit. So a
mismatch is no fault by itself. Each gets a *bar* by how seldom its kind is right, and we step in
only if the model was unsure: it gave a subword at that place a probability below the bar, or it
guessed the whole sentence. The bars were set on newstest2008, 2010, 2012 and 2016, and on the
first 500 lines of NTREX.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from wmt17_plugin.languages.conventions import AFTERNOON, CURRENCIES, has_word_for, number_marks
from wmt17_plugin.text.faithful.numbers import Number, Numbers, Numeral
from wmt17_plugin.text.loops import has_loop
from wmt17_plugin.text.marks import text_in

FAULTS = ("loop", "other_numbers")
NEAR_MISS = math.inf  # a slip in the digits, however sure the model is
SELDOM_RIGHT = 0.3
OFTEN_RIGHT = 0.05  # a sound model also hesitates between 40 and "forty"
_GUESSED = 0.4  # the mean probability of a sentence's subwords. A sound model's is 0.5 to 0.8
_BEFORE, _AFTER = 12, 24  # characters around a number, in which a word may stand for its symbol
_MOST_COMPARED = 200  # runs of digits in a pair, each with each. More are a table, not a sentence
_CLOSE = 8  # characters between two numerals that may be one amount
_ROUNDING = Decimal("0.25")  # by which a converted measure may be off: an inch is 2 cm, and 3 cm


class Mismatch(NamedTuple):
    number: Number | None  # the source's, or None for one that only the translation has
    bar: float
    places: Sequence[Number | Numeral]  # where the translation has parts of it, or guesses at it
    has_its_symbols: bool = False  # as they are, or in words

    def shows_a_failure(self, there: Sequence[float], scores: Sequence[float]) -> bool:
        """Given the log probabilities at its place, and the whole sentence's if they are known."""
        is_guessed = self.bar > 0 and math.exp(fmean(scores or [0])) < _GUESSED
        return is_guessed or math.exp(min(there, default=0)) < self.bar


class Comparison:
    def __init__(self, numbers: Numbers, source: Sequence[Number], translation: str) -> None:
        self._numbers, self._source, self._text = numbers, source, translation
        self._lang = numbers.target_lang
        found = numbers.find(translation, self._lang)
        self._whole = {numeral: number for number in found for numeral in number.numerals}
        self._own = [numeral for number in source for numeral in number.numerals]
        self._partners: dict[Numeral, Numeral] = {}
        free = list(self._whole)
        for number in sorted(source, key=lambda each: -len(each.symbols) - len(each.numerals)):
            for own in number.numerals:
                if fitting := [each for each in free if each.values & own.values]:
                    self._partners[own] = max(fitting, key=lambda x: self._likeness(number, x))
                    free.remove(self._partners[own])
        self._paired = {*self._partners, *self._partners.values()}
        self._free = [each for each in free if not self._is_excused(each, self._own)]
        # One amount may be several numerals, as in "1 m 85" or "1/4 hour". Those are no slips.
        pairs = [x for x in (*pairwise(self._own), *pairwise(free)) if self._paired.isdisjoint(x)]
        self._in_parts = {x for a, b in pairs if abs(b.start - a.end) < _CLOSE for x in (a, b)}

    def mismatches(self, is_aligned: Callable[[Number, int], bool]) -> Iterator[Mismatch]:
        """`is_aligned` says whether a place in the translation is about where a number belongs."""
        for number in self._source:
            near = [each for each in self._free if is_aligned(number, each.start)]
            if mismatch := self._mismatch(number, near):
                yield mismatch
        for extra in dict.fromkeys(self._whole[each] for each in self._free):
            free = [each for each in extra.numerals if each in self._free]
            is_a_copy = any(each.value == own.value for each in free for own in self._own)
            bar = OFTEN_RIGHT if all(map(_may_be_words, free)) and not is_a_copy else SELDOM_RIGHT
            # A name such as CO2 may have digits in one language only.
            bar *= not any(map(str.isupper, extra.symbols)) or is_a_copy
            places = [extra] if self._paired.isdisjoint(extra.numerals) else free
            yield Mismatch(None, 0 if extra.is_like_a_word else bar, places)

    def _likeness(self, number: Number, other: Numeral) -> tuple[bool, bool]:
        whole = self._whole[other]
        return whole.symbols == number.symbols, len(whole.numerals) == len(number.numerals)

    def _mismatch(self, number: Number, near: list[Numeral]) -> Mismatch | None:
        partners = {own: self._partners[own] for own in number.numerals if own in self._partners}
        found, bars = [*partners.values()], [*filter(None, map(self._bar_of_marks, partners))]
        for own in number.numerals:
            if own not in partners and not self._is_excused(own, list(self._whole)):
                bars.append(self._bar_of_loss(number, own, near, found))
        wholes = list(dict.fromkeys(self._whole[each] for each in found))
        strays = {each for each in self._free if self._whole[each] in wholes}
        self._free = [each for each in self._free if each not in strays]
        has_its_symbols = bool(found) and self._has_symbols(number, wholes)
        bars += [SELDOM_RIGHT] if strays or (found and not has_its_symbols) else []
        if AFTERNOON in number.symbols and found and found[0].times and not has_its_symbols:
            bars.append(NEAR_MISS)  # 11:20 for 23:20
        if len(number.numerals) == 1 and not number.symbols:  # 20 is not always 20:00
            bars += [OFTEN_RIGHT for whole in wholes if whole.numerals[-1].text == "00"]
        for first, second in pairwise(found):  # a range may be joined by a word, but not by none
            if self._whole[first] is not self._whole[second]:
                is_a_date = len(number.numerals) > 2 or first.times
                is_unjoined = re.fullmatch("[ :]+", self._text[first.end : second.start])
                bars += [NEAR_MISS] if is_unjoined else [] if is_a_date else [OFTEN_RIGHT]
        is_shared = (self._paired - {*found}) & {x for whole in wholes for x in whole.numerals}
        places = [*strays.union(found)] if is_shared else wholes
        return Mismatch(number, max(bars), places, has_its_symbols) if bars else None

    def _bar_of_marks(self, own: Numeral) -> float:
        """A code needs its first zeros. In German, the 4,750 of English is less than five."""
        if own.text != self._partners[own].text:
            return NEAR_MISS if re.fullmatch(r"0\d{2,}", own.text) else 0
        if len({number_marks(lang).decimal for lang in self._numbers}) < 2:
            return 0
        if re.fullmatch(r"\d+,\d{3}", own.text) and own.scale == 1:  # 5.101 may be a section
            return NEAR_MISS
        return SELDOM_RIGHT if re.search(r"[.,]\d{3}", own.text) else 0

    def _bar_of_loss(
        self, number: Number, own: Numeral, near: list[Numeral], found: list[Numeral]
    ) -> float:
        """Adds to `found` what the translation has in place of that numeral."""
        is_long = sum(len(each.text) for each in number.numerals) > 2
        guesses = [] if own in self._in_parts else self._free if is_long else near
        slips = [x for x in guesses if x not in self._in_parts and _is_near_miss(own, x, is_long)]
        found += [each for each in slips or near if each not in found][:1]
        has_units = (has_word_for(s, self._text, self._lang) for s in number.symbols if s != "am")
        if not found and all(map(_may_be_words, number.numerals)) and all(has_units):
            return 0 if number.is_like_a_word else OFTEN_RIGHT
        return NEAR_MISS if slips else SELDOM_RIGHT

    def _has_symbols(self, number: Number, wholes: Sequence[Number]) -> bool:
        start, end = min(each.start for each in wholes), max(each.end for each in wholes)
        around = self._text[max(0, start - _BEFORE) : end + _AFTER]
        kept = {"am", *(symbol for each in wholes for symbol in each.symbols)}
        kept |= CURRENCIES.keys() & {*around}  # as in "5 millions de £"
        kept |= {AFTERNOON} if wholes[0].numerals[0].value >= 12 else set()
        return all(s in kept or has_word_for(s, around, self._lang) for s in number.symbols)

    def _is_excused(self, numeral: Numeral, others: Sequence[Numeral]) -> bool:
        """Whether the other side needs no numeral for it, or has it in a time or in other units."""
        for other in others:
            in_a_time = numeral.times & (other.values | other.times) or numeral.values & other.times
            if in_a_time and other not in self._paired:
                return True
            for imperial, metric in ((numeral, other), (other, numeral)):
                is_near = (abs(x - metric.value) <= abs(x) * _ROUNDING for x in imperial.metric)
                if any(is_near) and len(metric.metric) != 1:  # 64 miles are not 40 miles
                    return True
        return numeral.is_optional


def _may_be_words(numeral: Numeral) -> bool:
    """Languages spell out what is small or round."""
    is_round = len(numeral.text.strip("0., ")) == 1 or numeral.scale > 1
    is_a_decade = numeral.value > 100 and numeral.value % 100 in numeral.values
    is_small = len(numeral.digits) <= 2 or is_a_decade
    return numeral.is_optional or (not re.match(r"0\d", numeral.text) and (is_small or is_round))


def _is_near_miss(own: Numeral, other: Numeral, is_long: bool) -> bool:
    """The same digits with other marks or in another order, or with one lost.

    One wrong or added digit counts only in a long number, since short ones are that much alike by
    chance. Rounding is no slip, and nor is a change of scale, as from 1.50 m to 150 cm.
    """
    ours, theirs = own.digits, other.digits
    low, high = sorted([own.value, other.value])
    if own.scale * other.scale > 1 or high in (100 * low, 1000 * low) or int(low) == int(high):
        return False
    shorter = [{x[:n] + x[n + 1 :] for n in range(len(x))} - {""} for x in (ours, theirs)]
    is_one_off = is_long and bool(ours in shorter[1] or shorter[0] & shorter[1])
    return is_one_off or theirs in shorter[0] or sorted(ours) == sorted(theirs)


def have_other_numbers(source: str, translation: str, numbers: Numbers) -> bool:
    """Where no model's confidence is known: whether the two are unlikely to say the same."""
    ours, theirs = re.findall(r"\d+", source), re.findall(r"\d+", translation)
    if ours == theirs or len(ours + theirs) > _MOST_COMPARED:
        return False
    comparison = Comparison(numbers, numbers.find(source, numbers.source_lang), translation)
    return any(each.bar >= SELDOM_RIGHT for each in comparison.mismatches(lambda *_: True))


def fault_of(translation: Sequence[str], source: Sequence[str], numbers: Numbers) -> str | None:
    """Why a back-translation would harm training. Both are in subwords, with any tool's marks."""
    if has_loop(translation, source):
        return "loop"
    differ = have_other_numbers(text_in(source), text_in(translation), numbers)
    return "other_numbers" if differ else None
