"""`Ensemble` for a GPU, where a step is one upload, one graph's replay and one download.

A graph's shapes are fixed, so each sentence has a whole beam of places, however few are in use.
"""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor

from wmt17_plugin.nn.beams import Beams, Candidates, Scores
from wmt17_plugin.nn.ensemble import Ensemble, Member, averaged, mean_attention
from wmt17_plugin.nn.fast.graphs import Graph, has_graphs
from wmt17_plugin.nn.fast.stepper import FastStepper
from wmt17_plugin.nn.fast.top import largest
from wmt17_plugin.nn.transfer import Indices, uploaded

_SPARE_WORDS = 2  # of a row, so that few loops in it call for a new graph
_FEWEST_DROPPED_PLACES = 256  # fewer cost less than the new graph


def can_be_graphed(members: Sequence[Member]) -> bool:
    """A user's edit to the plain modules might wait for the device, which no graph can."""
    is_tuned = all(isinstance(member.stepper, FastStepper) for member in members)
    return is_tuned and has_graphs(members[0].stepper.memory.mask.device)


class GraphedEnsemble(Ensemble):
    def __init__(
        self,
        members: Sequence[Member],
        eos: int,
        own_words: Indices | None,
        beam: int,
        reserved: int,
    ) -> None:
        """Only the first `reserved` words may get penalties."""
        super().__init__(members, eos, own_words)
        self._steppers = [cast(FastStepper, member.stepper) for member in members]
        self._beam, self._reserved, self._count = beam, reserved, 0
        self._words = None if self._word_at is None else uploaded(self._word_at, self.device)
        self._graph: Graph | None = None
        self._buffer: Tensor | None = None  # [2, P] each place's parent, and the entry it reads
        self._sentences = torch.empty(0)  # [P] each place's
        self._places = beam * self._held  # of the rows
        self._parents, self._entries = self._held, np.full(self.sentences, eos)
        self._best_entries = np.empty((0, 0), np.int64)
        self._history: list[tuple[Indices, Scores]] = []

    def best_words(
        self, sentences: Indices, count: int, penalties: dict[int, float], must_end: Indices
    ) -> tuple[Scores, Indices]:
        """The reserved words come first, whatever their scores, and then `count` or more others."""
        if count > self._count:
            self._count, self._graph = count + _SPARE_WORDS, None
        width = min(self._reserved + self._count, self._columns)
        found = self._stepped().cpu().numpy()[self._places]
        scores, ids = found[:, :width], found[:, width : 3 * width].astype(np.int64)
        self._best_entries = ids[:, width:]
        self._history.append((self._entries, found[:, 3 * width :]))
        for word, penalty in penalties.items():
            scores[:, word] -= penalty
        scores[must_end, : self._eos] = scores[must_end, self._eos + 1 :] = -math.inf
        return scores, ids[:, :width]

    def go_on(self, kept: Candidates, beams: Beams) -> None:
        self.earlier_rows += len(self._places)
        self._parents = self._places[kept.rows]
        self._entries = self._best_entries[kept.rows, kept.columns]
        ended = len(self._held) - len(beams.sentences)
        if ended >= len(beams.sentences) and ended * self._beam >= _FEWEST_DROPPED_PLACES:
            self._graph = self._buffer = None
            self._hold(beams.sentences)
        firsts = self._beam * self._held.searchsorted(beams.sentences)
        shifts = firsts - (beams.counts.cumsum() - beams.counts)
        self._places = np.arange(len(kept.rows)) + shifts.repeat(beams.counts)

    def history(self) -> tuple[Indices, Scores]:
        entries, attention = zip(*self._history, strict=True)
        return np.concatenate(entries), np.concatenate(attention)

    def _stepped(self) -> Tensor:
        chosen = np.zeros((2, len(self._held) * self._beam), np.int64)
        chosen[:, self._places] = self._parents, self._entries
        if self._buffer is None:  # the states change their shape
            self._buffer = uploaded(chosen, self.device)
            self._sentences = uploaded(self._held.repeat(self._beam), self.device)
            parents, entries = self._buffer
            for stepper in self._steppers:
                stepper.keep_hypotheses(parents)
            return self._scored([stepper.step(entries) for stepper in self._steppers])
        buffer = self._buffer.copy_(torch.from_numpy(chosen), non_blocking=True)
        self._graph = self._graph or Graph(
            lambda: self._scored([stepper.step_in_place(*buffer) for stepper in self._steppers]),
            self.device,
            buffer.size(1) * self._columns * len(self._steppers),
        )
        return self._graph.replay()

    def _scored(self, steps: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
        """Side by side: each place's best scores, their words, their entries, and its attention."""
        self._features, weights = zip(*steps, strict=True)
        by_member = self._scores_of(self._features, self._sentences)
        scores, reserved = averaged(by_member), self._reserved
        others = largest(scores[:, reserved:], min(self._count, self._columns - reserved))[1]
        firsts = torch.arange(reserved, device=self.device).expand(len(scores), -1)
        words = columns = torch.cat([firsts, others + reserved], 1)
        if self._words is not None:
            words = self._words[self._sentences[:, None], columns]
        member_scores = None
        if len(by_member) > 1:
            member_scores = torch.stack([x.gather(1, columns).flatten() for x in by_member], 1)
        rows = torch.arange(len(scores), device=self.device)[:, None].expand_as(words).flatten()
        entries = self._cased(rows, words.flatten(), member_scores).view_as(words)
        attention = mean_attention(weights)
        # A float holds an id exactly, and so one wait brings everything.
        return torch.cat([scores.gather(1, columns), words.float(), entries.float(), attention], 1)
