"""Where a word begins and ends, in any script."""

import re
import unicodedata
from collections.abc import Iterator

# Thai, Lao, Burmese, Khmer, Chinese and Japanese have no spaces, and Korean joins its particles to
# any word. So in these scripts a word may begin at any character.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff\uac00-\ud7af"
LETTER = rf"[^\W_{UNSPACED}]"  # or a digit, in any other script
WORD_START = rf"(?<!{LETTER})"
_LETTER, _INSIDE_A_NUMERAL = re.compile(LETTER), re.compile(r"(?<=\d)[.,:]\d|(?<=\d[.,:])\d")


def is_inside_a_word(text: str, place: int) -> bool:
    """Between two letters of one kind, or two digits. 10km is two words, and so is وTom."""
    if not 0 < place < len(text):
        return False
    before, after = map(_kind, text[place - 1 : place + 1])
    return bool((before and before == after) or _INSIDE_A_NUMERAL.match(text, place))


def whole_words(word: str, text: str, ending: int = 0, flags: int = 0) -> Iterator[tuple[int, int]]:
    """The ranges at which `text` has `word` by itself, or with up to `ending` more letters."""
    for match in re.finditer(re.escape(word), text, flags):
        ends = range(match.end(), match.end() + 1 + ending * word[-1].isalpha())
        goes_on = all(is_inside_a_word(text, end) for end in ends)
        if not (goes_on or is_inside_a_word(text, match.start())):
            yield match.span()


def _kind(character: str) -> str:
    if unicodedata.category(character)[0] == "M" and not re.match(f"[{UNSPACED}]", character):
        return "caseless"  # such as a vowel of India's scripts
    if not _LETTER.match(character):
        return ""
    is_cased = character.islower() or character.isupper()
    return "digit" if character.isdigit() else "cased" if is_cased else "caseless"
