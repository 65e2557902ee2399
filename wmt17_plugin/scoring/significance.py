"""The paired bootstrap (Koehn, 2004): is one translation of a test set better than another?

The resamples and the p-value are those of `sacrebleu --paired-bs`, which gives no interval for the
difference itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics import BLEU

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


def resampled(statistics: Sequence[int] | Sequence[Sequence[int]]) -> NDArray[np.float64]:
    """A translation's BLEU on the whole set, and then on each resample.

    `statistics` are sacreBLEU's for each line: both lengths, the matches and the n-gram totals.
    """
    rng, counts = np.random.default_rng(SEED), np.reshape(statistics, (-1, 2 + 2 * _ORDER)) * 1.0
    size = len(counts)
    times = (np.bincount(rng.choice(size, size), minlength=size) for _ in range(RESAMPLES))
    totals = np.array([counts.sum(0), *(each @ counts for each in times)], int).tolist()
    found = (BLEU.compute_bleu(t[2:-_ORDER], t[-_ORDER:], t[0], t[1], "exp") for t in totals)
    return np.array([each.score for each in found])


def gain(before: NDArray[np.float64], after: NDArray[np.float64]) -> Gain:
    """The difference in BLEU, from two results of `resampled`."""
    observed, differences = after[0] - before[0], after[1:] - before[1:]
    low, high = np.percentile(differences, (2.5, 97.5))
    by_chance = np.abs(differences) - np.abs(differences).mean()
    # sacreBLEU's strict comparison would call two identical translations significantly different.
    p = (np.sum(by_chance > abs(observed)) + 1) / (RESAMPLES + 1) if differences.any() else 1
    return Gain(float(observed), float(low), float(high), float(p))
