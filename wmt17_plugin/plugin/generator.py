"""Our search in fairseq: the casings of a word take one place, and a batch changes nothing."""

import math
from collections.abc import Container, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from fairseq import utils
from fairseq.data import Dictionary
from fairseq.search import BeamSearch
from fairseq.sequence_generator import SequenceGenerator, SequenceGeneratorWithAlignment
from fairseq.tasks import FairseqTask, register_task
from fairseq.tasks.translation import TranslationConfig, TranslationTask
from torch import Tensor

from wmt17_plugin.compat.patching import replaces
from wmt17_plugin.model.output import FactoredOutput, UnfactoredOutput, VariantTable
from wmt17_plugin.search.beam_search import (
    PRUNING,
    Hypothesis,
    LoopRule,
    SearchOptions,
    beam_search,
)
from wmt17_plugin.search.ensemble import Member
from wmt17_plugin.search.repetition import Allowed, allowed_by, has_loop
from wmt17_plugin.search.shortlist import ShortSoftmax


@replaces(FairseqTask, "build_generator")
def _choose_our_search(stock: Any, task: Any, models: Any, *args: Any, **kwargs: Any) -> Any:
    """The task picks the search, but only the model knows that casings would crowd the beam."""
    generator = stock(task, models, *args, **kwargs)
    is_beam_search = type(getattr(generator, "search", None)) is BeamSearch
    has_case_factor = {getattr(model, "has_case_factor", None) for model in models}
    if is_beam_search and has_case_factor in ({True}, {False}):  # all are ours, and alike
        _search_by_word(generator, models[0].decoder.output)
        if models[0].takes_shortcuts and isinstance(generator, WordSequenceGenerator):
            generator.by_sentence = models[0].encoder.dictionary
    has_own_alignment = any(getattr(m, "full_context_alignment", False) for m in models)
    if _aligns_by_attention(generator) and not has_own_alignment:
        generator.__class__ = AligningSequenceGenerator
    return generator


def _search_by_word(generator: Any, output: FactoredOutput | UnfactoredOutput) -> None:
    if isinstance(output, FactoredOutput):
        generator.search = WordBeamSearch(generator.tgt_dict, output.table)
    needs_every_casing = (
        generator.temperature != 1
        or generator.repeat_ngram_blocker is not None
        or generator.lm_model is not None
        or getattr(generator, "token_indices_to_suppress", None) is not None
        or generator.eos != generator.tgt_dict.eos()
        or output.words.out_features <= 2 * generator.beam_size + 2
    )
    if needs_every_casing:
        return
    if type(generator) is SequenceGenerator:
        generator.__class__ = WordSequenceGenerator
    elif _aligns_by_attention(generator):
        generator.__class__ = AligningWordSequenceGenerator


def _aligns_by_attention(generator: Any) -> bool:
    is_aligning = type(generator) is SequenceGeneratorWithAlignment
    return is_aligning and generator.extract_alignment is utils.extract_hard_alignment


class WordBeamSearch(BeamSearch):
    """A step of fairseq's own search, which serves every option and sees every casing's score."""

    def __init__(self, dictionary: Dictionary, table: VariantTable) -> None:
        super().__init__(dictionary)
        self.table = table

    def step(
        self, step: int, lprobs: Tensor, scores: Tensor, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor, Tensor]:
        candidates = 2 * lprobs.size(1)  # half of them may end the sentence
        if step == 0:  # the hypotheses are still all the same
            lprobs, history = lprobs[:, :1], lprobs.new_zeros(len(lprobs), 1, 1)
        else:
            history = scores[:, :, step - 1 : step]
        return self.table.best_candidates(lprobs, history, candidates)


