"""Beam search over lowercased words, which picks a casing only for the candidates that it keeps.

At each step a sentence takes its best 2 × beam continuations. Those among the first `beam` that end
the sentence are finished, and the best `beam` of the others go on. A sentence is done once it has
`beam` finished hypotheses, or with pruning once none of the others could still win.

Without pruning it finds what fairseq's search finds with the plugin's `WordBeamSearch`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wmt17_plugin.search.beams import Backend, Beams, Indices, Restrictions, Scores
from wmt17_plugin.search.repetition import Allowed, LoopRule
from wmt17_plugin.text.encoder import EOS, PAD, UNK


class Pruning(NamedTuple):
    """When a hypothesis is dropped as hopeless. That is faster, but shortens the n-best list."""

    margin: float  # in log probability, behind the best one of the same length
    free_subwords: int  # with so many more at no cost, it would still lose to one that has ended


PRUNING = Pruning(margin=2.5, free_subwords=2)


@dataclass(frozen=True)
class SearchOptions:
    beam: int
    max_lengths: Sequence[int]  # for each sentence, without its end mark
    length_penalty: float
    min_length: int = 1
    unk_penalty: float = math.inf
    repeats: Sequence[Allowed | None] = ()  # that each sentence may have; None lets it loop
    symbols: Sequence[str] = ()  # of the entries, which `repeats` need
    pruning: Pruning | None = None
    uses_shortlist: bool = False  # if the backend has one


class Hypothesis(NamedTuple):
    tokens: Indices  # [T], ending in eos
    score: float  # the log probability, divided by T ** length_penalty
    token_scores: Scores  # [T]
    attention: Scores  # [T, S]


class _Ended(NamedTuple):
    score: float
    totals: Scores
    trail: Indices


def search(backend: Backend, sources: Indices, options: SearchOptions) -> list[list[Hypothesis]]:
    """Each of the padded `sources` [B, S] gets `beam` hypotheses, best first, or fewer if pruned.

    The models must have over 2 * `beam` + 2 words.
    """
    beams, finished = Beams.start(len(options.max_lengths)), _Finished(options)
    max_lengths, earlier_rows = np.array(options.max_lengths), 0  # of all steps before this one
    with backend.reading(sources, options.beam, options.uses_shortlist) as ensemble:
        loops = LoopRule(options.repeats, options.symbols, ensemble.entry_of)
        for step in range(max(options.max_lengths) + 1):
            sentences = beams.sentence_of_each_row()
            must_end = (max_lengths[sentences] == step).nonzero()[0]
            forbidden = loops.forbidden(beams.words, sentences)
            rules = Restrictions(_penalties(options, step), must_end, forbidden)
            scores, words = ensemble.best_words(sentences, options.beam, rules)
            candidates = beams.candidates(scores, words, 2 * options.beam)
            is_possible, is_ending = candidates.totals > -math.inf, candidates.words == EOS

            ends = is_possible & is_ending
            ends[:, options.beam :] = False  # as in fairseq, only those among the best count
            if ends.any():
                finished.add(beams.extended(candidates.select(ends), ends.sum(1), earlier_rows))

            goes_on = is_possible & ~is_ending & finished.has_room(beams.sentences)[:, None]
            if options.pruning:
                goes_on &= finished.has_hope(beams.sentences, candidates.totals, step + 1)
            goes_on &= goes_on.cumsum(1) <= options.beam
            kept = candidates.select(goes_on)
            if not len(kept.rows):
                break
            beams = beams.extended(kept, goes_on.sum(1), earlier_rows)
            earlier_rows += len(sentences)
            ensemble.go_on(kept, beams)
        return finished.hypotheses(*ensemble.history())


def _penalties(options: SearchOptions, step: int) -> dict[int, float]:
    penalties = {PAD: math.inf} | ({UNK: options.unk_penalty} if options.unk_penalty else {})
    return penalties | ({EOS: math.inf} if step < options.min_length else {})


class _Finished:
    """The hypotheses that have ended."""

    def __init__(self, options: SearchOptions) -> None:
        self._options, sentences = options, len(options.max_lengths)
        self._ended: list[list[_Ended]] = [[] for _ in range(sentences)]
        self._counts, self._best = np.zeros(sentences, np.int64), np.full(sentences, -math.inf)

    def add(self, ended: Beams) -> None:
        scores = ended.totals[:, -1] / ended.words.shape[1] ** self._options.length_penalty
        found = map(_Ended, scores.tolist(), ended.totals, ended.trail)
        for sentence, each in zip(ended.sentence_of_each_row().tolist(), found, strict=True):
            if self._counts[sentence] < self._options.beam:
                self._ended[sentence].append(each)
                self._counts[sentence] += 1
                self._best[sentence] = max(self._best[sentence], each.score)

    def has_room(self, sentences: Indices) -> NDArray[np.bool_]:
        return self._counts[sentences] < self._options.beam

    def has_hope(self, sentences: Indices, totals: Scores, length: int) -> NDArray[np.bool_]:
        """Which `totals` [B, C] of hypotheses with `length` subwords are worth going on with."""
        assert self._options.pruning
        margin, free_subwords = self._options.pruning
        lengths = (length + 1, length + free_subwords)
        kindest = max(each**self._options.length_penalty for each in lengths)
        could_win = totals > kindest * self._best[sentences, None]
        hopeful: NDArray[np.bool_] = could_win & (totals >= totals[:, :1] - margin)
        return hopeful

    def hypotheses(self, inputs: Indices, attention: Scores) -> list[list[Hypothesis]]:
        def built(score: float, totals: Scores, trail: Indices) -> Hypothesis:
            tokens = inputs[trail]  # each row read the entry before its own, and the first eos
            tokens[:-1], tokens[-1] = tokens[1:], EOS
            return Hypothesis(tokens, score, totals[1:] - totals[:-1], attention[trail])

        ranked = (sorted(ended, key=lambda each: -each.score) for ended in self._ended)
        return [[built(*each) for each in ended] for ended in ranked]
