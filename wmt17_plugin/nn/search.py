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

from wmt17_plugin.nn.decoder import Stepper
from wmt17_plugin.nn.fast.top import largest
from wmt17_plugin.nn.loops import forbidden
from wmt17_plugin.nn.output import FactoredOutput, UnfactoredOutput
from wmt17_plugin.text.loops import Allowed

SCORES_AT_ONCE = 4_000_000  # few enough to stay in the cache, and for malloc to reuse their memory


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


class Hypothesis(NamedTuple):
    tokens: Tensor  # [T], ending in eos
    score: float  # the log probability, divided by T ** length_penalty
    token_scores: Tensor  # [T]
    attention: Tensor  # [T, S]


class Member(NamedTuple):
    """One model of an ensemble. Either all have the case factor, or none."""

    stepper: Stepper
    output: FactoredOutput | UnfactoredOutput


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
    mask = members[0].stepper.memory.mask
    count, width, beam = len(mask), mask.size(2), options.beam
    finished: list[list[Hypothesis]] = [[] for _ in range(count)]
    running = list(range(count))
    beams = _Beams(
        torch.full((count, 1), options.eos, device=mask.device),
        torch.zeros(count, 1, device=mask.device),
        mask.new_zeros(count, 0, width),
    )
    for step in range(max(options.max_lengths) + 1):
        must_end = [options.max_lengths[each] == step for each in running]
        rows, tokens, totals, attention = _candidates(
            members, beams, must_end, _looping(members[0], beams, running, options), step, options
        )
        ends = (tokens == options.eos) & (totals > -math.inf)

        # As in fairseq, an ending counts only among the best `beam` candidates.
        at = ends[:, :beam].nonzero(as_tuple=True)
        if len(at[0]):
            ended = beams.extended(rows[at], tokens[at], totals[at], attention)
            for place, hypothesis in zip(at[0].tolist(), _hypotheses(ended, options), strict=True):
                if len(finished[running[place]]) < beam:
                    finished[running[place]].append(hypothesis)
        places = [
            place
            for place, each in enumerate(running)
            if len(finished[each]) < beam and not must_end[place]
        ]
        if not places:
            break

        kept = torch.tensor(places, device=mask.device)
        best_open = ends[kept].byte().argsort(dim=1, stable=True)[:, :beam]
        rows, tokens, totals = (
            x[kept].gather(1, best_open).flatten() for x in (rows, tokens, totals)
        )
        beams = beams.extended(rows, tokens, totals, attention)
        for member in members:
            member.stepper.keep_hypotheses(rows)
            if len(places) < len(running):
                member.stepper.keep_sentences(kept)
        running = [running[place] for place in places]
    return [sorted(each, key=lambda hypothesis: -hypothesis.score) for each in finished]


def _looping(
    member: Member, beams: _Beams, running: Sequence[int], options: SearchOptions
) -> Tensor:
    """[2, N] rows, and the words that would make a loop in them."""
    written = beams.tokens[:, 1:]
    if not any(options.repeats):
        return written.new_zeros(2, 0)
    word_of = member.output.table.word_of if isinstance(member.output, FactoredOutput) else None
    allowed = [options.repeats[each] for each in running]
    return written.new_tensor(forbidden(written, allowed, options.symbols, word_of))


def _candidates(
    members: Sequence[Member],
    beams: _Beams,
    must_end: list[bool],
    looping: Tensor,
    step: int,
    options: SearchOptions,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The rows, entries and totals [B, K] of the best continuations, and the attention."""
    features, attention = zip(*(m.stepper.step(beams.tokens[:, -1]) for m in members), strict=True)
    hypotheses, words_per_row = len(beams.tokens), options.beam + 1  # one may end the sentence
    sentences, device = len(must_end), beams.tokens.device
    ending = torch.tensor(must_end).repeat_interleave(hypotheses // sentences)
    block_count = math.ceil(hypotheses * members[0].output.words.out_features / SCORES_AT_ONCE)
    blocks = zip(*(each.chunk(block_count) for each in (ending, *features)), strict=True)
    found, first = [], 0
    for ends, *block in blocks:
        own = looping
        if block_count > 1 and looping.numel():
            own = looping[:, (looping[0] >= first) & (looping[0] < first + len(ends))]
        found.append(_best_words(members, block, ends, (own[0] - first, own[1]), step, options))
        first += len(ends)
    best, words, member_scores = (torch.cat(parts) for parts in zip(*found, strict=True))

    totals = (best + beams.totals[:, -1:]).view(sentences, -1)
    totals, places = totals.topk(min(2 * options.beam, totals.size(1)))
    firsts = torch.arange(0, best.numel(), best.numel() // sentences, device=device)
    places = (places + firsts[:, None]).flatten()
    rows, tokens = places // words_per_row, words.flatten()[places]

    outputs = [m.output for m in members if isinstance(m.output, FactoredOutput)]
    if outputs:
        casings = [
            output.case_log_probs(output.case_logits(each)[rows], tokens)
            for output, each in zip(outputs, features, strict=True)
        ]
        if len(members) > 1:  # a model's casings count by its probability of the word
            weights = member_scores.flatten(0, 1)[places, None]
            casings = [(torch.stack(casings, 2) + weights).logsumexp(2)]
        tokens = outputs[0].table.variants[tokens, casings[0].argmax(1)]
    return rows.view_as(totals), tokens.view_as(totals), totals, torch.stack(attention).mean(0)


def _best_words(
    members: Sequence[Member],
    features: Sequence[Tensor],
    must_end: Tensor,
    looping: tuple[Tensor, Tensor],
    step: int,
    options: SearchOptions,
) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's best scores and words [R, beam + 1], and each member's scores of those words."""
    by_member = [m.output.words.log_probs(each) for m, each in zip(members, features, strict=True)]
    scores = by_member[0]
    if len(members) > 1:
        scores = torch.stack(by_member).logsumexp(0) - math.log(len(members))
    scores[:, options.pad] = -math.inf
    scores[:, options.unk] -= options.unk_penalty
    if len(looping[0]):
        scores[looping] = -math.inf
    if must_end.any():
        scores[must_end, : options.eos] = scores[must_end, options.eos + 1 :] = -math.inf
    if step < options.min_length:
        scores[:, options.eos] = -math.inf
    best, words = largest(scores, options.beam + 1)
    return best, words, torch.stack([each.gather(1, words) for each in by_member], 2)


def _hypotheses(ended: _Beams, options: SearchOptions) -> list[Hypothesis]:
    length = ended.attention.size(1)
    scores = (ended.totals[:, -1] / length**options.length_penalty).tolist()
    return list(map(Hypothesis, ended.tokens[:, 1:], scores, ended.totals.diff(), ended.attention))
