"""Which words a model considers while it attends to each source word, seen as it translates."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wmt17_plugin.nn.beams import Beams, Scores
from wmt17_plugin.nn.ensemble import Ensemble, Member
from wmt17_plugin.nn.own_words import NO_WORD
from wmt17_plugin.nn.shortlist import Shortlist
from wmt17_plugin.nn.transfer import Indices

OWN_WORDS = 16  # for each source word, at most
_WORDS_A_STEP = 12
_LEAST_CREDIT = 1e-3
_FEWEST_TO_MERGE = 1_000_000


class Credits(NamedTuple):
    """How likely a word was, times the attention on a source entry, at one step or another."""

    entries: Indices
    words: Indices
    weights: Scores


def credits(
    members: Sequence[Member],
    sources: Indices,
    max_lengths: Indices,
    eos: int,
    banned: Sequence[int],
) -> Credits:
    """From a greedy search for the batch `sources` [B, S], without the `banned` words."""
    ensemble, beams, steps = Ensemble(members, eos), Beams.start(len(sources)), []
    penalties, nothing = dict.fromkeys(banned, math.inf), np.zeros(0, np.int64)
    while len(beams.sentences):
        scores, words = ensemble.best_words(beams.sentences, _WORDS_A_STEP, penalties, nothing)
        rows = ensemble.earlier_rows + np.arange(len(words))
        steps.append((rows, beams.sentences, words, np.exp(scores)))
        best = beams.candidates(scores, words, 1)
        goes_on = (best.words != eos) & (len(steps) < max_lengths[beams.sentences, None])
        beams = beams.extended(best, goes_on, ensemble.earlier_rows)
        if goes_on.any():
            ensemble.go_on(best.select(goes_on), beams)
    rows, sentences, words, probabilities = map(np.concatenate, zip(*steps, strict=True))
    weights = ensemble.history()[1][rows, :, None] * probabilities[:, None]
    step, place, rank = np.nonzero(weights >= _LEAST_CREDIT)
    return Credits(sources[sentences[step], place], words[step, rank], weights[step, place, rank])


class Lexicon:
    """The credits so far, summed for each source word and target word that have any."""

    def __init__(self, row_of: Indices, words: int) -> None:
        """`row_of` is each source entry's word."""
        self.row_of, self.source_words, self._words = row_of, int(row_of.max()) + 1, words
        self._pairs, self._sums = [np.zeros(0, np.int64)], [np.zeros(0)]
        self._in_real_text = np.zeros(words)

    def add(self, found: Credits, is_real: bool) -> None:
        self._pairs.append(self.row_of[found.entries] * self._words + found.words)
        self._sums.append(np.sqrt(found.weights))  # a word that is often second beats one fluke
        if is_real:
            self._in_real_text += np.bincount(found.words, found.weights, self._words)
        if sum(map(len, self._pairs[1:])) > max(len(self._pairs[0]), _FEWEST_TO_MERGE):
            self._merge()

    def shortlist(self, common_words: int, reserved: int, least_share: float = 0) -> Shortlist:
        """A source word brings only words that have `least_share` of all its credit."""
        self._merge()
        (sources, words), sums = np.divmod(self._pairs[0], self._words), self._sums[0]
        share = np.bincount(words, sums, self._words) / sums.sum()
        share += self._in_real_text / self._in_real_text.sum()
        share[:reserved] = math.inf
        common = np.sort((-share).argsort(kind="stable")[:common_words])
        is_own = ~np.isin(words, common)
        is_own &= sums >= least_share * np.bincount(sources, sums)[sources]
        sources, words = sources[is_own], words[is_own]
        order = np.lexsort((-sums[is_own], sources))
        sources, words = sources[order], words[order]
        ranks = np.arange(len(sources)) - sources.searchsorted(sources)
        table, is_kept = np.full((self.source_words, OWN_WORDS), NO_WORD), ranks < OWN_WORDS
        table[sources[is_kept], ranks[is_kept]] = words[is_kept]
        return Shortlist(common, self.row_of, table)

    def _merge(self) -> None:
        pairs, places = np.unique(np.concatenate(self._pairs), return_inverse=True)
        sums = np.bincount(places, np.concatenate(self._sums)).astype(np.float64)
        self._pairs, self._sums = [pairs], [sums]
