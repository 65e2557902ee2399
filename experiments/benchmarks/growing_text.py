"""Synthetic parallel text of any length, whose vocabulary grows as real text's does.

Real sentences are repeated, with each of their rare words drawn afresh from an endless list of
made-up ones. Ranks are drawn with a tail like Zipf's law's, so the vocabulary follows Heaps' law.
"""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import cycle

_RARE_COUNT = 2
# The vocabulary grows as the text's length to the power 1 / 1.7. That joins Europarl's first
# 30,000 lines to the paper's Table 1.
_TAIL_EXPONENT = 1.7
_LARGEST_RANK = 10**12


def growing_lines(real: Sequence[str], seed: int) -> Iterator[str]:
    """Endless. The Nth line is made from real line N modulo their number, so sides stay aligned."""
    counts = Counter(word for line in real for word in line.split())
    rare = sorted(word for word, n in counts.items() if n <= _RARE_COUNT and word.isalpha())
    draws, is_rare = random.Random(seed), set(rare)
    sentences = [line.split() for line in real]
    gaps = [[i for i, word in enumerate(words) if word in is_rare] for words in sentences]
    for words, places in cycle(zip(sentences, gaps, strict=True)):
        for place in places:
            rank = len(rare) * draws.paretovariate(_TAIL_EXPONENT - 1)
            words[place] = _made_up(int(min(rank, _LARGEST_RANK)) - len(rare), rare)
        yield " ".join(words)


def _made_up(rank: int, stems: Sequence[str]) -> str:
    """A real word for the first ranks, and then the start of one with the ends of others."""
    rank, index = divmod(rank, len(stems))
    word = stems[index]
    while rank:
        rank, ending = divmod(rank, len(stems))
        word = (
            word[: max(4, len(word) - 3)] + stems[(index * 31 + ending) % len(stems)][-5:].lower()
        )
    return word
