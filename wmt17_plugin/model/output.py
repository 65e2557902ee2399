"""Output layers: from the attentional vector to a distribution over the dictionary.

The paper predicts a lowercased word, and its case as a feature beside it. That is `FactoredOutput`:
a softmax over words, times a small one over the *variants* of a word, which are the casings that
the dictionary lists for it.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wmt17_plugin.model.options import ModelOptions
from wmt17_plugin.text.case import Case, FactoredVocabulary

# Keeps every word's normaliser above zero in fp32, so that every casing has a finite score.
_LOWEST_CASE_LOGIT = -60.0
_HAS_AUTOCAST_BY_DEVICE = torch.__version__ >= "2.4"


class VariantTable(nn.Module):
    """Which entries are casings of one word. K is the most variants that a word has.

    It follows from the dictionary, so none of it is saved.
    """

    word_of: Tensor  # [V]
    case_of: Tensor  # [V]
    slot_of: Tensor  # [V] an entry's column in `variants`
    variants: Tensor  # [W, K] each word's entries; spare columns repeat the first
    unused: Tensor  # [W, K] true on the spare columns
    entries_per_word: Tensor  # [W]
    entries_per_case: Tensor  # [C]

    def __init__(self, vocabulary: FactoredVocabulary) -> None:
        super().__init__()
        words, cases = np.array(vocabulary.words), np.array(vocabulary.cases)
        by_word, counts = words.argsort(kind="stable"), np.bincount(words)
        starts = counts.cumsum() - counts  # of each word's entries, in `by_word`
        slots = np.arange(counts.max())
        unused = slots >= counts[:, None]
        tables = {
            "word_of": words,
            "case_of": cases,
            "slot_of": by_word.argsort() - starts[words],
            "variants": by_word[starts[:, None] + np.where(unused, 0, slots)],
            "unused": unused,
            "entries_per_word": counts,
            "entries_per_case": np.bincount(cases, minlength=len(Case)),
        }
        self.first_variants = by_word[starts]  # [W] on the CPU, wherever the model is
        for name, values in tables.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)


class WordSample(NamedTuple):
    """The words that one update's softmax is taken over. It is not in the paper.

    They are the batch's own words, and others at random. Each stands for as many as the inverse of
    its chance, so that a sum over the sample estimates the sum over all words (Jean et al., 2015).
    """

    words: Tensor  # [K]
    weights: Tensor  # [K]
    places: Tensor  # [N] of each row's own word, in `words`

    @classmethod
    def draw(cls, own: Tensor, vocabulary: int, size: int) -> "WordSample | None":
        """None if `size` asks for all words.

        A dictionary lists the commonest words first, and those are the likeliest rivals.
        """
        if not 0 < size < vocabulary:
            return None
        chances = torch.arange(1, vocabulary + 1, device=own.device).rsqrt()
        chances = (chances * size / chances.sum()).clamp(max=1).index_fill(0, own, 1)
        is_drawn = torch.rand_like(chances) < chances
        (words,) = is_drawn.nonzero(as_tuple=True)
        return cls(words, 1 / chances[words], is_drawn.cumsum(0)[own] - 1)

    def weighted(self, counts: Tensor) -> Tensor:
        """[W] -> [K], with about the same sum."""
        return counts[self.words] * self.weights


class WordSoftmax(nn.Linear):
    """log P(word | h)"""

    input_bound: float | None = 1.0  # that of tanh; int8 scales its inputs by it

    def __init__(self, options: ModelOptions, width: int, words: int) -> None:
        super().__init__(width, words)
        self.options = options

    def log_probs(self, features: Tensor) -> Tensor:
        """[N, H] -> [N, W]"""
        return self.forward(features).float().log_softmax(1)

    def scorer(self) -> Callable[[Tensor], Tensor]:
        """`log_probs` for one search, during which the weights stay as they are."""
        return self.log_probs

    def logits_of(self, words: Tensor) -> Callable[[Tensor], Tensor]:
        """[N, H] -> the logits of just these words."""
        return partial(functional.linear, weight=self.weight[words], bias=self.bias[words])

    def reduced_log_probs(
        self,
        features: Tensor,
        words: Tensor,
        counts: Tensor | None,
        sample: WordSample | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        """Each row's log probability of its word [N], and its sum weighted by `counts` [W].

        With a `sample`, both are estimates.
        """
        if sample is None:
            return _reduced(self.log_probs(features), words, counts)
        log_weights, counts = (
            sample.weights.log(),
            None if counts is None else sample.weighted(counts),
        )
        weight, bias = (each.index_select(0, sample.words) for each in (self.weight, self.bias))
        chosen, total = self.reduced_by(weight, bias + log_weights, features, sample.places, counts)
        return chosen, None if total is None or counts is None else total - counts @ log_weights

    def reduced_by(
        self, weight: Tensor, bias: Tensor, features: Tensor, words: Tensor, counts: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """`reduced_log_probs`, by these weights."""
        logits = functional.linear(features, weight, bias)
        return _reduced(logits.float().log_softmax(1), words, counts)


class ProjectedSoftmax(nn.Module):
    """For a softmax that shares the embeddings' matrix, where that is not as wide as h."""

    def __init__(self, options: ModelOptions, softmax: WordSoftmax) -> None:
        super().__init__()
        self.projection = nn.Linear(options.hidden_size, softmax.in_features, bias=False)
        self.softmax, self.out_features = softmax, softmax.out_features
        softmax.input_bound = None

    def log_probs(self, features: Tensor) -> Tensor:
        return self.softmax.log_probs(self.projection(features))

    def scorer(self) -> Callable[[Tensor], Tensor]:
        scorer = self.softmax.scorer()
        return lambda features: scorer(self.projection(features))

    def reduced_log_probs(
        self,
        features: Tensor,
        words: Tensor,
        counts: Tensor | None,
        sample: WordSample | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        return self.softmax.reduced_log_probs(self.projection(features), words, counts, sample)


Softmax = WordSoftmax | ProjectedSoftmax


def word_softmax(options: ModelOptions, embeddings: nn.Embedding) -> Softmax:
    """A softmax over the words of the target's `embeddings`, whose matrix it may share."""
    if not (options.share_all_embeddings or options.share_decoder_input_output_embed):
        return WordSoftmax(options, options.hidden_size, embeddings.num_embeddings)
    tied = WordSoftmax(options, options.embed_dim, embeddings.num_embeddings)
    tied.weight = embeddings.weight
    return tied if options.embed_dim == options.hidden_size else ProjectedSoftmax(options, tied)


class UnfactoredOutput(nn.Module):
    """One softmax over the cased dictionary, for `--no-case-factor`."""

    def __init__(self, options: ModelOptions, words: Softmax) -> None:
        super().__init__()
        self.options, self.words = options, words

    def forward(self, features: Tensor) -> Tensor:
        """[N, H] -> log probabilities [N, V]."""
        return self.words.log_probs(features)

    def target_log_probs(
        self, features: Tensor, targets: Tensor, with_total: bool, sampled_words: int = 0
    ) -> tuple[Tensor, Tensor | None]:
        """As `FactoredOutput.target_log_probs`."""
        sample = WordSample.draw(targets, self.words.out_features, sampled_words)
        counts = torch.ones(self.words.out_features, device=targets.device) if with_total else None
        return self.words.reduced_log_probs(features, targets, counts, sample)


class FactoredOutput(nn.Module):
    """log P(entry | h) = log P(word | h) + log P(case | word, h).

    A variant's case logit is a projection of h for its case, plus a bias of its own. It is
    normalised over the variants of its word.
    """

    def __init__(self, options: ModelOptions, entries: FactoredVocabulary, words: Softmax) -> None:
        super().__init__()
        self.options, self.table, self.words = options, VariantTable(entries), words
        self.cases = nn.Linear(options.hidden_size, len(Case), bias=False)
        self.variant_bias = nn.Parameter(torch.zeros(len(entries.words)))

    def forward(self, features: Tensor) -> Tensor:
        """[N, H] -> log probabilities [N, V]."""
        case_logits, bias = self.case_logits(features), self._shifted_bias()
        with in_fp32(features.device):
            normalisers = case_logits.exp() @ self._case_weights(bias)
        per_word = self.words.log_probs(features) - normalisers.log()
        expanded = per_word.gather(1, self.table.word_of.expand(len(features), -1))
        case_columns = functional.one_hot(self.table.case_of, len(Case)).T.float()
        return expanded.add_(bias).addmm_(case_logits, case_columns)

    def target_log_probs(
        self, features: Tensor, targets: Tensor, with_total: bool, sampled_words: int = 0
    ) -> tuple[Tensor, Tensor | None]:
        """Two reductions of `forward`'s rows, without building anything [N, V].

        They are each target's log probability [N], and, for label smoothing, the sum over the
        whole dictionary [N]. With `sampled_words`, both are estimates from a `WordSample`.
        """
        table = self.table
        words, case_logits = table.word_of[targets], self.case_logits(features)
        entries_per_word = table.entries_per_word.float() if with_total else None
        sample = WordSample.draw(words, self.words.out_features, sampled_words)
        chosen, total = self.words.reduced_log_probs(features, words, entries_per_word, sample)
        chosen = chosen + _pick(self.case_log_probs(case_logits, words), table.slot_of[targets])
        if total is None or entries_per_word is None:
            return chosen, None
        bias = self._shifted_bias()
        entries_per_case = table.entries_per_case.float()
        with in_fp32(features.device):
            weights = self._case_weights(bias)
            if sample is not None:
                weights, entries_per_word = (
                    weights[:, sample.words],
                    sample.weighted(entries_per_word),
                )
            normalisers = self.summed_logs(case_logits.exp(), weights, entries_per_word)
            return chosen, total - normalisers + case_logits @ entries_per_case + bias.sum()

    def case_logits(self, features: Tensor) -> Tensor:
        """[N, H] -> [N, C], at most zero."""
        logits: Tensor = self.cases(features)
        return logits.float().log_softmax(1).clamp(min=_LOWEST_CASE_LOGIT)

    def case_log_probs(self, case_logits: Tensor, words: Tensor) -> Tensor:
        """log P(variant | word, h) [N, K] for one word a row, laid out as `table.variants`."""
        variants = self.table.variants[words]
        logits = case_logits.gather(1, self.table.case_of[variants]) + self.variant_bias[variants]
        return logits.masked_fill(self.table.unused[words], -torch.inf).log_softmax(1)

    def summed_logs(self, cases: Tensor, weights: Tensor, counts: Tensor) -> Tensor:
        """[N, C], [C, W] and [W] -> [N]"""
        return (cases @ weights).log() @ counts

    def _shifted_bias(self) -> Tensor:
        """The biases [V] less the largest of their word, which normalising cancels."""
        bias = self.variant_bias.float()
        return bias - bias.detach()[self.table.variants].amax(1)[self.table.word_of]

    def _case_weights(self, bias: Tensor) -> Tensor:
        """[C, W]. exp(case logits) @ this is Σ exp(case logit + bias) over each word's variants."""
        weights = bias.new_zeros(len(Case), len(self.table.variants))
        return weights.index_put((self.table.case_of, self.table.word_of), bias.exp(), True)


Output = FactoredOutput | UnfactoredOutput


def is_autocast(device: torch.device) -> bool:
    if _HAS_AUTOCAST_BY_DEVICE:
        return torch.is_autocast_enabled(device.type)
    return torch.is_autocast_cpu_enabled() if device.type == "cpu" else torch.is_autocast_enabled()


def in_fp32(device: torch.device) -> AbstractContextManager[object]:
    """Switch off autocast, in whose fp16 an unlikely case gets 0, and a long sum infinity."""
    return torch.autocast(device.type, enabled=False) if is_autocast(device) else nullcontext()


def _reduced(
    log_probs: Tensor, words: Tensor, counts: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    return _pick(log_probs, words), None if counts is None else (log_probs * counts).sum(1)


def _pick(rows: Tensor, columns: Tensor) -> Tensor:
    return -functional.nll_loss(rows, columns, reduction="none")
