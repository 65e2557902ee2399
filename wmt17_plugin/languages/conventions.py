"""How a language writes numbers, units and plurals, by Unicode's CLDR as Babel has it.

So every language is known as well as any other, and none has a word list here. What these
functions return is only ever used to accept a translation, or to write the source's own digits.
"""

import re
import unicodedata
from collections import Counter
from decimal import Decimal
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING

from wmt17_plugin.languages.codes import language_of, parse_language

if TYPE_CHECKING:
    from babel import Locale

AFTERNOON = "pm"
CURRENCIES = {"$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY", "₹": "INR", "₩": "KRW", "₽": "RUB"}
# International symbols, with CLDR's name for each.
UNITS = {
    **{"%": "percent", "‰": "permille", "°C": "celsius", "°F": "fahrenheit", "°": "degree"},
    **{"mg": "milligram", "g": "gram", "kg": "kilogram", "lb": "pound", "oz": "ounce"},
    **{"mm": "millimeter", "cm": "centimeter", "m": "meter", "km": "kilometer", "ft": "foot"},
    **{"km/h": "kilometer-per-hour", "kph": "kilometer-per-hour", "mph": "mile-per-hour"},
    **{"ml": "milliliter", "l": "liter", "ms": "millisecond", "kcal": "kilocalorie"},
    **{"W": "watt", "kW": "kilowatt", "MW": "megawatt", "kWh": "kilowatt-hour", "V": "volt"},
    **{"KB": "kilobyte", "MB": "megabyte", "GB": "gigabyte", "TB": "terabyte"},
    **{"Hz": "hertz", "kHz": "kilohertz", "MHz": "megahertz", "GHz": "gigahertz"},
}
# What one of each is in kilometres, metres, centimetres or kilograms.
_IMPERIAL = {"mi": 1.609, "mph": 1.609, "yd": 0.914, "ft": 0.305, "in": 2.54, "lb": 0.454}
_FAHRENHEIT = 0.556  # a difference of one degree, in Celsius
_NAMED = UNITS | {"mi": "mile", "yd": "yard", "in": "inch"}  # whose symbols are words too
_SCALE_LETTERS = {"k": 10**3, "m": 10**6, "bn": 10**9}  # m only in money: £5m is no length
# From a Buddhist or a Persian year to the Gregorian one, for the languages that write those.
_CALENDARS = dict.fromkeys(("th", "lo", "km"), (-543,)) | dict.fromkeys(("fa", "ps"), (621, 622))
# One of `UNITS`, any SI unit with its prefix, and a quotient or a power of them.
UNIT_SYMBOL = (
    rf"(?:{'|'.join(sorted(UNITS, key=len, reverse=True))}|[mµμn]s|mAh?"
    r"|[µμnmcdhkMGT]?(?:[gmlLWVB]|Wh|Hz|Pa|mol|bps)|[kM]J)(?:/[A-Za-z]{1,3})?[²³]?"
)
_OFTEN_COUNTED = ("day", "month", "year", "hour", "inch", "square-inch", "cubic-inch")
_FEWEST_PLURALS = 3  # with one ending, for that to count as regular


@cache
def locale_of(lang: str) -> "Locale | None":
    """Its entry in CLDR. None for a name that is no language, or a language that CLDR lacks."""
    from babel import Locale, UnknownLocaleError  # so that the plugin loads without it

    found = parse_language(lang)
    for code in (f"{found.language}_{found.territory}", found.language) if found else ():
        try:
            return Locale.parse(code)
        except (UnknownLocaleError, ValueError):
            continue
    return None


@cache
def number_marks(lang: str) -> tuple[str, str]:
    """Its grouping mark and its decimal mark. An unknown language gets those of English."""
    from babel.numbers import get_decimal_symbol, get_group_symbol

    locale = locale_of(lang) or "en"
    group = get_group_symbol(locale)
    return " " if group.isspace() else group, get_decimal_symbol(locale)


def puts_percent_first(lang: str) -> bool:
    """Whether it writes %5 for five per cent, as Turkish does. That is then no format variable."""
    locale = locale_of(lang)
    return bool(locale and locale.percent_formats[None].pattern.startswith("%"))


def in_metric_units(value: Decimal, after: str, lang: str) -> list[Decimal]:
    """What a measure may become, if the text `after` its digits names a unit such as miles.

    Degrees give two values: that of a difference, and that of a temperature.
    """
    after = after.partition("(")[0].lstrip()
    for symbol, factor in _IMPERIAL.items():
        is_abbreviated = symbol in UNITS and after.startswith(symbol)
        if is_abbreviated or (symbol != "mph" and has_word_for(symbol, after, lang)):
            return [value * Decimal(factor)]
    if after.startswith("°F") or has_word_for("°F", after, lang):
        return [degrees * Decimal(_FAHRENHEIT) for degrees in (value, value - 32)]
    return []


def scale_at(text: str, place: int, lang: str) -> tuple[int, int]:
    """What a word such as thousand, Mio., 万 or लाख multiplies by, or 1, and where it ends."""
    if letters := re.match(r"(?i)(k|m|bn)\b", text[place : place + 3]):
        before = text[max(0, place - 12) : place].rstrip("0123456789.,")
        if letters[0] != "m" or before.endswith(tuple(CURRENCIES)):
            return _SCALE_LETTERS[letters[0].lower()], place + letters.end()
    scales, pattern = _scales(lang)
    scale = 1
    for _ in range(2):  # as in 千万, where the second touches the first
        if not (word := pattern.match(text, place)) or (scale > 1 and word[0] != word[1]):
            break
        scale, place = scale * scales.get(word[1].lower(), 1), word.end()
    return scale, place


