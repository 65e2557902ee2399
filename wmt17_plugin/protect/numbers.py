"""Finding the numbers of a text in any language, and comparing a translation's with its source's.

A *numeral* is digits with their decimal and grouping marks. A *number* is a whole expression: its
numerals, what joins them in a range, a fraction, a time or a code, and its *symbols*, which are a
sign, a currency, a unit and a code's letters. A numeral has every value that it may stand for, so
that 20 million matches 2000万, and 10 p.m. matches 22 Uhr.

A right translation often has other digits: a word for a number, a month's name, another unit. So a
mismatch is no fault by itself. Each gets a *threshold*, which is high if its kind is seldom
right. The model has failed if it gave a subword at that place a probability below the threshold,
or if it was unsure of the whole sentence. Training pairs have no probabilities, so one is dropped
for any mismatch that is seldom right. The thresholds were set on newstest2008, 2010, 2012 and 2016,
and on the first 500 lines of NTREX.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from wmt17_plugin.languages import conventions
from wmt17_plugin.languages.conventions import AFTERNOON, CURRENCIES, has_word_for, number_marks
from wmt17_plugin.text.tokeniser import LETTER, WORD_START
from wmt17_plugin.text.typography import plain_form

# The thresholds.
NEAR_MISS = math.inf  # a slip in the digits is a failure, however sure the model is
SELDOM_RIGHT = 0.3
OFTEN_RIGHT = 0.05  # a sound model also hesitates between 40 and "forty"
_UNSURE = 0.4  # the mean probability of a sentence's subwords. A sound model's is 0.5 to 0.8

_BEFORE, _AFTER = 12, 24  # characters around a number, in which a word may stand for its symbol
_MOST_COMPARED = 200  # runs of digits in a pair, each with each. More are a table, not a sentence
_CLOSE = 8  # characters between two numerals that may be one amount
_ROUNDING = Decimal("0.25")  # by which a converted measure may be off: an inch is 2 cm, and 3 cm

# Digits in groups, with perhaps a fraction; or digits with a decimal mark; or plain digits.
_NUMERAL = re.compile(
    r"(?<!\d[.,])(?!0)\d{1,3}(?:,\d\d){0,3}(?P<group>[.,'’٬， ])\d{3}(?:(?P=group)\d{3}){0,5}"
    r"(?P<fraction>(?!(?P=group))[.,٫]\d{1,15})?(?![.,]?\d)"
    r"|(?:(?<!\d[.,])\d{1,15}[.,٫．]|(?<![^ (])\.)\d{1,15}(?![.,]?\d)|\d{1,30}"
)
_CURRENCY = f"[{''.join(CURRENCIES)}]"
# A sign, a code's letters, a currency or %, and a minus after a currency.
_SYMBOLS_BEFORE = re.compile(
    rf"(?:{WORD_START}(?<![%°)])(?<!\d )([-−–+±]))?(?:{WORD_START}([A-Za-z]+|[A-Z]+-))?"
    rf"({_CURRENCY} ?|%)?((?<={_CURRENCY})-)?\Z"
)
# A currency, %, a unit or a time of day; or a code's letters.
_SYMBOL_AFTER = re.compile(
    rf" ?((?:{_CURRENCY}|[%％٪])(?!\d)|(?:{conventions.UNIT_SYMBOL}"
    rf"|(?i:[ap]m|[ap]\.m(?:\.(?!\Z))?))(?!{LETTER}|['’]))|(-?[A-Z]{{1,3}})(?!(?!\d){LETTER})"
)
_DAY = re.compile(r"(1[3-9]|[23]\d)/\d\d?|\d\d?/(1[3-9]|[23]\d)")  # with its month
_JOINT, _TELEPHONE = re.compile(r"[-–−/:.,_×~〜a-z]?"), re.compile(r"(\+|0)\d+[-/ )]")


@dataclass(eq=False)
class Numeral:
    start: int
    end: int
    text: str  # in ASCII
    value: Decimal  # by its language's marks
    values: set[Decimal]  # all that it may stand for
    scale: int  # of a word after it, such as "million"
    metric: list[Decimal]  # its value in metric units, if it has a unit such as miles
    times: set[Decimal] = field(default_factory=set)  # together with a neighbour: 5時30分 is 5.30
    is_optional: bool = False  # a translation may leave out a month, or the zeros of 10:00

    @property
    def digits(self) -> str:
        return re.sub(r"\D", "", self.text)


@dataclass(eq=False)
class Number:
    start: int
    end: int
    numerals: list[Numeral]
    symbols: list[str]

    @property
    def is_like_a_word(self) -> bool:
        """A lone digit or a month is as often "an", "both" or "March" as it is a digit."""
        first, *others = self.numerals
        return not (others or self.symbols) and (len(first.text) == 1 or first.is_optional)


class Numbers(NamedTuple):
    """Reads and writes the numbers of one direction."""

    source_lang: str
    target_lang: str

    @property
    def are_known(self) -> bool:
        """Whether CLDR has both languages. If not, we cannot tell what a decimal mark means."""
        return all(map(conventions.locale_of, self))

    def find(self, text: str, lang: str) -> list[Number]:
        """The numbers of a text. Numerals with only a joint between them make one number."""
        numbers: list[Number] = []
        for numeral in self._numerals(text, lang):
            done = numbers[-1].end if numbers else 0
            before = _SYMBOLS_BEFORE.search(text, max(done, numeral.start - 24), numeral.start)
            after = _SYMBOL_AFTER.match(text, numeral.end) if numeral.scale == 1 else None
            start = before.start() if before else numeral.start
            in_a_telephone = numbers and _TELEPHONE.match(text, numbers[-1].start)
            joint = text[done:start].strip(" ()") if in_a_telephone else text[done:start]
            if not (numbers and _JOINT.fullmatch(joint)):
                numbers.append(Number(start, start, [], []))
            numbers[-1].end = after.end() if after else numeral.end
            numbers[-1].numerals.append(numeral)
            symbols = (symbol for match in (before, after) if match for symbol in match.groups())
            numbers[-1].symbols += map(_plain, filter(None, symbols))
        if numbers:
            _add_dates_and_times(numbers, text, lang)
        return numbers

    def written(self, number: Number, text: str) -> str:
        """A number of the source `text` as a translation gets it: with the target's marks.

        3.12 may be a version, a section or a time, and is never misread. So a bare decimal point
        changes only in what looks like an amount: one decimal, before a word and after no name.
        """
        first, (group, decimal) = number.numerals[0], number_marks(self.target_lang)
        is_after_a_name = re.search(r"[A-Z]\w* \Z", text[max(1, first.start - 20) : first.start])
        is_an_amount = re.match(r"\.\d \w", text[first.end - 2 : first.end + 2])
        may_be_a_label = not number.symbols and (is_after_a_name or not is_an_amount)
        written, done, marks = "", number.start, {ord(","): group, ord("."): decimal}
        for each in number.numerals:
            is_a_label = may_be_a_label and re.fullmatch(r"\d+\.\d\d?", each.text)
            stays = is_a_label or each.text.isdecimal() or _TELEPHONE.match(text, number.start)
            form = ",f" if len(each.text) > len(f"{each.value:f}") else "f"  # grouped if it was
            own = each.text if stays else format(each.value, form).translate(marks)
            written, done = written + text[done : each.start] + own, each.end
        return re.sub("[–−]", "-", written) + text[done : number.end]

    def _numerals(self, text: str, lang: str) -> Iterator[Numeral]:
        end = 0
        while match := _NUMERAL.search(text, end):
            own = _in_ascii(match[0])
            values, end = _values(own, lang), match.end()
            scale, scale_end = conventions.scale_at(text, end, lang)
            value, values = values[0], [*values, *(each * scale for each in values)]
            # Between languages that count in other steps, a scale word is part of the numeral.
            if scale > 1 and conventions.count_differently(*self):
                value, end = Decimal(int(value * scale)), scale_end
                while rest := _NUMERAL.match(text, end + text.startswith(" ", end)):  # 3万4000
                    factor, rest_end = conventions.scale_at(text, rest.end(), lang)
                    if not (more := _values(_in_ascii(rest[0]), lang)[0] * factor) < scale > factor:
                        break
                    value, values, end, scale = value + more, [], rest_end, max(factor, 2)
                own = f"{value:,}"
            metric = conventions.in_metric_units(value, text[end : end + 24], lang)
            yield Numeral(match.start(), end, own, value, {value, *values}, scale, metric)


def _values(numeral: str, lang: str) -> list[Decimal]:
    """What the numeral may mean. 3.125 has two values, of which its language's comes first."""
    match = _NUMERAL.match(numeral)
    if not (match and match["group"]):
        # Only the last mark may be a decimal one. ASCII can make two marks alike, as in 2，100,5.
        plain = re.sub("[' ]|[.,](?=.*[.,]|000$)", "", numeral)
        return [Decimal(plain.replace(",", "."))]
    whole = re.sub(r"\D", "", numeral.removesuffix(fraction := match["fraction"] or ""))
    values = [Decimal(whole + fraction.replace(",", "."))]
    _, decimal_mark = number_marks(lang)
    if re.fullmatch(r"\d+[.,]\d+", numeral) and not numeral.endswith("00"):
        other = Decimal(numeral.replace(",", "."))
        values.insert(0 if match["group"] == decimal_mark else 1, other)
    return values


