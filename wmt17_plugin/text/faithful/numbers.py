"""Finding the numbers of a text in any language, with their values, and writing one anew.

A *numeral* is digits with their decimal and grouping marks. A *number* is a whole expression: its
numerals, what joins them in a range, a fraction, a time or a code, and its *symbols*, which are a
sign, a currency, a unit and a code's letters. A numeral has every value that it may stand for, so
that 20 million meets 2000万, and 10 p.m. meets 22 Uhr.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

from wmt17_plugin.languages import conventions
from wmt17_plugin.languages.conventions import AFTERNOON, CURRENCIES, UNIT_SYMBOL, number_marks
from wmt17_plugin.text.typography import plain_form
from wmt17_plugin.text.words import LETTER, WORD_START

_NUMERAL = re.compile(
    r"(?<!\d[.,])(?!0)\d{1,3}(?:,\d\d){0,3}(?P<group>[.,'’٬， ])\d{3}(?:(?P=group)\d{3}){0,5}"
    r"(?P<fraction>(?!(?P=group))[.,٫]\d{1,15})?(?![.,]?\d)"
    r"|(?:(?<!\d[.,])\d{1,15}[.,٫．]|(?<![^ (])\.)\d{1,15}(?![.,]?\d)|\d{1,30}"
)
_CURRENCY = f"[{''.join(CURRENCIES)}]"
_SYMBOLS_BEFORE = re.compile(
    rf"(?:{WORD_START}(?<![%°)])(?<!\d )([-−–+±]))?(?:{WORD_START}([A-Za-z]+|[A-Z]+-))?"
    rf"({_CURRENCY} ?|%)?((?<={_CURRENCY})-)?\Z"
)
_SYMBOL_AFTER = re.compile(
    rf" ?((?:{_CURRENCY}|[%％٪])(?!\d)|(?:{UNIT_SYMBOL}|(?i:[ap]m|[ap]\.m(?:\.(?!\Z))?))"
    rf"(?!{LETTER}|['’]))|(-?[A-Z]{{1,3}})(?!(?!\d){LETTER})"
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
    metric: list[Decimal]  # if a word after it is a unit such as miles
    times: set[Decimal] = field(default_factory=set)  # with a neighbour: 5時30分 is 5.30
    is_optional: bool = False  # a month, or the zeros of 10:00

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
        """A lone digit or a month. It is as often "an", "both" or "March" as it is a digit."""
        first, *others = self.numerals
        return not (others or self.symbols) and (len(first.text) == 1 or first.is_optional)


class Numbers(NamedTuple):
    """For one direction."""

    source_lang: str
    target_lang: str

    @property
    def are_known(self) -> bool:
        """Otherwise we cannot tell what a mark or a word beside a number means."""
        return all(map(conventions.locale_of, self))

    def find(self, text: str, lang: str) -> list[Number]:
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
    """3.125 has two, with its language's first. Any other numeral shows what its marks mean."""
    match = _NUMERAL.match(numeral)
    if not (match and match["group"]):
        return [Decimal(re.sub("[.,]000$", "000", numeral).replace(",", "."))]
    whole = re.sub(r"\D", "", numeral.removesuffix(fraction := match["fraction"] or ""))
    values = [Decimal(whole + fraction.replace(",", "."))]
    is_first = match["group"] == number_marks(lang).decimal
    if re.fullmatch(r"\d+[.,]\d+", numeral) and not numeral.endswith("00"):
        values.insert(not is_first, Decimal(numeral.replace(",", ".")))
    return values


def _in_ascii(text: str) -> str:
    return plain_form(text).translate(str.maketrans("٫٬٪", ".,%"))


def _plain(symbol: str) -> str:
    time_of_day, plain = symbol.lower().replace(".", ""), _in_ascii(symbol.strip())
    plain = plain.replace("kph", "km/h").strip("-") or plain
    return time_of_day if time_of_day in ("am", AFTERNOON) else plain


def _add_dates_and_times(numbers: list[Number], text: str, lang: str) -> None:
    """The other values of an hour, of a decade such as 1980s, and of the 99 in 1998-99."""
    is_late = AFTERNOON in {symbol for number in numbers for symbol in number.symbols}
    is_late |= conventions.has_word_for(AFTERNOON, text, lang)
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
