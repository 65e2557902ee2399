"""Our search in fairseq's commands.

In fairseq's own beam search, the casings of one word would crowd the beam. So our model gets one of
two searches in which they take one place. `WordSequenceGenerator` hands a whole batch to
`wmt17_plugin.search`, which is fast. Where an option needs a score for every casing, as a prefix or
a temperature does, fairseq's own loop runs with `WordBeamSearch` as its step.

`limit_by_sentence` makes a translation independent of its batch, for any architecture.
"""

import math
from collections.abc import Callable, Container, Sequence
from functools import cached_property
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np
import torch
from fairseq import utils
from fairseq.data import Dictionary
from fairseq.search import BeamSearch
from fairseq.sequence_generator import SequenceGenerator, SequenceGeneratorWithAlignment
from torch import Tensor

from wmt17_plugin.fast.ensemble import TorchBackend
from wmt17_plugin.fast.precision import fingerprint
from wmt17_plugin.model.output import VariantTable
from wmt17_plugin.runtime.export import cached_graphs, key_of_network
from wmt17_plugin.runtime.graphs import Graphs, is_network_patched
from wmt17_plugin.runtime.session import RuntimeBackend
from wmt17_plugin.search.beam_search import PRUNING, Hypothesis, SearchOptions, search
from wmt17_plugin.search.beams import Backend
from wmt17_plugin.search.repetition import Allowed, LoopRule, allowed_by
from wmt17_plugin.text.encoder import EOS, PAD, UNK

Made = TypeVar("Made")

# By an ensemble's first model: the state of the weights, and what was made from them.
_kept: WeakKeyDictionary[Any, tuple[object, Any]] = WeakKeyDictionary()


def kept_for(models: Sequence[Any], make: Callable[[], Made], *key: object) -> Made:
    """`make()`, kept until the weights or `key` change. A hub's every call has a new generator."""
    state = key, [fingerprint(each) for model in models for each in model.parameters()]
    if _kept.get(models[0], [None])[0] != state:
        _kept[models[0]] = state, make()
    return cast(Made, _kept[models[0]][1])


def choose_search(generator: Any, models: Sequence[Any]) -> None:
    """Turn the generator that fairseq has built into the best of ours that serves its options."""
    is_beam_search = type(getattr(generator, "search", None)) is BeamSearch
    has_case_factor = {getattr(model, "has_case_factor", None) for model in models}
    are_ours = is_beam_search and has_case_factor in ({True}, {False})  # and alike
    if are_ours and models[0].has_case_factor:
        generator.search = WordBeamSearch(generator.tgt_dict, models[0].decoder.output.table)
    by_word = are_ours and not _needs_fairseqs_loop(generator, models[0])
    aligns_by_attention = (
        type(generator) is SequenceGeneratorWithAlignment
        and generator.extract_alignment is utils.extract_hard_alignment
        and not any(getattr(model, "full_context_alignment", False) for model in models)
    )
    if aligns_by_attention:
        generator.__class__ = AligningWordGenerator if by_word else AligningGenerator
    elif by_word and type(generator) is SequenceGenerator:
        generator.__class__ = WordSequenceGenerator
    if isinstance(generator, WordSequenceGenerator) and models[0].takes_shortcuts:
        generator.by_sentence = models[0].encoder.dictionary


def _needs_fairseqs_loop(generator: Any, model: Any) -> bool:
    return bool(
        generator.temperature != 1
        or generator.repeat_ngram_blocker is not None
        or generator.lm_model is not None
        or getattr(generator, "token_indices_to_suppress", None) is not None
        or (generator.pad, generator.eos, generator.unk) != (PAD, EOS, UNK)
        or model.encoder.dictionary.pad() != PAD
        or model.decoder.output.words.out_features <= 2 * generator.beam_size + 2
    )


class WordBeamSearch(BeamSearch):
    """A step of fairseq's own search, with at most one candidate for a word and a hypothesis."""

    def __init__(self, dictionary: Dictionary, table: VariantTable) -> None:
        super().__init__(dictionary)
        self.table = table

    def step(
        self, step: int, lprobs: Tensor, scores: Tensor, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor, Tensor]:
        """A word's likeliest casing stands for it, with the word's whole probability.

        `lprobs` is [B, beam, V]. The results are the best continuations' scores, their entries and
        the hypotheses that they continue, each [B, 2 * beam] since half may end the sentence.
        """
        table, words, count = self.table, len(self.table.variants), 2 * lprobs.size(1)
        if step == 0:  # the hypotheses are still all the same
            lprobs = lprobs[:, :1]
        # Shifted, so that a forced token of tiny probability does not underflow.
        peak = lprobs.amax(2, keepdim=True).nan_to_num(neginf=0.0)
        mass = lprobs.new_zeros(*lprobs.shape[:2], words)
        mass.scatter_add_(2, table.word_of.expand_as(lprobs), (lprobs - peak).exp_())
        totals = mass.log_().add_(peak + scores[:, :, step - 1 : step] if step else peak).flatten(1)

        best, places = totals.topk(min(count, totals.size(1)))
        hypotheses, variants = places // words, table.variants[places % words]
        rows = torch.arange(len(lprobs), device=lprobs.device)[:, None, None]
        casings = lprobs[rows, hypotheses[:, :, None], variants].argmax(2, keepdim=True)
        return best, variants.gather(2, casings).squeeze(2), hypotheses