@cache
def count_differently(lang: str, other: str) -> bool:
    """Whether one counts in other steps than thousands, so that 20 million becomes 2000万."""
    steps = {len(str(scale)) for each in (lang, other) for scale in _own_scales(each).values()}
    return any(digits % 3 != 1 for digits in steps)


@cache
def _scales(lang: str) -> tuple[dict[str, int], re.Pattern[str]]:
    """The words that multiply a number, with their values, and a pattern that finds one.

    A single Latin letter is left out, since it is as often a unit. A long word may have an ending.
    """
    scales = {c: int(unicodedata.numeric(c)) for c in "百千万萬亿億兆"} | _own_scales(lang)
    words = sorted((w for w in scales if len(w) > 1 or not w.isascii()), key=len, reverse=True)
    forms = (re.escape(word) + r"\b" * (word.isascii() and len(word) < 4) for word in words)
    return scales, re.compile(rf"[ -]?({'|'.join(forms)})", re.IGNORECASE)


@cache
def _own_scales(lang: str) -> dict[str, int]:
    """The language's words for thousand, million and so on, as its compact numbers show them."""
    from babel.numbers import format_compact_decimal

    locale, words = locale_of(lang), dict[str, int]()
    for number in (first * 10**power for power in range(3, 13) for first in (1, 2, 5)):
        for length in ("long", "short") if locale else ():
            text = format_compact_decimal(number, format_type=length, locale=locale)
            text = re.sub("[\u200e\u200f]", "", text)  # marks of direction, as in Hebrew
            if parts := re.fullmatch(r"(\d+)\s?(\D+?)\.?", text):
                words.setdefault(" ".join(parts[2].lower().split()), number // int(parts[1]))
    return words


def other_values(digits: str, after: str, lang: str) -> set[Decimal]:
    """What the digits may mean as an hour, a decade, a century or a year of another calendar."""
    if not (digits.isdecimal() and len(digits) in (2, 4)):
        return set()
    value = int(digits)
    found = {0} if value == 12 else set()
    if re.fullmatch(r"(19|20)?\d0", digits) and re.match(r"[-']?[^\W\d]", after):  # 1980s, 80er
        found |= {value % 100 + century for century in (0, 1900, 2000)}
    if 1000 <= value <= 2000 and value % 100 == 0 and after.startswith("-"):  # 1800-talet
        found.add(value // 100 + 1)
    if value >= 1300:
        found |= {value + years for years in _CALENDARS.get(language_of(lang), ())}
    return set(map(Decimal, found))


def is_month(digits: str, text: str, place: int, lang: str) -> bool:
    """Whether the digits are a month's name at that place in the text, as in 3月."""
    locale = locale_of(lang)
    if not (locale and digits.isdecimal() and len(digits) <= 2 and 0 < int(digits) <= 12):
        return False
    names = (locale.months["format"][width][int(digits)] for width in ("wide", "abbreviated"))
    around = unicodedata.normalize("NFKC", text[max(0, place - 6) : place + len(digits) + 1])
    return any(digits in name and name in around for name in names)


def has_word_for(symbol: str, text: str, lang: str) -> bool:
    """Whether `text` has a word for that unit, currency or time of day, inflected or not."""
    text, symbol = text.lower(), symbol if symbol in UNITS else symbol.partition("/")[0]
    text += text.replace(" ", "")  # as in "per cent"
    return any(stem in text for stem in _stems(symbol, lang))


@lru_cache(1024)
def _stems(symbol: str, lang: str) -> frozenset[str]:
    """Runs of letters from the words for a symbol, any of which shows an inflected form of them.

    Short words in Latin letters are left out, since they are articles and the like.
    """
    stems = set()
    for word in re.split(r"[\s\d/’-]", _in_words(symbol, lang).lower()):
        is_wide = bool(word) and unicodedata.east_asian_width(word[0]) == "W"
        size = 2 if is_wide else 6 if word.isascii() else 4
        if len(word) >= (4 if word.isascii() else 2):
            stems |= {word[n : n + size] for n in range(max(1, len(word) - size + 1))}
    return frozenset(stems | {CURRENCIES.get(symbol, "").lower()} - {""})


def _in_words(symbol: str, lang: str) -> str:
    """The language's words for a currency, a unit or the afternoon, in singular and plural."""
    from babel import dates, numbers, units

    if not (locale := locale_of(lang)):
        return ""
    if symbol in CURRENCIES:
        return " ".join(numbers.get_currency_name(CURRENCIES[symbol], n, locale) for n in (1, 5))
    if symbol in _NAMED:
        unit = partial(units.format_unit, measurement_unit=_NAMED[symbol], locale=locale)
        return " ".join([unit(1), unit(5), unit(5, length="short")])
    periods = dates.get_period_names("abbreviated", "format", locale).items()
    late = (name for key, name in periods if key.startswith(("pm", "after", "evening", "night")))
    return " ".join(late) if symbol == AFTERNOON else ""


@cache
def plural_endings(lang: str) -> list[str]:
    """The regular plural endings, as the names of currencies and of a few units show them."""
    from babel import Locale, numbers, units

    locale = locale_of(lang) or Locale("en")
    one, two = (
        [numbers.get_currency_name(str(code), count, locale) for code in locale.currencies]
        + [units.format_unit(count, unit, locale=locale) for unit in _OFTEN_COUNTED]
        for count in (1, 2)
    )
    endings = Counter(
        plural[len(singular) :]
        for both in zip(one, two, strict=True)
        for singular, plural in zip(*map(str.split, both), strict=False)
        if singular != plural and plural.startswith(singular)
    )
    return sorted(each for each, count in endings.items() if count >= _FEWEST_PLURALS)