def _in_ascii(text: str) -> str:
    return plain_form(text).translate(str.maketrans("٫٬٪", ".,%"))


def _plain(symbol: str) -> str:
    """One spelling for each symbol, so that those of two texts can be compared."""
    time_of_day, plain = symbol.lower().replace(".", ""), _in_ascii(symbol.strip())
    plain = plain.replace("kph", "km/h").strip("-") or plain
    return time_of_day if time_of_day in ("am", AFTERNOON) else plain


def _add_dates_and_times(numbers: list[Number], text: str, lang: str) -> None:
    """Add the other values of an hour, of a decade such as 1980s, and of the 99 in 1998-99."""
    is_late = AFTERNOON in {symbol for number in numbers for symbol in number.symbols}
    is_late |= has_word_for(AFTERNOON, text, lang)
    for number in numbers:
        numerals = number.numerals
        years = [each.value for each in numerals if re.fullmatch(r"(19|20)\d\d", each.text)]
        is_a_date = (years and len(numerals) > 2) or _DAY.fullmatch(text, number.start, number.end)
        for each in numerals:
            may_be_late = (is_late or text.startswith(":", each.end)) and "am" not in number.symbols
            each.values |= {each.value + 12} if may_be_late and 0 < each.value < 12 else set()
            each.values |= {year // 100 * 100 + each.value for year in years if len(each.text) == 2}
            each.values |= conventions.other_values(each.text, text[each.end : each.end + 2], lang)
            is_month = conventions.is_month(each.text, text, each.start, lang)
            is_zeros = each.text == "00" and len(numerals) > 1 and numerals[0].value <= 24
            each.is_optional = is_month or is_zeros or bool(is_a_date and each.value <= 12)
    for hour, minute in pairwise(each for number in numbers for each in number.numerals):
        is_close = minute.start - hour.end <= 5
        if is_close and hour.value <= 24 and re.fullmatch(r"[0-5]\d", minute.text):
            hour.times = minute.times = {value + minute.value / 100 for value in hour.values}


class Mismatch(NamedTuple):
    number: Number | None  # the source's, or None for one that only the translation has
    threshold: float
    places: Sequence[Number | Numeral]  # where the translation has parts of it, or guesses at it
    has_its_symbols: bool = False  # as they are, or in words

    def is_failure(self, there: Sequence[float], everywhere: Sequence[float]) -> bool:
        """Judge by the log probabilities at its place, and by those of the whole sentence."""
        is_unsure = self.threshold > 0 and math.exp(fmean(everywhere or [0])) < _UNSURE
        return is_unsure or math.exp(min(there, default=0)) < self.threshold


class Comparison:
    """Pairs the source's numerals with the translation's by value, and explains what is left."""

    def __init__(self, numbers: Numbers, source: Sequence[Number], translation: str) -> None:
        self._numbers, self._source, self._text = numbers, source, translation
        self._lang = numbers.target_lang
        found = numbers.find(translation, self._lang)
        self._number_of = {numeral: number for number in found for numeral in number.numerals}
        self._own = [numeral for number in source for numeral in number.numerals]
        self._partners: dict[Numeral, Numeral] = {}  # the source's -> the translation's
        free = list(self._number_of)
        for number in sorted(source, key=lambda each: -len(each.symbols) - len(each.numerals)):
            for own in number.numerals:
                if fitting := [each for each in free if each.values & own.values]:
                    self._partners[own] = max(fitting, key=lambda x: self._likeness(number, x))
                    free.remove(self._partners[own])
        self._paired = {*self._partners, *self._partners.values()}
        # The translation's numerals that nothing has explained so far.
        self._extra = [each for each in free if not self._is_excused(each, self._own)]
        # One amount may be several numerals, as in "1 m 85" or "1/4 hour". Those are no slips.
        pairs = [x for x in (*pairwise(self._own), *pairwise(free)) if self._paired.isdisjoint(x)]
        self._in_parts = {x for a, b in pairs if abs(b.start - a.end) < _CLOSE for x in (a, b)}

    def mismatches(self, is_aligned: Callable[[Number, int], bool]) -> Iterator[Mismatch]:
        """Those of the source's numbers, and then the numbers that only the translation has.

        `is_aligned` says whether a place in the translation is about where a number belongs.
        """
        for number in self._source:
            near = [each for each in self._extra if is_aligned(number, each.start)]
            if mismatch := self._mismatch(number, near):
                yield mismatch
        for number in dict.fromkeys(self._number_of[each] for each in self._extra):
            extra = [each for each in number.numerals if each in self._extra]
            places = [number] if self._paired.isdisjoint(number.numerals) else extra
            yield Mismatch(None, self._threshold_of_extra(number, extra), places)

    def _likeness(self, number: Number, other: Numeral) -> tuple[bool, bool]:
        whole = self._number_of[other]
        return whole.symbols == number.symbols, len(whole.numerals) == len(number.numerals)

    def _mismatch(self, number: Number, near: list[Numeral]) -> Mismatch | None:
        """Each way in which the translation differs has a threshold, and the highest counts."""
        paired = [own for own in number.numerals if own in self._partners]
        found = [self._partners[own] for own in paired]  # what the translation has for it
        thresholds = [*filter(None, map(self._threshold_of_spelling, paired))]
        for own in number.numerals:
            if own not in paired and not self._is_excused(own, list(self._number_of)):
                thresholds.append(self._threshold_of_loss(number, own, near, found))
        wholes = list(dict.fromkeys(self._number_of[each] for each in found))
        added = {each for each in self._extra if self._number_of[each] in wholes}
        self._extra = [each for each in self._extra if each not in added]
        has_its_symbols = bool(found) and self._has_symbols(number, wholes)
        if added or (found and not has_its_symbols):
            thresholds.append(SELDOM_RIGHT)
        if AFTERNOON in number.symbols and found and found[0].times and not has_its_symbols:
            thresholds.append(NEAR_MISS)  # 11:20 for 23:20
        if len(number.numerals) == 1 and not number.symbols:  # 20 is not always 20:00
            thresholds += [OFTEN_RIGHT for whole in wholes if whole.numerals[-1].text == "00"]
        for first, second in pairwise(found):  # a range may be joined by a word, but not by nothing
            if self._number_of[first] is not self._number_of[second]:
                is_a_date = len(number.numerals) > 2 or first.times
                is_unjoined = re.fullmatch("[ :]+", self._text[first.end : second.start])
                thresholds += [NEAR_MISS] if is_unjoined else [] if is_a_date else [OFTEN_RIGHT]
        # If the translation has run it together with another number, a repair must spare that.
        is_shared = (self._paired - {*found}) & {x for whole in wholes for x in whole.numerals}
        places = [*added.union(found)] if is_shared else wholes
        return Mismatch(number, max(thresholds), places, has_its_symbols) if thresholds else None

    def _threshold_of_spelling(self, own: Numeral) -> float:
        """A code needs its first zeros. And in German, the 4,750 of English is less than five."""
        if own.text != self._partners[own].text:
            return NEAR_MISS if re.fullmatch(r"0\d{2,}", own.text) else 0
        if len({decimal for _, decimal in map(number_marks, self._numbers)}) < 2:
            return 0
        if re.fullmatch(r"\d+,\d{3}", own.text) and own.scale == 1:  # 5.101 may be a section
            return NEAR_MISS
        return SELDOM_RIGHT if re.search(r"[.,]\d{3}", own.text) else 0

    def _threshold_of_loss(
        self, number: Number, own: Numeral, near: list[Numeral], found: list[Numeral]
    ) -> float:
        """For a numeral without a partner. What stands in its place is added to `found`."""
        is_long = sum(len(each.text) for each in number.numerals) > 2
        guesses = [] if own in self._in_parts else self._extra if is_long else near
        slips = [x for x in guesses if x not in self._in_parts and _is_near_miss(own, x, is_long)]
        found += [each for each in slips or near if each not in found][:1]
        has_units = (has_word_for(s, self._text, self._lang) for s in number.symbols if s != "am")
        if not found and all(map(_may_be_words, number.numerals)) and all(has_units):
            return 0 if number.is_like_a_word else OFTEN_RIGHT
        return NEAR_MISS if slips else SELDOM_RIGHT

    def _threshold_of_extra(self, number: Number, extra: list[Numeral]) -> float:
        """The source may have it in words. A name such as CO2 may have digits in one language."""
        is_a_repeat = any(each.value == own.value for each in extra for own in self._own)
        if number.is_like_a_word or (any(map(str.isupper, number.symbols)) and not is_a_repeat):
            return 0
        return OFTEN_RIGHT if all(map(_may_be_words, extra)) and not is_a_repeat else SELDOM_RIGHT

    def _has_symbols(self, number: Number, wholes: Sequence[Number]) -> bool:
        """Whether the translation's `wholes` have the number's symbols, or words for them."""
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
    is_a_decade = 100 < numeral.value < 10_000 and numeral.value % 100 in numeral.values
    is_small = len(numeral.digits) <= 2 or is_a_decade
    return numeral.is_optional or (not re.match(r"0\d", numeral.text) and (is_small or is_round))


def _is_near_miss(own: Numeral, other: Numeral, is_long: bool) -> bool:
    """The same digits with other marks or in another order, or with one lost.

    One wrong or added digit counts only in a long number, since short ones are that much alike by
    chance. Rounding is no slip, and nor is a change of scale, as from 1.50 m to 150 cm.
    """
    right, written = own.digits, other.digits
    low, high = sorted([own.value, other.value])
    if own.scale * other.scale > 1 or high in (100 * low, 1000 * low) or int(low) == int(high):
        return False
    shorter = [{x[:n] + x[n + 1 :] for n in range(len(x))} - {""} for x in (right, written)]
    is_one_off = is_long and bool(right in shorter[1] or shorter[0] & shorter[1])
    return is_one_off or written in shorter[0] or sorted(right) == sorted(written)


def have_other_numbers(source: str, translation: str, numbers: Numbers) -> bool:
    """Whether the two are unlikely to say the same. This is for pairs without probabilities."""
    given, written = re.findall(r"\d+", source), re.findall(r"\d+", translation)
    if given == written or len(given + written) > _MOST_COMPARED:
        return False
    comparison = Comparison(numbers, numbers.find(source, numbers.source_lang), translation)
    return any(each.threshold >= SELDOM_RIGHT for each in comparison.mismatches(lambda *_: True))
