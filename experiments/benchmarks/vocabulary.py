"""The words and the shortlist that every system gets. The peers' environments import this too."""

import random
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

COMMON_WORDS, OWN_WORDS = 2048, 16


def read_words(dictionaries: str | Path, lang: str) -> list[str]:
    """The most frequent first."""
    listing = Path(dictionaries, f"dict.{lang}.txt").read_text(encoding="utf-8")
    return [line.rpartition(" ")[0] for line in listing.split("\n")[:-1]]


def synthetic_lexicon(sources: Sequence[str], targets: Sequence[str]) -> dict[str, list[str]]:
    """For each source word, some of the targets beyond the common ones, drawn by Zipf's law."""
    draws, rare = random.Random(1), targets[COMMON_WORDS:]
    zipf = list(accumulate(1 / rank for rank in range(COMMON_WORDS, len(targets))))
    return {
        word: list(dict.fromkeys(draws.choices(rare, cum_weights=zipf, k=OWN_WORDS)))
        for word in sources
    }
