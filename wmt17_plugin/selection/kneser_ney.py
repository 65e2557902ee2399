"""Interpolated modified Kneser-Ney estimation (Chen and Goodman, 1998), with lmplz's conventions.

kenlm's Python package queries models but cannot estimate them.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TextIO

START, END, UNKNOWN = "<s>", "</s>", "<unk>"
FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)
_ARPA_ZERO = -99.0

Ngram = tuple[str, ...]


@dataclass(frozen=True)
class NgramModel:
    probabilities: list[dict[Ngram, float]]  # interpolated already; unigrams first
    backoffs: dict[Ngram, float]  # the weight that a context leaves to the order below

    def write_arpa(self, stream: TextIO) -> None:
        stream.write("\\data\\\n")
        for order, table in enumerate(self.probabilities, 1):
            stream.write(f"ngram {order}={len(table)}\n")
        for order, table in enumerate(self.probabilities, 1):
            stream.write(f"\n\\{order}-grams:\n")
            for ngram, probability in table.items():
                fields = [_log10(probability), " ".join(ngram)]
                if ngram in self.backoffs:
                    fields.append(_log10(self.backoffs[ngram]))
                stream.write("\t".join(fields) + "\n")
        stream.write("\n\\end\\\n")


def estimate(
    sentences: Iterable[Sequence[str]], order: int, vocabulary: Iterable[str] = ()
) -> NgramModel:
    """Words of `vocabulary` that the sentences lack get their share of the uniform distribution."""
    counts = _adjusted_counts(sentences, order)
    for word in (UNKNOWN, *vocabulary):
        counts[0].setdefault((word,), 0)
    lower: dict[Ngram, float] = {(): 1 / len(counts[0])}
    probabilities = []
    backoffs: dict[Ngram, float] = {}
    for table in counts:
        discount = (0.0, *discounts(table.values()))
        totals: dict[Ngram, int] = defaultdict(int)
        freed: dict[Ngram, float] = defaultdict(float)
        for ngram, count in table.items():
            totals[ngram[:-1]] += count
            freed[ngram[:-1]] += discount[min(count, 3)]
        backoffs |= {context: freed[context] / total for context, total in totals.items()}
        lower = {
            ngram: (count - discount[min(count, 3)]) / totals[ngram[:-1]]
            + backoffs[ngram[:-1]] * lower[ngram[1:]]
            for ngram, count in table.items()
        }
        probabilities.append(lower)
    probabilities[0][(START,)] = 0.0  # a context, never a prediction
    return NgramModel(probabilities, backoffs)


def discounts(counts: Iterable[int]) -> tuple[float, ...]:
    """The discounts for n-grams seen once, twice and more often."""
    n = Counter(counts)
    if not (n[1] and n[2] and n[3]):
        return FALLBACK_DISCOUNTS
    y = n[1] / (n[1] + 2 * n[2])
    found = tuple(k - (k + 1) * y * n[k + 1] / n[k] for k in (1, 2, 3))
    return found if min(found) > 0 else FALLBACK_DISCOUNTS


def _adjusted_counts(sentences: Iterable[Sequence[str]], order: int) -> list[Counter[Ngram]]:
    """Plain counts at the top order. Below it, the number of different words that came before.

    Nothing comes before a sentence's start, so n-grams there keep their plain counts.
    """
    counts: list[Counter[Ngram]] = [Counter() for _ in range(order)]
    for sentence in sentences:
        words = (START, *sentence, END)
        for end in range(2, len(words) + 1):
            ngram = words[max(0, end - order) : end]
            counts[len(ngram) - 1][ngram] += 1
    for length in range(order - 1, 0, -1):
        counts[length - 1].update(ngram[1:] for ngram in counts[length])
    return counts


def _log10(value: float) -> str:
    return f"{math.log10(value) if value else _ARPA_ZERO:.7f}"
