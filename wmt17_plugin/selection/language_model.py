"""N-gram language models, estimated here and queried with kenlm.

kenlm's Python package cannot estimate a model, so we do: interpolated modified Kneser-Ney (Chen
and Goodman, 1998), with the conventions of `lmplz`. It reaches kenlm as an ARPA file.
"""

import math
import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from wmt17_plugin.errors import UserError

MIN_ORDER, MAX_ORDER = 2, 6  # what kenlm's default build reads
START, END, UNKNOWN = "<s>", "</s>", "<unk>"
FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)
_ARPA_ZERO = -99.0
# Words reach us lowercased, so none can collide with these capitals.
_ESCAPES = {word: f"LITERAL{word}" for word in (START, END, UNKNOWN)}
_BITS_PER_LOG10 = math.log2(10)

Ngram = tuple[str, ...]
LanguageModel = Callable[[bytes], float]  # the log10 probability of a sentence and its end


class NgramModel(NamedTuple):
    probabilities: list[dict[Ngram, float]]  # interpolated already; unigrams first
    backoffs: dict[Ngram, float]  # the weight that a context leaves to the order below

    def write_arpa(self, stream: IO[str]) -> None:
        stream.write("\\data\\\n")
        for order, table in enumerate(self.probabilities, 1):
            stream.write(f"ngram {order}={len(table)}\n")
        for order, table in enumerate(self.probabilities, 1):
            stream.write(f"\n\\{order}-grams:\n")
            for ngram, probability in table.items():
                backoff = f"\t{_log10(self.backoffs[ngram])}" if ngram in self.backoffs else ""
                stream.write(f"{_log10(probability)}\t{' '.join(ngram)}{backoff}\n")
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


def load(path: Path) -> LanguageModel:
    """An ARPA or binary model."""
    try:
        import kenlm  # here, so that the plugin's other parts load without it
    except ImportError:
        raise UserError("Selection needs kenlm. Run: pip install kenlm") from None
    config = kenlm.Config()
    config.show_progress, config.arpa_complain = False, kenlm.ARPALoadComplain.NONE
    try:
        return kenlm.Model(os.fsencode(path), config).score  # type: ignore[no-any-return]
    except (OSError, UnicodeError):
        raise UserError(
            f"kenlm cannot read {path}. Give an ARPA or kenlm binary model of order "
            f"{MIN_ORDER} to {MAX_ORDER}."
        ) from None


def train(
    sentences: Iterable[Sequence[str]], order: int, vocabulary: Collection[str] | None
) -> LanguageModel:
    """Words outside `vocabulary` become a placeholder, whose n-grams are learnt like any.

    It is spelt <unk>, so that kenlm itself maps words to it, at no cost.
    """
    listed = _spell(sorted(vocabulary or ()), None)
    model = estimate((_spell(words, vocabulary) for words in sentences), order, listed)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".arpa") as arpa:
        model.write_arpa(arpa)
        arpa.flush()
        return load(Path(arpa.name))


def cross_entropy_difference(inside: LanguageModel, outside: LanguageModel, text: str) -> float:
    """H_in − H_out in bits a word, counting the sentence's end. Single spaces part the words."""
    escaped = (" ".join(_spell(text.split(), None)) if "<" in text else text).encode()
    h_in, h_out = -inside(escaped), -outside(escaped)  # of the whole line, in log10
    return (h_in - h_out) * (_BITS_PER_LOG10 / (text.count(" ") + 2))


def _spell(words: Sequence[str], vocabulary: Collection[str] | None) -> list[str]:
    return [_ESCAPES.get(x, x) if vocabulary is None or x in vocabulary else UNKNOWN for x in words]
