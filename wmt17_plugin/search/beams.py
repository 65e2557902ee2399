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
        """The beams that the candidates in `which` make. Earlier steps had `first_row` rows."""
        rows, _, words, totals = candidates.select(which)
        counts = which.sum(1)
        return Beams(
            self.sentences[counts > 0],
            counts[counts > 0],
            np.concatenate([self.words[rows], words[:, None]], 1),
            np.concatenate([self.totals[rows], totals[:, None]], 1),
            np.concatenate([self.trail[rows], first_row + rows[:, None]], 1),
        )


class Ensemble(Protocol):
    """One model or several, which have read a batch. All have the case factor, or none has."""

    entry_of: Indices | None  # with the case factor, a dictionary entry for each word

    def best_words(
        self, sentences: Indices, count: int, penalties: dict[int, float], must_end: Indices
    ) -> tuple[Scores, Indices]:
        """Take a step, and return at least `count` of each row's best scores, and their words.

        `sentences` are the rows'. `penalties` are for reserved words, and the rows in `must_end`
        can only end.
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
