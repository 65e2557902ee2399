"""Numbers and codes: finding them, and the forms that a translation may give them."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from wmt17_plugin.languages.codes import language_of, parse_language
from wmt17_plugin.text.faithful import number_words
from wmt17_plugin.text.faithful.span import Kind, Span, whole_number

_TELEPHONE = (  # or a date, such as 2017-05-03
    r"(?<![\d.,])(?:(?:\+\d|\(?0)\d{0,15}\)?(?:[ /-](?:\(0\))?\(?\d{1,15}\)?){2,6}"
    r"|\(\d{3}\) ?\d{3}-\d{4}"
    r"|0\d{2,5}[ /-]\d{4,15}|\d{1,15}(?:[/-]\d{1,15}){2,8})(?<=\d)(?![.,]?\d)"
)
_CLOCK = (
    r"(?<![\d.,:])(?P<hour>[01]?\d|2[0-4])(?:(?:[:.](?P<minute>[0-5]\d))?"
    r"(?=(?: ?(?:bis|to|until|[au]nd|or|oder|[-–]) ?[\d:.]{1,5})?"
    r" ?(?i:[ap]\.?m\b|o['’]clock|Uhr\b))"
    r"|:(?P<bare_minute>[0-5]\d)(?![:.,]?\d))"
)
# A code has a letter before a digit, or a capital after one. 3rd and 10km are numbers.
_CODE_PART = r"(?:[A-Za-z]{0,20}\d[A-Za-z\d]{0,64}|[A-Z]{1,3})(?![A-Za-zÀ-ÿ\d])"
_CURRENCY_CODES = "USD|EUR|GBP|CHF|JPY|CNY|AUD|CAD|INR|Rs"
_CODE = (
    rf"(?<![A-Za-zÀ-ÿ\d])(?!(?:{_CURRENCY_CODES})\d|\d{{1,20}}(?:ST|ND|RD|TH|S|K|M|B|BN)\b)"
    r"(?:[A-Z]{4,20}-(?=\d)|(?=[A-Z\d_/-]{0,40}"
    r"(?:[A-Za-z]{1,20}\d|\d[A-Z]|[A-Z]-\d|\d{3}-[A-Z]{1,3}(?![A-Za-zÀ-ÿ]))))"
    rf"{_CODE_PART}(?:[-_/.]{_CODE_PART}){{0,8}}"
)
_NUMBER = re.compile(
    rf"(?P<telephone>{_TELEPHONE})|(?P<clock>{_CLOCK})|(?P<code>{_CODE})"
    r"|(?P<spaced>(?<![\d.,])\d{1,3}(?: \d{3}){1,5}(?:,\d+)?(?! ?\d))"
    r"|(?P<fraction>(?<![^ (])\.\d+(?![.\d]))|\d+(?:[.,:'’]\d+)*|(?P<currency>[€£$])"
)
WRITTEN_NUMBER = re.compile(r"\d+(?:[.,:]\d+)*")
# These count in ten thousands, so that a right translation has other digits.
_MYRIAD = re.compile(r" ?[万萬亿億千만억천]")
_BEFORE_A_VERSION = re.compile(
    r"(?i:\b(?:(?:version|release|section|chapter|paragraph|figure|table|article|step|rule)s?"
    r"|v|fig|no|up(?:dat|grad)ed? to)\.?|§) ?(?:[\d.]+(?:,| and| or| to|,? and) )*$"
)
_AFTER_A_NAME = re.compile(
    rf"(?:^|\s)(?!(?:{_CURRENCY_CODES}|About|Around|Only|Some|Over|Nearly|Almost|Just|Another|An?|The"
    r"|A[dt]d?|I[nf]|With|For|From|By|Of|To|And|But|Use|Take) )\w*[A-Z]\w* $"
)
_UNIT = re.compile(r" ?(?:%|(?:per ?cent|[a-z]{1,5}illion|k?m|kg|times|years|hours|degrees)\b)")
_DEGREES = re.compile(r" ?°[CF]\b")
_CURRENCIES = {"€": "euro?", "£": "pounds?|pfund|gbp", "$": "dollars?|usd"}
_MOST_DIGITS = 30  # of a quantity


class _Marks(NamedTuple):
    group: str
    decimal: str


class Numbers:
    """For one direction."""

    def __init__(self, source_lang: str, target_lang: str) -> None:
        self._codes = source_lang, target_lang
        self._source, self._target = map(language_of, self._codes)

    def find(self, text: str) -> Iterator[Span]:
        for match in _NUMBER.finditer(text):
            yield from self._spans(match, text)

    def may_be_spelt_in(self, sentence: str, number: str) -> bool | None:
        return number_words.may_be_spelt_in(sentence, number, self._source)

    def spelt_out(self, number: str, translation: str, sentence: str) -> Iterator[re.Match[str]]:
        """Where a translation has it as a word, although its sentence has no such word."""
        word = number_words.as_a_word(int(number), self._target)
        if word and not self.may_be_spelt_in(sentence, number):
            yield from re.finditer(rf"{word}(?![\w-])", translation)

    def _spans(self, match: re.Match[str], text: str) -> Iterator[Span]:
        start, end, number = *match.span(), match[0]
        if match["telephone"]:
            regrouped = whole_number(r"[ /()-]{0,2}".join(re.findall(r"\d", number)))
            opening = re.escape(number[0]) + "? ?" if number[0] in "+(" else ""
            rewritten = f"(?=\\S){opening}{regrouped}"
            yield Span(start, end, Kind.NUMBER, number, _date(number), rewritten)
        elif match["currency"]:
            if number_words.as_a_word(0, self._target):  # or we cannot know its word
                yield Span(start, end, Kind.SIGN, number, f"(?i:{_CURRENCIES[number]})")
        elif match["fraction"]:
            written = f"0{_marks(self._codes[1]).decimal}{number[1:]}"
            yield Span(start, end, Kind.NUMBER, written, rewritten=rf"0?[.,]{number[1:]}(?!\d)")
        elif match["code"]:
            regrouped = "[ _/.-]?".join(re.findall(r"\d+|[A-Za-z]+", number))
            if any(map(str.isdecimal, number)):
                yield Span(start, end, Kind.NAME, number, rewritten=rf"\b(?i:{regrouped})\b")
        elif match["clock"]:
            is_morning = bool(re.match(r"(?i) ?a\.?m\b", text[end : end + 6]))
            forms = _clock(int(match["hour"]), match["minute"] or match["bare_minute"], is_morning)
            spelt = (
                number_words.in_any_word(int(number), self._target) if number.isdecimal() else ""
            )
            spaced = whole_number(re.escape(number).replace(":", " ?: ?"))  # as Moses leaves it
            yield Span(start, end, Kind.NUMBER, number, forms, spaced, spelt)
        elif match["spaced"] and _marks(self._codes[0]).decimal != ",":  # "in 3 100 metre races"
            for part in re.finditer(r"[\d,]+", number):
                yield Span(start + part.start(), start + part.end(), Kind.NUMBER, part[0])
        elif not _MYRIAD.match(text, end):
            span = self._quantity(start, end, text)
            is_negative = re.search(r"(?:^|[^\d] |\()[-−]$", text[max(0, start - 3) : start])
            span = _negative(span, text[start - 1]) if is_negative else span
            degrees = _DEGREES.match(text, end)
            yield _temperature(span, degrees[0]) if degrees else span

    def _quantity(self, start: int, end: int, text: str) -> Span:
        number, (ours, theirs) = text[start:end], map(_marks, self._codes)
        group, decimal = f"[{re.escape(ours.group)} ]", re.escape(ours.decimal)
        parts = re.fullmatch(rf"([1-9]\d{{0,2}}(?:{group}\d{{3}})+|\d+)(?:{decimal}(\d+))?", number)
        if not parts or re.match(r"0\d", number) or len(number) > _MOST_DIGITS:
            return Span(start, end, Kind.NUMBER, number, _date(number))  # a version, or a list
        groups, fraction = re.split(group, parts[1]), parts[2]
        is_grouped, digits = len(groups) > 1, "".join(groups)
        if not is_grouped and not re.fullmatch(r"(19|20)(?!00)\d\d", number):  # a year never is
            groups = re.sub(r"(?<=\d)(?=(\d{3})+$)", " ", digits).split()

        def form(between_groups: str, before_fraction: str) -> str:
            return between_groups.join(groups) + (before_fraction + fraction if fraction else "")

        written = form(theirs.group if is_grouped else "", theirs.decimal)
        between = theirs.group + (" " if theirs.decimal == "," else "")  # as in German
        accepted = whole_number(form(f"[{re.escape(between)}]?", re.escape(theirs.decimal)))
        rewritten = whole_number(form("[.,'’ ]?", "[.,]"))
        before = text[max(0, start - 40) : start]
        if fraction and ours.decimal == "." and not is_grouped and not _UNIT.match(text, end):
            if _BEFORE_A_VERSION.search(before):
                return Span(start, end, Kind.NUMBER, number, rewritten=rewritten)
            if _AFTER_A_NAME.search(before) or fraction == "0":  # as in Python 3.11
                return Span(start, end, Kind.NUMBER, number, accepted)
        others = _other_forms(number, before, text[end : end + 2])
        if len(digits) > 3 or fraction:
            others.append(rf"\d+(?:\.\d+)?(?={_MYRIAD.pattern})")
        spelt = ""
        if not fraction:
            spelt = number_words.in_any_word(int(digits), self._target)
            if len(number) == 2 and (word := number_words.as_a_word(int(number), self._target)):
                rewritten += rf"|{word}(?![\w-])"
        return Span(
            start, end, Kind.NUMBER, written, "|".join([accepted, *others]), rewritten, spelt
        )


def _negative(span: Span, sign: str) -> Span:
    rewritten = f"[-−–]?(?:{span.rewritten or re.escape(span.written)})"
    accepted = f"(?:[-−–]|[Mm]inus )(?:{span.accepted or re.escape(span.written)})"
    return Span(span.start - 1, span.end, span.kind, sign + span.written, accepted, rewritten)


def _temperature(span: Span, unit: str) -> Span:
    """One span with its unit, which a model may drop, or take for a time's."""
    number = span.accepted or re.escape(span.written)
    accepted = rf"(?:{number})(?: ?° ?{unit[-1]}\b|(?=[ -](?i:grad|degr)))"
    rewritten = rf"(?:{span.rewritten or number}) ?° ?{unit[-1]}\b"
    end = span.end + len(unit)
    return Span(span.start, end, Kind.NAME, span.written + unit, accepted, rewritten)


