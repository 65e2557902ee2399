"""Beam search over lowercased words, which picks a casing only for the candidates that it keeps.

It finds what fairseq's search finds with `VariantTable.best_candidates`, without a score for every
casing at every step.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from wmt17_plugin.nn.decoder import InputFeedingDecoder
from wmt17_plugin.nn.encoder import EncodedSource
from wmt17_plugin.nn.output import FactoredOutput


@dataclass(frozen=True)
class SearchOptions:
    beam: int
    min_length: int
    max_length: int  # without the end of the sentence
    length_penalty: float
    unk_penalty: float
    pad: int  # reserved entries have the same id as words
    eos: int
    unk: int


class Hypothesis(NamedTuple):
    tokens: Tensor  # [T], ending in eos
    score: float  # the log probability, divided by T ** length_penalty
    token_scores: Tensor  # [T]
    attention: Tensor  # [T, S]


class Member:
    """One model of an ensemble, part of the way through a batch."""

    def __init__(
        self, decoder: InputFeedingDecoder, output: FactoredOutput, source: EncodedSource
    ) -> None:
        self.decoder, self.output = decoder, output
        # A row for each sentence, which all of its hypotheses share.
        self.memory = decoder.attention.memorise(source.states, source.padding)
        self.state = decoder.start(source)

    def step(self, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Word log probabilities [R, W], case logits [R, C] and attention [R, S] for R rows."""
        gates = self.decoder.embedding_gates(self.decoder.embedding(tokens))
        self.state, attention = self.decoder.step(gates, self.state, self.memory)
        return *self.output.factors(self.state.attentional), attention


class _Beams(NamedTuple):
    """The hypotheses so far, a row each."""

    tokens: Tensor  # [R, 1 + T], starting with eos
    totals: Tensor  # [R, 1 + T] running log probabilities, starting with zero
    attention: Tensor  # [R, T, S]

    def extended(self, rows: Tensor, tokens: Tensor, totals: Tensor, attention: Tensor) -> "_Beams":
        newest = (tokens, totals, attention[rows])
        return _Beams(
            *(
                torch.cat([old[rows], new[:, None]], 1)
                for old, new in zip(self, newest, strict=True)
            )
        )


def beam_search(members: Sequence[Member], options: SearchOptions) -> list[list[Hypothesis]]:
    """Each sentence's `beam` hypotheses, best first. There must be over 2 * `beam` + 2 words."""
    mask = members[0].memory.mask
    count, width, beam = len(mask), mask.size(2), options.beam
    finished: list[list[Hypothesis]] = [[] for _ in range(count)]
    running = list(range(count))
    beams = _Beams(
        torch.full((count, 1), options.eos, device=mask.device),
        torch.zeros(count, 1, device=mask.device),
        mask.new_zeros(count, 0, width),
    )
    for step in range(options.max_length + 1):
        rows, tokens, totals, attention = _candidates(members, beams, len(running), step, options)
        ends = (tokens == options.eos) & (totals > -math.inf)

        # As in fairseq, an ending counts only among the best `beam` candidates.
        at = ends[:, :beam].nonzero(as_tuple=True)
        if len(at[0]):
            ended = beams.extended(rows[at], tokens[at], totals[at], attention)
            for place, hypothesis in zip(at[0].tolist(), _hypotheses(ended, options), strict=True):
                if len(finished[running[place]]) < beam:
                    finished[running[place]].append(hypothesis)
        places = [place for place, each in enumerate(running) if len(finished[each]) < beam]
        if not places:
            break

        kept = torch.tensor(places, device=mask.device)
        best_open = ends[kept].byte().argsort(dim=1, stable=True)[:, :beam]
        rows, tokens, totals = (
            x[kept].gather(1, best_open).flatten() for x in (rows, tokens, totals)
        )
        beams = beams.extended(rows, tokens, totals, attention)
        for member in members:
            member.state = member.state.select(rows)
            if len(places) < len(running):
                member.memory = member.memory.select(kept)
        running = [running[place] for place in places]
    return [sorted(each, key=lambda hypothesis: -hypothesis.score) for each in finished]


def _candidates(
    members: Sequence[Member], beams: _Beams, sentences: int, step: int, options: SearchOptions
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The rows, entries and totals [B, 2 * beam] of the best continuations, and the attention."""
    word_scores, case_logits, attention = zip(
        *(member.step(beams.tokens[:, -1]) for member in members), strict=True
    )
    scores = word_scores[0]
    if len(members) > 1:
        scores = torch.stack(word_scores).logsumexp(0) - math.log(len(members))
    scores[:, options.pad] = -math.inf
    scores[:, options.unk] -= options.unk_penalty
    if step == options.max_length:
        scores[:, : options.eos] = scores[:, options.eos + 1 :] = -math.inf
    if step < options.min_length:
        scores[:, options.eos] = -math.inf

    # Twice the beam, because half of the candidates may end the sentence.
    best, words = scores.topk(2 * options.beam, sorted=False)
    totals, places = (best + beams.totals[:, -1:]).view(sentences, -1).topk(2 * options.beam)
    first_rows = torch.arange(0, len(scores), len(scores) // sentences, device=scores.device)
    rows = (places // (2 * options.beam) + first_rows[:, None]).flatten()
    words = words.view(sentences, -1).gather(1, places).flatten()

    casings = [
        m.output.case_log_probs(x[rows], words) for m, x in zip(members, case_logits, strict=True)
    ]
    if len(members) > 1:  # each model's say in the casing is its probability of the word
        joint = [c + w[rows, words, None] for c, w in zip(casings, word_scores, strict=True)]
        casings = [torch.stack(joint).logsumexp(0)]
    tokens = members[0].output.table.variants[words, casings[0].argmax(1)]
    return rows.view_as(totals), tokens.view_as(totals), totals, torch.stack(attention).mean(0)


def _hypotheses(ended: _Beams, options: SearchOptions) -> list[Hypothesis]:
    length = ended.attention.size(1)
    scores = (ended.totals[:, -1] / length**options.length_penalty).tolist()
    return list(map(Hypothesis, ended.tokens[:, 1:], scores, ended.totals.diff(), ended.attention))
