"""Where a word begins and ends, in any script."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import accumulate

from wmt17_plugin.text.encoder import Segmented, join_pieces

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


def cut_into_words(tokens: Iterable[Segmented]) -> Iterator[Segmented]:
    """Moses makes one token of a whole clause without spaces. There, each subword is a word."""
    for token in tokens:
        text, pieces, follows_space = token
        is_unspaced = not text.isascii() and re.search(f"[{UNSPACED}]", text)
        sizes = [len(join_pieces([piece])) for piece in pieces] if is_unspaced else []
        start = first = 0
        for last, end in enumerate(accumulate(sizes[:-1] if sum(sizes) == len(text) else ()), 1):
            if start < end < len(text) and not is_inside_a_word(text, end):
                yield Segmented(text[start:end], pieces[first:last], follows_space and not start)
                start, first = end, last
        yield Segmented(text[start:], pieces[first:], False) if start else token


def _kind(character: str) -> str:
    if unicodedata.category(character)[0] == "M" and not re.match(f"[{UNSPACED}]", character):
        return "caseless"  # such as a vowel of India's scripts
    if not _LETTER.match(character):
        return ""
    is_cased = character.islower() or character.isupper()
    return "digit" if character.isdigit() else "cased" if is_cased else "caseless"
