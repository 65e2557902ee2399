"""Letter case, mapped one character at a time so that no string changes its length.

A letter counts as cased only if it has a one-to-one partner. ß, ẞ, İ and ς do not, and pass through
like digits: STRAßE is the upper-case form of straße.
"""

import re
from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from itertools import pairwise
from typing import NamedTuple


class Case(IntEnum):
    NONE = 0
    LOWER = 1
    CAPITALISED = 2
    UPPER = 3
    MIXED = 4


# A run of capitals gives its last to a following word (HTML Parser), but not to one letter (TV s).
_PLAIN_RUN = re.compile(r"-*(?:U(?:-*U)+(?=-*U-*l-*l)|U(?=-*U-*l-*l)|U(?:-*U)+|U?[l-]*)-*")
# Outside Latin-1, punctuation and the half-width signs (our joiner), `str.lower` may not be ours.
_MAYBE_IRREGULAR = re.compile("[^\x00-\xff\u2000-\u20cf\uffe0-\uffee]")
_GREEK_ACCENTS = str.maketrans("ΆΈΉΊΌΎΏ", "ΑΕΗΙΟΥΩ")


@cache
def _partner(character: str) -> str:
    other = character.swapcase()
    return other if len(other) == 1 and other.swapcase() == character else character


@cache
def _letter_shape(character: str) -> str:
    """U for a capital, l for a small letter, and - for anything that has no case."""
    return "-" if _partner(character) == character else "U" if character.isupper() else "l"


def _shape(text: str) -> str:
    return "".join(map(_letter_shape, text))


def lowercase(text: str) -> str:
    if text.isascii() or not _MAYBE_IRREGULAR.search(text):
        return text.lower()
    return "".join(_partner(c) if _letter_shape(c) == "U" else c for c in text)


def case_of(text: str) -> Case:
    letters = _shape(text).replace("-", "")
    if "U" not in letters:
        return Case.LOWER if letters else Case.NONE
    if "U" not in letters[1:]:
        return Case.CAPITALISED
    return Case.MIXED if "l" in letters else Case.UPPER


def plain_casings(text: str) -> list[str]:
    """The distinct lower-case, capitalised and upper-case forms of `text`, in that order."""
    lower = lowercase(text)
    upper = "".join(map(_partner, lower))
    head = _shape(lower).find("l") + 1
    return list(dict.fromkeys([lower, upper[:head] + lower[head:], upper]))


def cut_at_case_changes(word: str) -> list[str]:
    """Cut a word into parts that each have a plain case: iPhone into i and Phone."""
    if case_of(word) is not Case.MIXED:
        return [word]
    ends = [run.end() for run in _PLAIN_RUN.finditer(_shape(word)) if run.group()]
    return [word[start:end] for start, end in pairwise([0, *ends])]


def in_capitals(text: str, lang: str) -> str:
    """As people write them: ß becomes SS, Turkish dots its İ, and Greek drops its accents."""
    text = text.replace("i", "İ") if lang in ("tr", "az") else text
    return text.upper().translate(_GREEK_ACCENTS) if lang == "el" else text.upper()


class FactoredVocabulary(NamedTuple):
    """The case factor's view of a dictionary: each entry is a lowercased word and a case."""

    words: tuple[int, ...]  # dictionary id -> word id
    cases: tuple[Case, ...]  # dictionary id -> case


def factor_vocabulary(symbols: Sequence[str], reserved: int) -> FactoredVocabulary:
    """Group a dictionary's entries by word. The first `reserved` (<pad>, …) stay on their own."""
    word_ids: dict[str, int] = {}
    ordinary = symbols[reserved:]
    words = [word_ids.setdefault(lowercase(s), reserved + len(word_ids)) for s in ordinary]
    cases = [Case.NONE] * reserved + [case_of(symbol) for symbol in ordinary]
    return FactoredVocabulary((*range(reserved), *words), tuple(cases))
