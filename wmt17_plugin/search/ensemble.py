"""The part of a search that runs the models: one or several, a step at a time.

The search keeps its hypotheses in numpy, as `Beams`, so that a device has only to score words. At
each step it asks an `Ensemble` for the best few words of every hypothesis, and tells it which
`Candidates` go on. `GraphedEnsemble` does the same on a GPU, with one CUDA graph for a whole step.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wmt17_plugin.fast.decoder import FastDecoder, FastStepper
from wmt17_plugin.fast.graphs import Graph, has_graphs, turn_on
from wmt17_plugin.fast.precision import ROW_MULTIPLE, spare_rows
from wmt17_plugin.model.attention import Grid
from wmt17_plugin.model.network import Network
from wmt17_plugin.model.output import FactoredOutput
from wmt17_plugin.model.packing import Indices, uploaded
from wmt17_plugin.search.shortlist import ShortSoftmax

# The ids of fairseq's reserved entries, which are also their ids as words.
PAD, EOS, UNK = 1, 2, 3
_RESERVED = 4  # only these words may get penalties

WORTHWHILE_FROM = 5000  # scores
_MOST_PASSES = 20  # then `topk` is as fast
_SCORES_IN_THE_CACHE = 500_000
_GROUP = 64  # columns

SCORES_AT_ONCE = 4_000_000  # few enough to stay in a CPU's cache, and for malloc to reuse
_ROWS_AT_ONCE = 128  # so that a small vocabulary's scores stay in the nearer caches
_LEAST_LIVE_FRACTION = 0.8  # of the sentences held, since dropping some copies all the others

_SPARE_WORDS = 2  # of a row, so that few loops in it call for a new graph
_FEWEST_DROPPED_PLACES = 256  # fewer cost less than the new graph

Scores = NDArray[np.float32]


def largest(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """As `scores.topk(count, sorted=False)` on [R, W], but a column with -inf may come twice.

    On a CPU, `topk` looks at the scores one by one, and `argmax` at sixteen at once. On a GPU,
    `topk` reads them five times, and `amax` once. So both are faster in more than one pass.
    """
    if not scores.is_cpu and scores.size(1) > 4 * count * _GROUP:
        return _in_the_best_groups(scores, count)
    if not scores.is_cpu or count > _MOST_PASSES or scores.numel() < WORTHWHILE_FROM:
        return scores.topk(count, sorted=False)
    size, values = 1 + _SCORES_IN_THE_CACHE // scores.size(1), scores.numpy()
    best, columns = (np.empty((len(values), count), each) for each in (values.dtype, np.int64))
    for first in range(0, len(values), size):
        part = slice(first, first + size)
        block, rows = values[part], np.arange(len(best[part]))
        for rank in range(count):
            columns[part, rank] = found = block.argmax(1)
            best[part, rank] = block[rows, found]
            block[rows, found] = -np.inf
        for rank in reversed(range(count)):  # a column that came twice had its score at first
            block[rows, columns[part, rank]] = best[part, rank]
    return torch.from_numpy(best), torch.from_numpy(columns)


def _in_the_best_groups(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The best lie in the `count` groups of columns with the largest maxima, or in the rest."""
    (rows, width), groups = scores.shape, scores.size(1) // _GROUP
    maxima = scores[:, : _GROUP * groups].unflatten(1, (_GROUP, groups)).amax(1)
    firsts = maxima.topk(count, sorted=False).indices
    members = torch.arange(0, _GROUP * groups, groups, device=scores.device)
    rest = torch.arange(_GROUP * groups, width, device=scores.device).expand(rows, -1)
    columns = torch.cat([(firsts[:, :, None] + members).flatten(1), rest], 1)
    best, places = scores.gather(1, columns).topk(count, sorted=False)
    return best, columns.gather(1, places)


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


def averaged(log_probs: Sequence[Tensor]) -> Tensor:
    if len(log_probs) == 1:
        return log_probs[0]
    return torch.stack(list(log_probs)).logsumexp(0) - math.log(len(log_probs))


def mean_attention(weights: Sequence[Tensor]) -> Tensor:
    return weights[0] if len(weights) == 1 else torch.stack(list(weights)).mean(0)


