"""The part of a search that runs on the device: one model or several, a step at a time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmt17_plugin.nn.attention import Grid
from wmt17_plugin.nn.beams import Beams, Candidates, Scores
from wmt17_plugin.nn.decoder import Stepper
from wmt17_plugin.nn.fast.top import largest
from wmt17_plugin.nn.output import FactoredOutput, UnfactoredOutput
from wmt17_plugin.nn.transfer import Indices, uploaded

SCORES_AT_ONCE = 4_000_000  # few enough to stay in a CPU's cache, and for malloc to reuse


class Member(NamedTuple):
    """One model of an ensemble. Either all have the case factor, or none."""

    stepper: Stepper
    output: FactoredOutput | UnfactoredOutput


class Ensemble:
    """It keeps every step's rows, from which the finished hypotheses are put together."""

    def __init__(self, members: Sequence[Member], eos: int) -> None:
        self._members, self._eos = members, eos
        self._scorers = [member.output.words.scorer() for member in members]
        self._factored = [m.output for m in members if isinstance(m.output, FactoredOutput)]
        self.table = self._factored[0].table if self._factored else None
        mask = members[0].stepper.memory.mask
        self.sentences, self._device = len(mask), mask.device
        self.words = members[0].output.words.out_features
        self._inputs = [torch.full((len(mask),), eos, device=mask.device)]
        self._attention: list[Tensor] = []
        self._features: Sequence[Tensor] = ()
        self._member_scores = torch.empty(0)  # [R, K, members] of each row's best words
        self._grid: Grid | None = None

    def best_words(
        self, count: int, penalties: dict[int, float], must_end: Indices
    ) -> tuple[Scores, Indices]:
        """Take a step, and return each row's best scores and words [R, count].

        `penalties` are for reserved words, and the rows in `must_end` can only end.
        """
        steps = (member.stepper.step(self._inputs[-1], self._grid) for member in self._members)
        self._features, attention = zip(*steps, strict=True)
        self._attention.append(
            attention[0] if len(attention) == 1 else torch.stack(attention).mean(0)
        )
        rows = len(attention[0])
        size = max(8, SCORES_AT_ONCE // self.words // 8 * 8) if self._device.type == "cpu" else rows
        found = []
        for first in range(0, rows, size):
            ending = must_end[(first <= must_end) & (must_end < first + size)] - first
            found.append(self._best_in(slice(first, first + size), count, penalties, ending))
        best, words, self._member_scores = (
            found[0] if len(found) == 1 else map(torch.cat, zip(*found, strict=True))
        )
        return best.cpu().numpy(), words.cpu().numpy()

    def go_on(self, kept: Candidates, before: Beams, beams: Beams) -> None:
        """From the hypotheses `before` to the `beams` that the `kept` candidates have made."""
        rows, words = (uploaded(each, self._device) for each in (kept.rows, kept.words))
        self._inputs.append(self._cased(rows, words, kept.columns))
        for member in self._members:
            member.stepper.keep_hypotheses(rows)
        if len(beams.sentences) < len(before.sentences):
            places = uploaded(before.sentences.searchsorted(beams.sentences), self._device)
            for member in self._members:
                member.stepper.keep_sentences(places)
        self._grid = None
        if beams.counts.min() < beams.counts.max():
            grid, is_real = beams.grid()
            self._grid = Grid(
                *(uploaded(x, self._device) for x in (grid.ravel(), np.flatnonzero(is_real)))
            )

    def history(self) -> tuple[Indices, Scores]:
        """The entry that each row of each step read [N], and its attention [N, S]."""
        inputs, attention = torch.cat(self._inputs), torch.cat(self._attention).float()
        return inputs.cpu().numpy(), attention.cpu().numpy()

    def _best_in(
        self, rows: slice, count: int, penalties: dict[int, float], must_end: Indices
    ) -> tuple[Tensor, Tensor, Tensor]:
        by_member = [
            scorer(features[rows])
            for scorer, features in zip(self._scorers, self._features, strict=True)
        ]
        scores = by_member[0]
        if len(by_member) > 1:
            scores = torch.stack(by_member).logsumexp(0) - math.log(len(by_member))
        for word, penalty in penalties.items():
            scores[:, word].sub_(penalty)
        if len(must_end):
            ending = uploaded(must_end, self._device)
            for others in (scores[:, : self._eos], scores[:, self._eos + 1 :]):
                others.index_fill_(0, ending, -math.inf)
        best, words = largest(scores, count)
        if len(by_member) == 1:
            return best, words, best
        return best, words, torch.stack([each.gather(1, words) for each in by_member], 2)

    def _cased(self, rows: Tensor, words: Tensor, columns: Indices) -> Tensor:
        """The likeliest entry for each of the words that continue these rows."""
        if self.table is None:
            return words
        casings = [
            output.case_log_probs(output.case_logits(features.index_select(0, rows)), words)
            for output, features in zip(self._factored, self._features, strict=True)
        ]
        if len(casings) > 1:  # a model's casings count by its probability of the word
            weights = self._member_scores[rows, uploaded(columns, self._device), None]
            casings = [(torch.stack(casings, 2) + weights).logsumexp(2)]
        return self.table.variants[words, casings[0].argmax(1)]
