"""The case factor's view of a cased dictionary: each entry is a lowercased word and a case."""

from collections.abc import Sequence
from dataclasses import dataclass

from wmt17_plugin.text.case import Case, case_of, lowercase


@dataclass(frozen=True)
class FactoredVocabulary:
    words: tuple[int, ...]  # dictionary id -> word id
    cases: tuple[Case, ...]  # dictionary id -> case


def factor_vocabulary(symbols: Sequence[str], reserved: int) -> FactoredVocabulary:
    """Group a dictionary's entries by word. The first `reserved` (<pad>, …) stay on their own."""
    word_ids: dict[str, int] = {}
    ordinary = symbols[reserved:]
    words = [word_ids.setdefault(lowercase(s), reserved + len(word_ids)) for s in ordinary]
    return FactoredVocabulary(
        (*range(reserved), *words), (*[Case.NONE] * reserved, *map(case_of, ordinary))
    )
