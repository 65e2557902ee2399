"""Where a line's sentences begin.

sacremoses knows each language's common abbreviations, and the model's dictionary shows the rest: a
word that is usually in lowercase begins a sentence, and a short one that the model does not know
is likely to be an abbreviation.
"""

import re
from collections.abc import Iterator

from wmt17_plugin.text.tokeniser import moses_tokens
from wmt17_plugin.text.typography import Typography

_CLOSING = "\"'”“’‘»«)\\]"
_END = re.compile(
    rf"(?<![.!?…])(?P<stop>[.!?…؟।۔]+)[{_CLOSING}]* (?=[^\w\0]{{0,3}}(?P<next>\w{{1,20}}|\0))"
    rf"|[。！？]+[」』”’）]* ?(?=.)(?![。！？」』”’）])"
)
_LONGEST_ABBREVIATION = 20
_BEFORE_A_NUMBER = re.compile(r"\W?[^\W\d]{2,6}")  # Sept. 11
# One that ends in two consonants, as Mt. does, or an ordinal.
_BEFORE_A_WORD = re.compile(r"(?i)\W?(?:[a-z]{0,2}[b-df-hj-np-tv-xz]{2}|\d{3})")


def sentence_starts(text: str, lang: str, typography: Typography) -> Iterator[int]:
    """But for the first. `lang` is Moses' code, and NUL stands for text that is never cut."""
    has_no_capitals = text.replace("I", "").islower()  # as in a chat
    for end in _END.finditer(text):
        if not end["stop"]:
            yield end.end()
        elif has_no_capitals or not end["next"][0].islower():
            before = text[max(0, end.start() - _LONGEST_ABBREVIATION) : end.start()].split(" ")[-1]
            if end["stop"] != "." or _is_full_stop(before, end["next"], lang, typography):
                yield end.end()


def _is_full_stop(word: str, after: str, lang: str, typography: Typography) -> bool:
    word, is_a_number = word.capitalize() if word.isupper() else word, after[0].isdigit()
    if is_a_number and len(word) == 1:  # which Moses takes for an initial
        return True
    is_listed = moses_tokens(f"{word}. {'1' if is_a_number else 'X'}", lang)[-2] != "."
    looks_abbreviated = (_BEFORE_A_NUMBER if is_a_number else _BEFORE_A_WORD).fullmatch(word)
    if "\0" in word or not (is_listed or (looks_abbreviated and not typography.is_common(word))):
        return True
    is_a_title = word.istitle() and word.isalpha() and len(word) > 1  # Mr. Brown
    return len(after) > 1 and not is_a_title and typography.is_usually_lowercase(after)
