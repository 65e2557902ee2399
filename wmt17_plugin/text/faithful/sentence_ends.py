"""Where a line's sentences begin. sacremoses knows each language's abbreviations."""

import re
from collections.abc import Iterator

from wmt17_plugin.text.tokeniser import moses_tokens

_CLOSING = "\"'”“’‘»«)\\]"
_END = re.compile(
    rf"(?<![.!?…])(?P<stop>[.!?…؟।۔]+)[{_CLOSING}]* (?=(?P<next>[^\w\0]{{0,3}}[\w\0]))"
    rf"|[。！？]+[」』”’）]* ?(?=.)(?![。！？」』”’）])"
)
_LONGEST_ABBREVIATION = 20
_FURTHER_ABBREVIATIONS = re.compile(
    r"(?i)\W*(?:approx|mt|inkl|exkl|zzgl|gem|ggf|abs|tel|incl|dept)"
)
# After an abbreviation, these begin a sentence all the same.
_OPENERS = {
    "en": re.compile(r"(?:The[ny]?|There|He|She|We|It|You|But|This|That|However)\b"),
    "de": re.compile(r"(?:Er|Sie|Wir|Ich|Es|Aber|Dann|Doch)\b"),
}
_ORDINAL = re.compile(r"(?i)\b(?:de[mnrs]|die|das|[sm]?ein\w*|ihr\w*|[aiv]o?m|zu[mr]) \d{3}$")


def sentence_starts(text: str, lang: str) -> Iterator[int]:
    """But for the first. `lang` is Moses' code, and NUL stands for text that is never cut."""
    has_no_capitals = text.replace("I", "").islower()  # as in a chat
    for end in _END.finditer(text):
        if not end["stop"]:
            yield end.end()
        elif has_no_capitals or not end["next"][-1].islower():
            before = text[max(0, end.start() - _LONGEST_ABBREVIATION) : end.start()]
            if end["stop"] != "." or _is_full_stop(
                before, text[end.end("next") - 1 : end.end("next") + 9], lang
            ):
                yield end.end()


def _is_full_stop(before: str, after: str, lang: str) -> bool:
    *others, word = before.split(" ")
    if lang in _OPENERS and _OPENERS[lang].match(after):
        return True
    if lang == "en" and word == "I":  # which Moses takes for an initial
        return bool(others) and others[-1].islower()
    if after[0].isdigit() and len(word) <= 4 and word.istitle():  # Sept. 11
        return False
    if _FURTHER_ABBREVIATIONS.fullmatch(word) or (lang == "de" and _ORDINAL.search(before)):
        return False
    next_word = "1" if after[0].isdigit() else "X"
    return moses_tokens(f"{word}. {next_word}", lang)[-2] == "." or "\0" in word