class Ensemble:
    """Models that have read a batch. Either all of them have the case factor, or none.

    It keeps every step's inputs and attention, to put the finished hypotheses together.
    """

    def __init__(
        self, networks: Sequence[Network], sources: Tensor, short: Sequence[ShortSoftmax] = ()
    ) -> None:
        """`sources` are padded [B, S]. With each model's `short`, only a shortlist is scored."""
        self.sentences, self.device = len(sources), sources.device
        self._factored = [x.output for x in networks if isinstance(x.output, FactoredOutput)]
        self.table = self._factored[0].table if self._factored else None
        self._word_at: Indices | None = None  # [B, F + C] the word in each column of a shortlist
        if short:
            words = short[0].shortlist.sentence_words(sources.cpu().numpy())
            self._short = [each.scorer(words) for each in short]
            common = np.tile(short[0].shortlist.common, (len(words), 1))
            self._word_at = np.concatenate([common, words], 1)
            self._columns = self._word_at.shape[1]
        else:
            self._scorers = [each.output.words.scorer() for each in networks]
            self._short, self._columns = [], networks[0].output.words.out_features
        self._steppers = [x.decoder.stepper(x.encoder(sources, sources == PAD)) for x in networks]
        self.earlier_rows = 0  # of all steps before the last
        self._held = np.arange(self.sentences)  # by the steppers, of which some may have ended
        self._inputs = [torch.full((self.sentences,), EOS, device=self.device)]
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
        steps = (stepper.step(self._inputs[-1], self._grid) for stepper in self._steppers)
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
        """Prepare the next step, for the `beams` that the `kept` candidates have made."""
        self.earlier_rows += len(self._inputs[-1])
        if len(beams.sentences) < _LEAST_LIVE_FRACTION * len(self._held):
            self._hold(beams.sentences)
        chosen = np.stack([kept.rows, kept.words, kept.columns])
        self._grid = None
        if len(kept.rows) < len(self._held) * beams.counts.max():
            spare = spare_rows(len(kept.rows))
            chosen = np.concatenate([chosen, chosen[:, :1].repeat(spare, 1)], 1)
            self._grid = self._grid_of(beams, spare)
        rows, words, columns = uploaded(chosen, self.device)
        scores = self._member_scores[rows, columns] if len(self._steppers) > 1 else None
        self._inputs.append(self._cased(rows, words, scores))
        for stepper in self._steppers:
            stepper.keep_hypotheses(rows)

    def history(self) -> tuple[Indices, Scores]:
        """The entry that each row of each step read [N], and its attention [N, S]."""
        inputs, attention = torch.cat(self._inputs), torch.cat(self._attention).float()
        return inputs.cpu().numpy(), attention.cpu().numpy()

    def _hold(self, sentences: Indices) -> None:
        places = uploaded(self._held.searchsorted(sentences), self.device)
        for stepper in self._steppers:
            stepper.keep_sentences(places)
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
            for others in (scores[:, :EOS], scores[:, EOS + 1 :]):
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


class GraphedEnsemble(Ensemble):
    """For a GPU, where a step is one upload, one graph's replay and one download.

    A graph's shapes are fixed, so each sentence has a whole beam of places, however few are in use.
    """

    def __init__(self, *args: Any, beam: int) -> None:
        super().__init__(*args)
        self._beam, self._count = beam, 0
        self._words = None if self._word_at is None else uploaded(self._word_at, self.device)
        self._graph: Graph | None = None
        self._buffer: Tensor | None = None  # [2, P] each place's parent, and the entry it reads
        self._sentences = torch.empty(0)  # [P] each place's
        self._places = beam * self._held  # of the rows
        self._parents, self._entries = self._held, np.full(self.sentences, EOS)
        self._best_entries = np.empty((0, 0), np.int64)
        self._history: list[tuple[Indices, Scores]] = []

    def best_words(
        self, sentences: Indices, count: int, penalties: dict[int, float], must_end: Indices
    ) -> tuple[Scores, Indices]:
        """The reserved words come first, whatever their scores, and then `count` or more others."""
        if count > self._count:
            self._count, self._graph = count + _SPARE_WORDS, None
        width = min(_RESERVED + self._count, self._columns)
        found = self._stepped().cpu().numpy()[self._places]
        scores, ids = found[:, :width], found[:, width : 3 * width].astype(np.int64)
        self._best_entries = ids[:, width:]
        self._history.append((self._entries, found[:, 3 * width :]))
        for word, penalty in penalties.items():
            scores[:, word] -= penalty
        scores[must_end, :EOS] = scores[must_end, EOS + 1 :] = -math.inf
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
        if self._graph is None:
            steps = [cast(FastStepper, stepper).step_in_place for stepper in self._steppers]
            size = buffer.size(1) * self._columns * len(steps)
            self._graph = Graph(
                lambda: self._scored([f(*buffer) for f in steps]), self.device, size
            )
        return self._graph.replay()

    def _scored(self, steps: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
        """Side by side: each place's best scores, their words, their entries, and its attention."""
        self._features, weights = zip(*steps, strict=True)
        by_member = self._scores_of(self._features, self._sentences)
        scores = averaged(by_member)
        others = largest(scores[:, _RESERVED:], min(self._count, self._columns - _RESERVED))[1]
        firsts = torch.arange(_RESERVED, device=self.device).expand(len(scores), -1)
        words = columns = torch.cat([firsts, others + _RESERVED], 1)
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


@contextmanager
def reading(
    networks: Sequence[Network], sources: Tensor, short: Sequence[ShortSoftmax], beam: int
) -> Iterator[Ensemble]:
    """The fastest kind of ensemble for these models and their device, for one search.

    A user's edit to the plain modules might wait for the device, which no graph can.
    """
    is_tuned = all(isinstance(x.decoder, FastDecoder) and x.decoder.steps_fast() for x in networks)
    if is_tuned and has_graphs(sources.device):
        ensemble = GraphedEnsemble(networks, sources, short, beam=beam)
        with turn_on(sources.device):
            yield ensemble
    else:
        yield Ensemble(networks, sources, short)
