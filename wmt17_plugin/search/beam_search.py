"""Beam search over lowercased words, which picks a casing only for the candidates that it keeps.

Without pruning it finds what fairseq's search finds with `VariantTable.best_candidates`, and needs
no score for every casing at every step.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wmt17_plugin.fast.graphs import turn_on
from wmt17_plugin.model.packing import Indices
from wmt17_plugin.search.ensemble import (
    Beams,
    Candidates,
    Ensemble,
    GraphedEnsemble,
    Member,
    Scores,
    can_be_graphed,
)
from wmt17_plugin.search.repetition import PHRASE, Allowed, Repeats, has_digits, has_letters

# Stopping a loop in the search: `forbidden_after` of `search/repetition.py`, for all rows at once.


_UNSEEN, _WORD, _NUMBER, _SIGN = range(4)
_BLANK = -1
_ANY = Allowed(*[Repeats(1 << 30, 1 << 30)] * 2)


class LoopRule:
    def __init__(
        self,
        allowed: Sequence[Allowed | None],
        symbols: Sequence[str],
        entry_of: Indices | None = None,
    ) -> None:
        """`allowed` is for each sentence, or None where it may loop.

        The ids are entries, or else words, of each of which `entry_of` gives one.
        """
        self._allowed = np.array([each or _ANY for each in allowed])
        self._symbols, self._entry_of = symbols, entry_of
        self._kinds = np.full(len(symbols), _UNSEEN, np.int8)

    def forbidden(self, written: Indices, sentences: Indices) -> tuple[Indices, Indices]:
        """The rows of `written` [R, T], each with an id that may not come next in it."""
        kinds, ids = self._kinds_of(written), len(self._symbols)
        is_word = kinds == _WORD
        is_word &= ~np.logical_or.accumulate((kinds == _NUMBER)[:, ::-1], 1)[:, ::-1]
        words, counts = np.full_like(written, _BLANK), is_word.sum(1, keepdims=True)
        words[np.arange(-written.shape[1], 0) >= -counts] = written[is_word]
        of_pieces, of_words = self._allowed[sentences].swapaxes(0, 1)
        found = [*_looping(written, of_pieces, ids), *_looping(words, of_words, ids)]
        rows, pieces = np.divmod(np.unique(np.concatenate(found)), ids)
        return rows, pieces

    def _kinds_of(self, written: Indices) -> Indices:
        for each in set(written[self._kinds[written] == _UNSEEN].tolist()):
            piece = self._symbols[each if self._entry_of is None else self._entry_of[each]]
            kind = _WORD if has_letters(piece) else _NUMBER if has_digits(piece) else _SIGN
            self._kinds[each] = kind
        return self._kinds[written].astype(np.int64)


def _looping(written: Indices, allowed: Indices, ids: int) -> tuple[Indices, Indices]:
    """What begins a copy too many, and what ends a phrase too many, each as row * `ids` + id.

    A row of `written` may begin with blanks. `allowed` [R, 2] has each row's `Repeats`.
    """
    last = written[:, -1:]
    rows, places = np.nonzero((written[:, :-1] == last) & (last != _BLANK))
    same, live = np.ones_like(rows), np.arange(len(rows))  # pieces that end both there and here
    for back in range(1, written.shape[1]):
        if not len(live := live[places[live] >= back]):
            break
        earlier = written[rows[live], places[live] - back]
        live = live[earlier == written[rows[live], -1 - back]]
        same[live] += 1
    following, periods = rows * ids + written[rows, places + 1], written.shape[1] - 1 - places
    phrases, times = np.unique(following[same >= PHRASE - 1], return_counts=True)
    in_a_row, in_all = allowed[rows, 0], allowed[phrases // ids, 1]
    return following[same >= (in_a_row - 1) * periods], phrases[times >= in_all]


class Pruning(NamedTuple):
    """Which hypotheses are hopeless. It finds the best translation sooner, and fewer others."""

    margin: float  # in log probability, behind the best one of the same length
    free_pieces: int  # with so many more at no cost, it would still lose to one that has ended


PRUNING = Pruning(margin=2.5, free_pieces=2)


@dataclass(frozen=True)
class SearchOptions:
    beam: int
    min_length: int
    max_lengths: Sequence[int]  # for each sentence, without its end mark
    length_penalty: float
    unk_penalty: float
    pad: int  # reserved entries have the same id as words
    eos: int
    unk: int
    repeats: Sequence[Allowed | None] = ()  # that each sentence may have; None lets it loop
    symbols: Sequence[str] = ()  # of the entries, which `repeats` need
    pruning: Pruning | None = None
    own_words: Indices | None = None  # each sentence's, from the members' shortlist


class Hypothesis(NamedTuple):
    tokens: Tensor  # [T], ending in eos
    score: float  # the log probability, divided by T ** length_penalty
    token_scores: Tensor  # [T]
    attention: Tensor  # [T, S]


class _Ended(NamedTuple):
    score: float
    totals: Scores
    trail: Indices


def beam_search(members: Sequence[Member], options: SearchOptions) -> list[list[Hypothesis]]:
    """Each sentence's `beam` hypotheses, or fewer with pruning: best first, and on the CPU.

    There must be over 2 * `beam` + 2 words.
    """
    if not can_be_graphed(members):
        return _search(Ensemble(members, options.eos, options.own_words), options)
    reserved = 1 + max(options.pad, options.eos, options.unk)
    ensemble = GraphedEnsemble(members, options.eos, options.own_words, options.beam, reserved)
    with turn_on(ensemble.device):
        return _search(ensemble, options)


def _search(ensemble: Ensemble, options: SearchOptions) -> list[list[Hypothesis]]:
    beams, max_lengths = Beams.start(ensemble.sentences), np.array(options.max_lengths)
    finished = _Finished(ensemble.sentences, options)
    entry_of = None if ensemble.table is None else ensemble.table.first_variants
    loops = LoopRule(options.repeats, options.symbols, entry_of) if any(options.repeats) else None
    for step in range(max_lengths.max() + 1):
        candidates = _candidates(ensemble, beams, max_lengths, loops, options)
        is_possible, is_ending = candidates.totals > -math.inf, candidates.words == options.eos

        ends = is_possible & is_ending
        ends[:, options.beam :] = False  # as in fairseq, only those among the best count
        if ends.any():
            finished.add(beams.extended(candidates, ends, ensemble.earlier_rows))

        goes_on = is_possible & ~is_ending & finished.has_room(beams.sentences)[:, None]
        if options.pruning:
            goes_on &= finished.has_hope(beams.sentences, candidates.totals, step + 1)
        goes_on &= goes_on.cumsum(1) <= options.beam
        if not goes_on.any():
            break
        beams = beams.extended(candidates, goes_on, ensemble.earlier_rows)
        ensemble.go_on(candidates.select(goes_on), beams)
    return finished.hypotheses(*ensemble.history())


def _candidates(
    ensemble: Ensemble,
    beams: Beams,
    max_lengths: Indices,
    loops: LoopRule | None,
    options: SearchOptions,
) -> Candidates:
    step, sentences = beams.words.shape[1], beams.sentence_of_each_row()
    penalties = {options.pad: math.inf}
    penalties |= {options.unk: options.unk_penalty} if options.unk_penalty else {}
    penalties |= {options.eos: math.inf} if step < options.min_length else {}
    rows, looping = loops.forbidden(beams.words, sentences) if loops else np.zeros((2, 0), int)
    # One of a row's words may end the sentence, and others may make a loop.
    count = options.beam + 1 + int(np.bincount(rows, minlength=1).max())
    must_end = np.flatnonzero(max_lengths[sentences] == step)
    scores, words = ensemble.best_words(sentences, count, penalties, must_end)
    if len(rows):
        places, columns = np.nonzero(words[rows] == looping[:, None])
        scores = scores.copy()
        scores[rows[places], columns] = -math.inf
    return beams.candidates(scores, words, 2 * options.beam)


class _Finished:
    """The hypotheses that have ended."""

    def __init__(self, sentences: int, options: SearchOptions) -> None:
        self._options = options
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
        """Of the `totals` [B, C] of hypotheses with `length` pieces, best first."""
        assert self._options.pruning
        margin, free_pieces = self._options.pruning
        lengths = (length + 1, length + free_pieces)
        kindest = max(each**self._options.length_penalty for each in lengths)
        could_win = totals > kindest * self._best[sentences, None]
        hopeful: NDArray[np.bool_] = could_win & (totals >= totals[:, :1] - margin)
        return hopeful

    def hypotheses(self, inputs: Indices, attention: Scores) -> list[list[Hypothesis]]:
        def built(score: float, totals: Scores, trail: Indices) -> Hypothesis:
            tokens = inputs[trail]  # each row read the entry before its own, and the first eos
            tokens[:-1], tokens[-1] = tokens[1:], self._options.eos
            parts = map(torch.from_numpy, (totals[1:] - totals[:-1], attention[trail]))
            return Hypothesis(torch.from_numpy(tokens), score, *parts)

        return [
            [built(*each) for each in sorted(ended, key=lambda each: -each.score)]
            for ended in self._ended
        ]
