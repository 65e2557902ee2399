"""The search's backend in torch: for a GPU, and for what ONNX Runtime is not given on a CPU.

That is bf16, the plain implementation, and a model whose weights are still being trained.

On a GPU a step is one upload, one CUDA graph's replay and one download. A graph's shapes are fixed,
so each sentence has a whole beam of places, however few of them are in use.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from wmt17_plugin.fast.decoder import FastDecoder, FastStepper
from wmt17_plugin.fast.graphs import Graph, has_graphs, turn_on
from wmt17_plugin.model.network import Network
from wmt17_plugin.model.output import FactoredOutput, ProjectedSoftmax, Softmax
from wmt17_plugin.model.packing import uploaded
from wmt17_plugin.search.beams import Beams, Candidates, Indices, Restrictions, Scores
from wmt17_plugin.search.shortlist import NO_WORD, Shortlist
from wmt17_plugin.text.encoder import EOS, PAD, RESERVED

_RESERVED = len(RESERVED)  # only these words may get penalties
_GROUP = 64  # columns
_SPARE_WORDS = 3  # of a row, so that few loops in it call for a new graph
_FEWEST_DROPPED_PLACES = 256  # fewer cost less than the new graph


def largest(scores: Tensor, count: int) -> Tensor:
    """The columns of each row's `count` best `scores` [R, W], in any order.

    `topk` reads the scores five times on a GPU, and `amax` once. The best lie in the `count` groups
    of columns with the largest maxima, or in the columns that fill no group.
    """
    if scores.size(1) <= 4 * count * _GROUP:
        return scores.topk(count, sorted=False).indices
    (rows, width), groups = scores.shape, scores.size(1) // _GROUP
    maxima = scores[:, : _GROUP * groups].unflatten(1, (_GROUP, groups)).amax(1)
    firsts = maxima.topk(count, sorted=False).indices
    members = torch.arange(0, _GROUP * groups, groups, device=scores.device)
    rest = torch.arange(_GROUP * groups, width, device=scores.device).expand(rows, -1)
    columns = torch.cat([(firsts[:, :, None] + members).flatten(1), rest], 1)
    return columns.gather(1, scores.gather(1, columns).topk(count, sorted=False).indices)


class ShortSoftmax:
    """One model's softmax over a shortlist. It is valid while the weights stay as they are."""

    def __init__(self, softmax: Softmax, shortlist: Shortlist) -> None:
        self._projection: nn.Module = nn.Identity()
        if isinstance(softmax, ProjectedSoftmax):
            self._projection, softmax = softmax.projection, softmax.softmax
        self._softmax, self._device = softmax, softmax.weight.device
        self._common_logits = softmax.logits_of(uploaded(shortlist.common, self._device))

    def scorer(self, sentence_words: Indices) -> Callable[[Tensor, Tensor], Tensor]:
        """For one batch: [R, H] and each row's sentence [R] -> log probabilities [R, F + C].

        The columns are the common words, and then a sentence's own. Those come from one product
        with the words of the whole batch.
        """
        words, places = np.unique(sentence_words, return_inverse=True)
        batch_logits = self._softmax.logits_of(uploaded(words, self._device))
        columns = uploaded(places.reshape(sentence_words.shape), self._device)

        def log_probs(features: Tensor, sentences: Tensor) -> Tensor:
            features = self._projection(features)
            of_all = batch_logits(features)
            if words[0] == NO_WORD:
                of_all[:, 0].fill_(-math.inf)
            own = of_all.gather(1, columns.index_select(0, sentences))
            return torch.cat([self._common_logits(features), own], 1).float().log_softmax(1)

        return log_probs


class TorchBackend:
    @torch.no_grad()
    def __init__(self, networks: Sequence[Network], shortlist: Shortlist | None = None) -> None:
        """The plain modules get no shortlist, since it would hide an edit to their softmax."""
        is_tuned = all(each.decoder.options.implementation == "tuned" for each in networks)
        self.networks, self.words = networks, networks[0].output.words.out_features
        self.shortlist = shortlist = shortlist if is_tuned else None
        self.short = [ShortSoftmax(x.output.words, shortlist) for x in networks if shortlist]

    @contextmanager
    def reading(self, sources: Indices, beam: int, uses_shortlist: bool) -> Iterator["_Ensemble"]:
        """A user's edit to the plain modules might wait for the device, which no graph can."""
        device = next(self.networks[0].decoder.parameters()).device
        with torch.no_grad():
            decoders = (each.decoder for each in self.networks)
            is_tuned = all(isinstance(x, FastDecoder) and x.steps_fast() for x in decoders)
            is_graphed = is_tuned and has_graphs(device)
            ensemble = _Ensemble(self, sources, device, beam, uses_shortlist, is_graphed)
            with turn_on(device) if is_graphed else nullcontext():
                yield ensemble


