"""The paired bootstrap (Koehn, 2004): is one translation of a test set better than another?

The resamples and the p-value are those of `sacrebleu --paired-bs`, which gives no interval for the
difference itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics import BLEU

from wmt17_plugin.scoring.scorer import suitable_tokeniser

RESAMPLES, SEED = 1000, 12345
_ORDER = 4


@dataclass(frozen=True)
class Gain:
    bleu: float
    low: float  # with `high`, the 95% interval
    high: float
    p: float

    @property
    def is_clear(self) -> bool:
        return self.low > 0 or self.high < 0


class PairedBootstrap:
    def __init__(self, reference: Sequence[str], lang: str, lowercase: bool = False) -> None:
        self._reference = reference
        tokeniser = suitable_tokeniser(lang, reference)
        self._metric = BLEU(lowercase, tokenize=tokeniser, effective_order=True)
        size = len(reference)
        resamples = np.random.default_rng(SEED).choice(size, (RESAMPLES, size))
        # How often each resample has each sentence. The first row is the set itself.
        self._weights = np.array(
            [np.ones(size), *(np.bincount(row, minlength=size) for row in resamples)]
        )

    def resampled(self, translation: Sequence[str]) -> NDArray[np.float64]:
        """The translation's BLEU on the whole set, and then on each resample."""
        pairs = zip(translation, self._reference, strict=True)
        scores = (self._metric.sentence_score(line, [reference]) for line, reference in pairs)
        counts = np.array([[*s.counts, *s.totals, s.sys_len, s.ref_len] for s in scores])
        totals = (self._weights @ counts).astype(int).tolist()
        return np.array(
            [BLEU.compute_bleu(t[:_ORDER], t[_ORDER:-2], t[-2], t[-1], "exp").score for t in totals]
        )


def gain(before: NDArray[np.float64], after: NDArray[np.float64]) -> Gain:
    """The difference in BLEU, from two results of `PairedBootstrap.resampled`."""
    observed, differences = after[0] - before[0], after[1:] - before[1:]
    low, high = np.percentile(differences, (2.5, 97.5))
    by_chance = np.abs(differences) - np.abs(differences).mean()
    # sacreBLEU's strict comparison would call two identical translations significantly different.
    p = (np.sum(by_chance > abs(observed)) + 1) / (RESAMPLES + 1) if differences.any() else 1
    return Gain(float(observed), float(low), float(high), float(p))