class WordSequenceGenerator(SequenceGenerator):
    """The same result from our own search, which is faster, wherever no token is forced."""

    by_sentence: Dictionary | None = None  # the source's, once `limit_by_sentence` has set it
    stops_loops: Container[int] = ()  # in the sentences with these ids

    def _generate(self, sample: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        source, first = sample["net_input"]["src_tokens"], self.model.models[0]
        limits = max_lengths(self, sample)
        is_forced = any(forced is not None for forced in (*args, *kwargs.values()))
        if is_forced or self.min_len > min(limits):  # which fairseq refuses
            return super()._generate(sample, *args, **kwargs)
        options = SearchOptions(
            beam=self.beam_size,
            max_lengths=limits,
            length_penalty=self.len_penalty if self.normalize_scores else 0.0,
            min_length=self.min_len,
            unk_penalty=self.unk_penalty,
            repeats=_repeats(self, sample, everywhere=first.takes_shortcuts),
            symbols=self.tgt_dict.symbols,
            pruning=PRUNING if first.takes_shortcuts else None,
            uses_shortlist=first.takes_shortcuts,
        )
        beams = search(self._backend, source.cpu().numpy(), options)
        return [list(map(_as_fairseqs, beam)) for beam in beams]

    @cached_property
    def _backend(self) -> Backend:
        models, shortlist = self.model.models, self.model.models[0].shortlist
        precisions = {model.runtime_precision() for model in models}
        if len(precisions) > 1 or None in precisions or is_network_patched():
            return TorchBackend([model.parts() for model in models], shortlist)
        return kept_for(models, lambda: _on_the_runtime(models), precisions, id(shortlist))


def _on_the_runtime(models: Sequence[Any]) -> Backend:
    graphs, shortlist = [], models[0].shortlist
    for model in models:
        key = key_of_network(model.parts())
        if not (found := Graphs.find(key, model.checkpoint) or cached_graphs(model.parts(), key)):
            return TorchBackend([model.parts() for model in models], shortlist)
        graphs.append(found)
    return RuntimeBackend(graphs, models[0].runtime_precision(), shortlist)


def _as_fairseqs(found: Hypothesis) -> dict[str, Tensor]:
    return {
        "tokens": torch.from_numpy(found.tokens),
        "score": torch.tensor(found.score),
        "attention": torch.from_numpy(found.attention.T),
        "alignment": torch.empty(0),
        "positional_scores": torch.from_numpy(found.token_scores),
    }


class AligningGenerator(SequenceGenerator):
    """`--print-alignment hard`. fairseq's own is slow, and fails on a model without attention."""

    by_sentence: Dictionary | None = None

    @torch.no_grad()
    def generate(self, models: Any, sample: dict[str, Any], **kwargs: Any) -> Any:
        finalized = self._generate(sample, **kwargs)
        move_to_cpu(finalized)
        sources = sample["net_input"]["src_tokens"].cpu()
        for source, hypotheses in zip(sources, finalized, strict=True):
            is_read = source != self.pad
            is_subword = source[is_read] != self.eos
            for each in hypotheses:
                weights = attention_on(is_read, each)
                weights = torch.empty(0, 0) if weights is None else weights[is_subword, :-1]
                if self.by_sentence and weights.numel():
                    weights = weights[:, each["tokens"][:-1] != self.tgt_dict.bos()]
                attended = weights.argmax(0).tolist() if weights.numel() else []
                each["alignment"] = [(read, place) for place, read in enumerate(attended)]
        return finalized


class AligningWordGenerator(AligningGenerator, WordSequenceGenerator):
    """Our search, with hard alignments."""


def move_to_cpu(finalized: Sequence[Sequence[dict[str, Any]]]) -> None:
    """Move hypotheses with one wait for each field. Reading them one by one would have hundreds."""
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
    """A hypothesis's attention [S, T], without the source's padding, where `is_read` is false."""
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
        both = zip(max_lengths(generator, sample), _repeats(generator, sample), strict=True)
        limits.clear()
        limits.update(zip(sentence_ids(sample), both, strict=True))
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


def max_lengths(generator: Any, sample: dict[str, Any]) -> list[int]:
    """For each translation: by its own source, or else as in fairseq, by the batch's longest."""
    a, b, given = generator.max_len_a, generator.max_len_b, sample["net_input"]
    size, width = given["src_tokens"].shape
    if not getattr(generator, "by_sentence", None):
        return [min(int(a * width + b), generator.max_len - 1)] * int(size)
    limits = (max(int(a * each + b), generator.min_len) for each in given["src_lengths"].tolist())
    return [min(each, generator.max_len - 1) for each in limits]


def _repeats(
    generator: Any, sample: dict[str, Any], everywhere: bool = False
) -> list[Allowed | None]:
    """The repeats that each sentence's translation may have, or None where it may loop."""
    sources = sample["net_input"]["src_tokens"]
    if not (everywhere or generator.stops_loops):
        return [None] * len(sources)
    stops = [everywhere or each in generator.stops_loops for each in sentence_ids(sample)]
    pairs = zip(sources.cpu(), stops, strict=True)
    return [allowed_by(subwords(row, generator.by_sentence)) if on else None for row, on in pairs]


def sentence_ids(sample: dict[str, Any]) -> Sequence[int]:
    """As fairseq's search numbers the sentences. fairseq-interactive's samples have no ids."""
    count = len(sample["net_input"]["src_tokens"])
    return sample["id"].tolist() if "id" in sample else range(count)


def subwords(tokens: Tensor, dictionary: Dictionary) -> list[str]:
    marks = dictionary.pad(), dictionary.eos()
    return [dictionary[n] for n in tokens.tolist() if n not in marks]
