"""A search's hypotheses, as rows of arrays, and what the search asks of the models.

The hypotheses are kept in numpy, so a backend has only to score words. At each step the search asks
an `Ensemble` for the best few words of every hypothesis, and tells it which `Candidates` go on.
"""

from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]
Scores = NDArray[np.float32]


class Candidates(NamedTuple):
    """Each sentence's best continuations, best first. Each is [B, C], or [R] once some are kept."""

    rows: Indices  # of the hypotheses that they continue
    columns: Indices  # among their row's best words
    words: Indices
    totals: Scores

    def select(self, which: NDArray[np.bool_]) -> "Candidates":
        rows, columns, words, totals = self
        return Candidates(rows[which], columns[which], words[which], totals[which])


class Beams(NamedTuple):
    """A row for each hypothesis. Those of one sentence are next to each other."""

    sentences: Indices  # [B] the places in the batch of those that still have any
    counts: Indices  # [B] how many each has
    words: Indices  # [R, T]
    totals: Scores  # [R, 1 + T] running log probabilities, starting with zero
    trail: Indices  # [R, T] the row that each word continued, counted through all steps
    grid: Indices  # [B, K] each sentence's rows, filled up with its first
    is_real: NDArray[np.bool_]  # [B, K] false on that filling

    @classmethod
    def start(cls, count: int) -> "Beams":
        nothing, zeros = np.zeros((count, 0), np.int64), np.zeros((count, 1), np.float32)
        rows, ones = np.arange(count), np.ones(count, np.int64)
        return cls(rows, ones, nothing, zeros, nothing, rows[:, None], ones[:, None] > 0)

    def sentence_of_each_row(self) -> Indices:
        return self.sentences.repeat(self.counts)

    def candidates(self, scores: Scores, words: Indices, count: int) -> Candidates:
        """The best `count` of each sentence, from each row's best `scores` and `words`."""
        totals = (scores + self.totals[:, -1:])[self.grid]
        if self.grid.size > len(scores):
            totals[~self.is_real] = -np.inf
        totals = totals.reshape(len(totals), -1)
        order = (-totals).argsort(1, kind="stable")[:, :count]
        slots, columns = np.divmod(order, scores.shape[1])
        sentences = np.arange(len(totals))[:, None]
        rows = self.grid[sentences, slots]
        return Candidates(rows, columns, words[rows, columns], totals[sentences, order])

    def extended(self, kept: Candidates, counts: Indices, first_row: int) -> "Beams":
        """The beams of `kept`, `counts` for each sentence. Earlier steps had `first_row` rows."""
        (rows, _, words, totals), alive = kept, counts.nonzero()[0]
        counts = counts[alive]
        slots = np.arange(max(counts.tolist(), default=0))
        is_real = slots < counts[:, None]
        return Beams(
            self.sentences[alive],
            counts,
            np.concatenate([self.words.take(rows, 0), words[:, None]], 1),
            np.concatenate([self.totals.take(rows, 0), totals[:, None]], 1),
            np.concatenate([self.trail.take(rows, 0), first_row + rows[:, None]], 1),
            (counts.cumsum() - counts)[:, None] + slots * is_real,
            is_real,
        )


class Restrictions(NamedTuple):
    """What the rows of one step may not write."""

    penalties: dict[int, float]  # for reserved words
    must_end: Indices  # rows
    forbidden: tuple[Indices, Indices]  # rows, and a word for each


class Ensemble(Protocol):
    """One model or several, which have read a batch. All have the case factor, or none has."""

    entry_of: Indices | None  # with the case factor, a dictionary entry for each word

    def best_words(
        self, sentences: Indices, count: int, rules: Restrictions
    ) -> tuple[Scores, Indices]:
        """Take a step. Return each row's scores and words, for eos and its `count` best others.

        `sentences` are the rows'. There may be more words, in any order.
        """

    def go_on(self, kept: Candidates, beams: Beams) -> None:
        """Prepare the next step, for the `beams` that the `kept` candidates have made."""

    def history(self) -> tuple[Indices, Scores]:
        """The entry that each row of each step read [N], and its attention [N, S]."""


class Backend(Protocol):
    """Models with the same dictionaries, on ONNX Runtime or in torch. Their weights stay fixed."""

    words: int  # in their softmax

    def reading(
        self, sources: Indices, beam: int, uses_shortlist: bool
    ) -> AbstractContextManager[Ensemble]:
        """For one search of the padded `sources` [B, S]."""