def _date(number: str) -> str:
    """A pattern for a date with other marks, another order or the month's name, if it is one."""
    date = re.fullmatch(r"0?(\d\d?)[./]0?(\d\d?)[./]((?:19|20)\d\d)", number)
    if not date:
        return ""
    first, second, year = date.groups()
    day, month = rf"0?(?:{first}|{second})(?:\.|st|nd|rd|th)?", r"[^\W\d]{3,10}\.?"
    digits = f"0?{first}[./]0?{second}[./]|0?{second}[./]0?{first}[./]"
    return whole_number(rf"(?:{digits}|{day} (?:of )?{month},? |{day}, ){year}")


def _other_forms(number: str, before: str, after: str) -> list[str]:
    """Of a decade, of the year in 1998-99, and of a time such as "at 5.30"."""
    is_decade = number.endswith("0") and after.startswith(("s", "er"))
    if len(number) in (2, 4) and (is_decade or re.search(r"\b(19|20)\d\d[-–/]$", before)):
        return [whole_number(f"(?:19|20)?{number[-2:]}")] if number.isdecimal() else []
    time = re.fullmatch(r"([01]?\d|2[0-4])\.([0-5]\d)", number)
    is_time = time and re.search(r"(?i)\b(at|about|around|until|before|after) $", before)
    return [_clock(int(time[1]), time[2])] if time and is_time else []


def _clock(hour: int, minute: str | None, is_morning: bool = False) -> str:
    hours = "|".join(f"0?{each}" for each in range(hour % 12, 25, 24 if is_morning else 12))
    minutes = f"(?:[:.h]| Uhr | h ){minute}" if minute and minute != "00" else "(?:[:.h]00)?"
    return whole_number(f"(?:{hours}){minutes}") + r"(?!:\d)"


@cache
def _marks(lang: str) -> _Marks:
    """English's, for a language that Babel does not know."""
    from babel import Locale, UnknownLocaleError, numbers  # so that the plugin loads without it

    found = parse_language(lang)
    for code in (f"{found.language}_{found.territory}", found.language) if found else ():
        try:
            locale = Locale.parse(code)
        except (UnknownLocaleError, ValueError):
            continue
        group = numbers.get_group_symbol(locale)
        return _Marks(" " if group.isspace() else group, numbers.get_decimal_symbol(locale))
    return _Marks(",", ".")