class WordSequenceGenerator(SequenceGenerator):
    """The same result from our own search, which is faster, wherever no token is forced."""

    by_sentence: Dictionary | None = None  # the source's: see `TranslationBySentenceTask`
    stops_loops: Container[int] = ()  # in the sentences with these ids

    def _generate(self, sample: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if any(forced is not None for forced in (*args, *kwargs.values())):
            return super()._generate(sample, *args, **kwargs)
        source, lengths = (sample["net_input"][key] for key in ("src_tokens", "src_lengths"))
        limits = [int(self.max_len_a * length + self.max_len_b) for length in lengths.tolist()]
        if self.by_sentence:
            limits = [max(limit, self.min_len) for limit in limits]
        else:
            longest = min(int(self.max_len_a * source.size(1) + self.max_len_b), self.max_len - 1)
            if self.min_len > longest:
                return super()._generate(sample)  # which refuses it
            limits = [longest] * len(source)
        return [
            [
                {
                    "tokens": each.tokens,
                    "score": torch.tensor(each.score),
                    "attention": each.attention.T,
                    "alignment": torch.empty(0),
                    "positional_scores": each.token_scores,
                }
                for each in hypotheses
            ]
            for hypotheses in self._beams(sample, limits)
        ]

    def _beams(self, sample: dict[str, Any], max_lengths: list[int]) -> list[list[Hypothesis]]:
        source, first = sample["net_input"]["src_tokens"], self.model.models[0]
        repeats = _repeats(sample, self) if self.stops_loops else []
        if first.takes_shortcuts:
            repeats = [allowed_by(_pieces(row, self.by_sentence)) for row in source.cpu()]
        options = SearchOptions(
            beam=self.beam_size,
            min_length=self.min_len,
            max_lengths=max_lengths,
            length_penalty=self.len_penalty if self.normalize_scores else 0.0,
            unk_penalty=self.unk_penalty,
            pad=self.pad,
            eos=self.eos,
            unk=self.unk,
            repeats=repeats,
            symbols=self.tgt_dict.symbols,
            pruning=PRUNING if first.takes_shortcuts else None,
            own_words=first.shortlist and first.shortlist.own_words(source.cpu().numpy()),
        )
        members = [
            Member(
                model.decoder.network.stepper(model.encoder(source)), model.decoder.output, short
            )
            for model, short in zip(self.model.models, self._short_softmaxes, strict=True)
        ]
        return beam_search(members, options)

    @cached_property
    def _short_softmaxes(self) -> list[ShortSoftmax | None]:
        shortlist = self.model.models[0].shortlist
        return [
            shortlist and ShortSoftmax(model.decoder.output.words, shortlist.common)
            for model in self.model.models
        ]


class AligningSequenceGenerator(SequenceGenerator):
    """`--print-alignment hard`. fairseq's own is slow, and fails on a model without attention."""

    by_sentence: Dictionary | None = None

    @torch.no_grad()
    def generate(self, models: Any, sample: dict[str, Any], **kwargs: Any) -> Any:
        finalized = self._generate(sample, **kwargs)
        move_to_cpu(finalized)
        sources = sample["net_input"]["src_tokens"].cpu()
        for source, hypotheses in zip(sources, finalized, strict=True):
            is_read = source != self.pad
            is_piece = source[is_read] != self.eos
            for each in hypotheses:
                weights = attention_on(is_read, each)
                weights = torch.empty(0, 0) if weights is None else weights[is_piece, :-1]
                if self.by_sentence and weights.numel():
                    weights = weights[:, each["tokens"][:-1] != self.tgt_dict.bos()]
                attended = weights.argmax(0).tolist() if weights.numel() else []
                each["alignment"] = [(piece, place) for place, piece in enumerate(attended)]
        return finalized


class AligningWordSequenceGenerator(AligningSequenceGenerator, WordSequenceGenerator):
    pass


def move_to_cpu(finalized: Sequence[Sequence[dict[str, Any]]]) -> None:
    """With one wait for each field, where reading the hypotheses one by one has hundreds."""
    for field in ("tokens", "score", "positional_scores", "attention"):
        found = [each for beam in finalized for each in beam if _is_elsewhere(each.get(field))]
        if found:
            joined = torch.cat([each[field].flatten() for each in found]).cpu()
            parts = joined.split([each[field].numel() for each in found])
            for each, part in zip(found, parts, strict=True):
                each[field] = part.view(each[field].shape)


def _is_elsewhere(value: object) -> bool:
    return isinstance(value, Tensor) and not value.is_cpu and value.numel() > 0


def attention_on(is_read: Tensor, hypothesis: dict[str, Any]) -> Tensor | None:
    """[S, T] without the source's padding, which is where `is_read` is false."""
    weights: Tensor | None = hypothesis.get("attention")
    if weights is None or weights.shape != (len(is_read), len(hypothesis["tokens"])):
        return None
    # fairseq's `lstm` moves the padding from the left to the right, and its attention with it.
    length = int(is_read.sum())
    return weights[is_read] if weights[length:].any() else weights[:length]


def limit_by_sentence(generator: Any, source: Dictionary) -> None:
    """Limit a translation's length by its own source, and its repeats if it is in `stops_loops`."""
    generator.by_sentence, generator.stops_loops = source, ()
    if isinstance(generator, WordSequenceGenerator) or not isinstance(generator, SequenceGenerator):
        return
    generate, step = generator.generate, generator.search.step
    limits: dict[int, tuple[int, Allowed | None]] = {}  # by the id of each sentence in the batch

    def noting_limits(models: Any, sample: dict[str, Any], **kwargs: Any) -> Any:
        lengths, repeats = sample["net_input"]["src_lengths"], _repeats(sample, generator)
        ends = (int(generator.max_len_a * n + generator.max_len_b) for n in lengths.tolist())
        both = zip((max(n, generator.min_len) for n in ends), repeats, strict=True)
        limits.clear()
        limits.update(zip(sample["id"].tolist(), both, strict=True))
        return generate(models, sample, **kwargs)

    def within_limits(
        number: int, scores: Tensor, totals: Tensor, written: Tensor, ids: Tensor
    ) -> Any:
        ends, repeats = zip(*map(limits.__getitem__, ids.tolist()), strict=True)
        if any(repeats):
            sentences = np.arange(len(repeats)).repeat(scores.size(1))
            rule = LoopRule(repeats, generator.tgt_dict.symbols)
            looping = rule.forbidden(written[:, 1:].cpu().numpy(), sentences)
            scores.flatten(0, 1)[tuple(each.tolist() for each in looping)] = -math.inf
        if rows := [row for row, end in enumerate(ends) if number >= end]:
            scores[rows, :, : generator.eos] = scores[rows, :, generator.eos + 1 :] = -math.inf
        return step(number, scores, totals, written, ids)

    generator.generate, generator.search.step = noting_limits, within_limits


def _repeats(sample: dict[str, Any], generator: Any) -> list[Allowed | None]:
    return [
        allowed_by(_pieces(row, generator.by_sentence)) if number in generator.stops_loops else None
        for number, row in zip(
            sample["id"].tolist(), sample["net_input"]["src_tokens"].cpu(), strict=True
        )
    ]


def _pieces(tokens: Tensor, dictionary: Dictionary) -> list[str]:
    marks = dictionary.pad(), dictionary.eos()
    return [dictionary[n] for n in tokens.tolist() if n not in marks]


@register_task("translation_by_sentence", dataclass=TranslationConfig)
class TranslationBySentenceTask(TranslationTask):
    """With it, fairseq-generate's beam search finds what `wmt17 translate --exact` finds.

    fairseq's own task differs in three ways. It lets a translation loop. It cuts a runaway one off
    by the longest source of the batch, so the result depends on the batch. And it aligns a <s> that
    a poor model wrote although it does not print it, which shifts every later piece's alignment.
    """

    def build_generator(self, *args: Any, **kwargs: Any) -> Any:
        generator = super().build_generator(*args, **kwargs)
        limit_by_sentence(generator, self.source_dictionary)
        return generator

    def inference_step(self, generator: Any, models: Any, sample: Any, **forced: Any) -> Any:
        """Only a sentence whose translation loops is searched again, with loops stopped."""
        beams = super().inference_step(generator, models, sample, **forced)
        move_to_cpu(beams)
        read = sample["net_input"]["src_tokens"].cpu()
        sources = (_pieces(each, self.src_dict) for each in read)
        written = (_pieces(beam[0]["tokens"], self.tgt_dict) for beam in beams)
        rows = [n for n, both in enumerate(zip(written, sources, strict=True)) if has_loop(*both)]
        if rows and isinstance(generator, SequenceGenerator):
            again = {"id": sample["id"], "net_input": sample["net_input"]}
            again, forced = (utils.apply_to_sample(lambda t: t[rows], x) for x in (again, forced))
            generator.stops_loops = set(again["id"].tolist())
            found = super().inference_step(generator, models, again, **forced)
            generator.stops_loops = ()
            for row, beam in zip(rows, found, strict=True):
                beams[row] = beam
        return beams
