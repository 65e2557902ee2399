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
_LONGEST_ABBREVIATION, _SHORT = 20, 4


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
    if "\0" in word:
        return True
    word, is_a_number = word.capitalize() if word.isupper() else word, after[0].isdigit()
    is_listed = moses_tokens(f"{word}. {'1' if is_a_number else 'X'}", lang)[-2] != "."
    if is_a_number:  # Sept. 11
        return len(word) == 1 or not (is_listed or (len(word) <= _SHORT and word.istitle()))
    is_short = len(word) <= _SHORT - word.isdigit()  # or an ordinal, as in "der 100. Tag"
    if is_listed or (is_short and not typography.is_common(word)):
        return typography.is_usually_lowercase(after) and not (word.istitle() and len(word) > 1)
    return True