class _Ensemble:
    def __init__(
        self,
        backend: TorchBackend,
        sources: Indices,
        device: torch.device,
        beam: int,
        uses_shortlist: bool,
        is_graphed: bool,
    ) -> None:
        networks, self.device, self._is_graphed = backend.networks, device, is_graphed
        self._factored = [x.output for x in networks if isinstance(x.output, FactoredOutput)]
        self.entry_of = self._factored[0].table.first_variants if self._factored else None
        self._words = None  # [B, F + C] the word in each column of a shortlist
        if uses_shortlist and (shortlist := backend.shortlist):
            own = shortlist.sentence_words(sources)
            self._short = [each.scorer(own) for each in backend.short]
            self._words = uploaded(shortlist.columns(own), device)
        else:
            self._scorers = [each.output.words.scorer() for each in networks]
        self._columns = backend.words if self._words is None else self._words.size(1)
        ids = uploaded(sources, device)
        self._steppers = [x.decoder.stepper(x.encoder(ids, ids == PAD)) for x in networks]
        self._held = np.arange(len(sources))  # by the steppers, of which some may have ended
        self._beam, self._count = beam, 0
        self._graph: Graph | None = None
        self._buffer: Tensor | None = None  # [2, P] each place's parent, and the entry it reads
        self._sentences = torch.empty(0)  # [P] each place's
        self._places = beam * self._held  # of the rows
        self._parents, self._entries = self._held, np.full(len(sources), EOS)
        self._best_entries = np.empty((0, 0), np.int64)
        self._history: list[tuple[Indices, Scores]] = []

    def best_words(
        self, sentences: Indices, count: int, rules: Restrictions
    ) -> tuple[Scores, Indices]:
        """The reserved words come first, whatever their scores."""
        penalties, must_end, (rows, forbidden) = rules
        count += int(np.bincount(rows, minlength=1).max())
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
        places, columns = np.nonzero(ids[rows, :width] == forbidden[:, None])
        scores[rows[places], columns] = -math.inf
        return scores, ids[:, :width]

    def go_on(self, kept: Candidates, beams: Beams) -> None:
        self._parents = self._places[kept.rows]
        self._entries = self._best_entries[kept.rows, kept.columns]
        ended = len(self._held) - len(beams.sentences)
        is_worth_a_graph = ended >= max(len(beams.sentences), _FEWEST_DROPPED_PLACES / self._beam)
        if is_worth_a_graph or (ended and not self._is_graphed):
            places = uploaded(self._held.searchsorted(beams.sentences), self.device)
            for stepper in self._steppers:
                stepper.keep_sentences(places)
            self._held, self._graph, self._buffer = beams.sentences, None, None
        firsts = self._beam * self._held.searchsorted(beams.sentences)
        shifts = firsts - (beams.counts.cumsum() - beams.counts)
        self._places = np.arange(len(kept.rows)) + shifts.repeat(beams.counts)

    def history(self) -> tuple[Indices, Scores]:
        entries, attention = zip(*self._history, strict=True)
        return np.concatenate(entries), np.concatenate(attention)

    def _stepped(self) -> Tensor:
        chosen = np.zeros((2, len(self._held) * self._beam), np.int64)
        chosen[:, self._places] = self._parents, self._entries
        if self._buffer is None or not self._is_graphed:  # the states change their shape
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
        features, weights = zip(*steps, strict=True)
        if self._words is None:
            by_member = [f(each) for f, each in zip(self._scorers, features, strict=True)]
        else:
            by_member = [f(x, self._sentences) for f, x in zip(self._short, features, strict=True)]
        scores, attention = by_member[0], weights[0]
        if len(steps) > 1:
            scores = torch.stack(by_member).logsumexp(0) - math.log(len(steps))
            attention = torch.stack(weights).mean(0)
        others = largest(scores[:, _RESERVED:], min(self._count, self._columns - _RESERVED))
        firsts = torch.arange(_RESERVED, device=self.device).expand(len(scores), -1)
        words = columns = torch.cat([firsts, others + _RESERVED], 1)
        if self._words is not None:
            words = self._words[self._sentences[:, None], columns]
        member_scores = None
        if len(by_member) > 1:
            member_scores = torch.stack([x.gather(1, columns).flatten() for x in by_member], 1)
        rows = torch.arange(len(scores), device=self.device)[:, None].expand_as(words).flatten()
        entries = self._cased(features, rows, words.flatten(), member_scores).view_as(words)
        # A float holds an id exactly, and so one wait brings everything.
        return torch.cat([scores.gather(1, columns), words.float(), entries.float(), attention], 1)

    def _cased(
        self, features: Sequence[Tensor], rows: Tensor, words: Tensor, member_scores: Tensor | None
    ) -> Tensor:
        """The likeliest entry for each of the words that continue these rows.

        `member_scores` [R, members] are the words' log probabilities, where there are several.
        """
        if not self._factored:
            return words
        casings = [
            output.case_log_probs(output.case_logits(each).index_select(0, rows), words)
            for output, each in zip(self._factored, features, strict=True)
        ]
        if member_scores is not None:  # a model's casings count by its probability of the word
            casings = [(torch.stack(casings, 2) + member_scores[:, None]).logsumexp(2)]
        return self._factored[0].table.variants[words, casings[0].argmax(1)]
