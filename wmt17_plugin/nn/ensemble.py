"""The part of a search that runs on the device: one model or several, a step at a time."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmt17_plugin.nn.attention import Grid
from wmt17_plugin.nn.beams import Beams, Candidates, Scores
from wmt17_plugin.nn.decoder import Stepper
from wmt17_plugin.nn.fast.products import ROW_MULTIPLE, spare_rows
from wmt17_plugin.nn.fast.top import largest
from wmt17_plugin.nn.output import FactoredOutput, UnfactoredOutput
from wmt17_plugin.nn.shortlist import ShortSoftmax
from wmt17_plugin.nn.transfer import Indices, uploaded

SCORES_AT_ONCE = 4_000_000  # few enough to stay in a CPU's cache, and for malloc to reuse
_ROWS_AT_ONCE = 128  # so that a small vocabulary's scores stay in the nearer caches
_LEAST_LIVE_SHARE = 0.8  # of the sentences that are held. Dropping some copies all the others


class Member(NamedTuple):
    """One model of an ensemble. Either all have the case factor, or none; and so a shortlist."""

    stepper: Stepper
    output: FactoredOutput | UnfactoredOutput
    short_softmax: ShortSoftmax | None = None


def averaged(log_probs: Sequence[Tensor]) -> Tensor:
    if len(log_probs) == 1:
        return log_probs[0]
    return torch.stack(list(log_probs)).logsumexp(0) - math.log(len(log_probs))


def mean_attention(weights: Sequence[Tensor]) -> Tensor:
    return weights[0] if len(weights) == 1 else torch.stack(list(weights)).mean(0)


class Ensemble:
    """It keeps every step's rows, from which the finished hypotheses are put together."""

    def __init__(
        self, members: Sequence[Member], eos: int, own_words: Indices | None = None
    ) -> None:
        """`own_words` are each sentence's, from the members' shortlist."""
        self._members, self._eos = members, eos
        self._factored = [m.output for m in members if isinstance(m.output, FactoredOutput)]
        self.table = self._factored[0].table if self._factored else None
        mask = members[0].stepper.memory.mask
        self.sentences, self.device = len(mask), mask.device
        self._word_at: Indices | None = None  # [B, F + C] each column of a shortlist's scores
        if own_words is None:
            self._scorers = [member.output.words.scorer() for member in members]
            self._short, self._columns = [], members[0].output.words.out_features
        else:
            softmaxes = [m.short_softmax for m in members if m.short_softmax]
            self._short = [each.scorer(own_words) for each in softmaxes]
            common = np.tile(softmaxes[0].common, (len(own_words), 1))
            self._word_at = np.concatenate([common, own_words], 1)
            self._columns = self._word_at.shape[1]
        self.earlier_rows = 0  # of all steps before the last
        self._held = np.arange(self.sentences)  # by the steppers, of which some may have ended
        self._inputs = [torch.full((self.sentences,), eos, device=mask.device)]
        self._attention: list[Tensor] = []
        self._features: Sequence[Tensor] = ()
        self._member_scores = torch.empty(0)  # [R, K, members] of each row's best words
        self._grid: Grid | None = None

    def best_words(
        self, sentences: Indices, count: int, penalties: dict[int, float], must_end: Indices
    ) -> tuple[Scores, Indices]:
        """Take a step, and return each row's best scores and words [R, count].

        `sentences` are the rows'. `penalties` are for reserved words, and the rows in `must_end`
        can only end.
        """
        steps = (member.stepper.step(self._inputs[-1], self._grid) for member in self._members)
        self._features, weights = zip(*steps, strict=True)
        self._attention.append(mean_attention(weights))
        found, count = [], min(count, self._columns)
        for first, by_member in self._blocks_of_scores(sentences):
            ending = must_end[(first <= must_end) & (must_end < first + len(by_member[0]))]
            found.append(self._best_in(by_member, count, penalties, ending - first))
        best, columns, self._member_scores = (
            found[0] if len(found) == 1 else map(torch.cat, zip(*found, strict=True))
        )
        scores, words = (each.cpu().numpy()[: len(sentences)] for each in (best, columns))
        return scores, words if self._word_at is None else self._word_at[sentences[:, None], words]

    def go_on(self, kept: Candidates, beams: Beams) -> None:
        """With the `beams` that the `kept` candidates have made."""
        self.earlier_rows += len(self._inputs[-1])
        if len(beams.sentences) < _LEAST_LIVE_SHARE * len(self._held):
            self._hold(beams.sentences)
        chosen = np.stack([kept.rows, kept.words, kept.columns])
        self._grid = None
        if len(kept.rows) < len(self._held) * beams.counts.max():
            spare = spare_rows(len(kept.rows))
            chosen = np.concatenate([chosen, chosen[:, :1].repeat(spare, 1)], 1)
            self._grid = self._grid_of(beams, spare)
        rows, words, columns = uploaded(chosen, self.device)
        scores = self._member_scores[rows, columns] if len(self._members) > 1 else None
        self._inputs.append(self._cased(rows, words, scores))
        for member in self._members:
            member.stepper.keep_hypotheses(rows)

    def history(self) -> tuple[Indices, Scores]:
        """The entry that each row of each step read [N], and its attention [N, S]."""
        inputs, attention = torch.cat(self._inputs), torch.cat(self._attention).float()
        return inputs.cpu().numpy(), attention.cpu().numpy()

    def _hold(self, sentences: Indices) -> None:
        places = uploaded(self._held.searchsorted(sentences), self.device)
        for member in self._members:
            member.stepper.keep_sentences(places)
        self._held = sentences

    def _grid_of(self, beams: Beams, spare: int) -> Grid:
        live, is_real = beams.grid()
        held, width = self._held.searchsorted(beams.sentences), live.shape[1]
        rows = np.zeros((len(self._held), width), np.int64)
        rows[held] = live
        places = (width * held[:, None] + np.arange(width))[is_real]
        places = np.concatenate([places, places[:1].repeat(spare)])
        return Grid(uploaded(rows.ravel(), self.device), uploaded(places, self.device))

    def _blocks_of_scores(self, sentences: Indices) -> Iterator[tuple[int, list[Tensor]]]:
        """Each block's first row, and each member's log probabilities."""
        size = rows = len(self._features[0])
        if self.device.type == "cpu":
            size = min(_ROWS_AT_ONCE, SCORES_AT_ONCE // self._columns)
            size = ROW_MULTIPLE * max(1, size // ROW_MULTIPLE)
        of_rows = uploaded(np.resize(sentences, rows), self.device)
        for first in range(0, rows, size):
            block = slice(first, first + size)
            yield first, self._scores_of([each[block] for each in self._features], of_rows[block])

    def _scores_of(self, features: Sequence[Tensor], sentences: Tensor) -> list[Tensor]:
        if self._short:
            return [f(each, sentences) for f, each in zip(self._short, features, strict=True)]
        return [f(each) for f, each in zip(self._scorers, features, strict=True)]

    def _best_in(
        self, by_member: list[Tensor], count: int, penalties: dict[int, float], must_end: Indices
    ) -> tuple[Tensor, Tensor, Tensor]:
        scores = averaged(by_member)
        for word, penalty in penalties.items():
            scores[:, word].sub_(penalty)
        if len(must_end):
            ending = uploaded(must_end, self.device)
            for others in (scores[:, : self._eos], scores[:, self._eos + 1 :]):
                others.index_fill_(0, ending, -math.inf)
        best, columns = largest(scores, count)
        if len(by_member) == 1:
            return best, columns, best
        return best, columns, torch.stack([each.gather(1, columns) for each in by_member], 2)

    def _cased(self, rows: Tensor, words: Tensor, member_scores: Tensor | None) -> Tensor:
        """The likeliest entry for each of the words that continue these rows.

        `member_scores` [R, members] are the words' log probabilities, where there are several.
        """
        if self.table is None:
            return words
        casings = [
            output.case_log_probs(output.case_logits(features).index_select(0, rows), words)
            for output, features in zip(self._factored, self._features, strict=True)
        ]
        if member_scores is not None:  # a model's casings count by its probability of the word
            casings = [(torch.stack(casings, 2) + member_scores[:, None]).logsumexp(2)]
        return self.table.variants[words, casings[0].argmax(1)]
