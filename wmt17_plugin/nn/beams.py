"""The search's live hypotheses. They are kept in numpy, so that a device only scores words."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wmt17_plugin.nn.transfer import Indices

Scores = NDArray[np.float32]


class Candidates(NamedTuple):
    """Each sentence's best continuations, best first. Each is [B, C], or [R] once some are kept."""

    rows: Indices  # of the hypotheses that they continue
    columns: Indices  # among their row's best words
    words: Indices
    totals: Scores

    def select(self, which: NDArray[np.bool_]) -> "Candidates":
        return Candidates(
            self.rows[which], self.columns[which], self.words[which], self.totals[which]
        )


class Beams(NamedTuple):
    """A row for each hypothesis. Those of one sentence are next to each other."""

    sentences: Indices  # [B] the places in the batch of those that still have any
    counts: Indices  # [B] how many each has
    words: Indices  # [R, T]
    totals: Scores  # [R, 1 + T] running log probabilities, starting with zero
    trail: Indices  # [R, T] the row that each word continued, counted through all steps

    @classmethod
    def start(cls, count: int) -> "Beams":
        nothing, zeros = np.zeros((count, 0), np.int64), np.zeros((count, 1), np.float32)
        return cls(np.arange(count), np.ones(count, np.int64), nothing, zeros, nothing)

    def sentence_of_each_row(self) -> Indices:
        return self.sentences.repeat(self.counts)

    def grid(self) -> tuple[Indices, NDArray[np.bool_]]:
        """Each sentence's rows [B, K], filled up with its first, and which of them are real."""
        slots = np.arange(self.counts.max())
        is_real = slots < self.counts[:, None]
        return (self.counts.cumsum() - self.counts)[:, None] + slots * is_real, is_real

    def candidates(self, scores: Scores, words: Indices, count: int) -> Candidates:
        """The best `count` of each sentence, from each row's best `scores` and `words`."""
        rows, is_real = self.grid()
        totals = (scores + self.totals[:, -1:])[rows]
        totals[~is_real] = -np.inf
        totals = totals.reshape(len(rows), -1)
        order = (-totals).argsort(1, kind="stable")[:, :count]
        slots, columns = np.divmod(order, scores.shape[1])
        sentences = np.arange(len(rows))[:, None]
        rows = rows[sentences, slots]
        return Candidates(rows, columns, words[rows, columns], totals[sentences, order])

    def extended(self, candidates: Candidates, which: NDArray[np.bool_], first_row: int) -> "Beams":
        """By the candidates in `which`. `first_row` is how many rows the earlier steps had."""
        rows, _, words, totals = candidates.select(which)
        counts = which.sum(1)
        return Beams(
            self.sentences[counts > 0],
            counts[counts > 0],
            np.concatenate([self.words[rows], words[:, None]], 1),
            np.concatenate([self.totals[rows], totals[:, None]], 1),
            np.concatenate([self.trail[rows], first_row + rows[:, None]], 1),
        )
