"""The output layers' share of the loss, in parts that fit a CPU's cache.

Training needs only two numbers from each row of log probabilities: the reference's, and for label
smoothing their sum. `_ReducedLogProbs` finds them a slice of words at a time, and `_SummedLogs`
does the same for the case factor's normalisers, a block of rows at a time.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from wmt17_plugin.fast import precision as products
from wmt17_plugin.fast.hardware import graph_is_kept, take_saved
from wmt17_plugin.fast.precision import BF16_ALIGNMENT, Precision, multiply, rounded_up
from wmt17_plugin.model.output import FactoredOutput, WordSample, WordSoftmax, in_fp32

WORDS_IN_A_SLICE = 1024
NUMBERS_IN_A_BLOCK = 200_000
_NUMBERS_IN_A_GPUS_BLOCK = 100_000_000  # there a block only bounds the memory
_LOG2_E = 1 / math.log(2)


class FastWordSoftmax(WordSoftmax):
    precision: Precision

    def log_probs(self, features: Tensor) -> Tensor:
        if not self.precision.applies_to(self.weight):
            return super().log_probs(features)
        if self.training or torch.is_grad_enabled():
            return self.precision.linear(features, self.weight, self.bias, None).log_softmax(1)
        return self.scorer()(features)

    def scorer(self) -> Callable[[Tensor], Tensor]:
        if self.training or torch.is_grad_enabled() or not self.precision.applies_to(self.weight):
            return self.log_probs
        product = self.precision.product(self.weight, self.bias, self.input_bound)

        def log_probs(features: Tensor) -> Tensor:
            logits = product(features).float()
            return torch.log_softmax(logits, 1, out=logits)

        return log_probs

    def logits_of(self, words: Tensor) -> Callable[[Tensor], Tensor]:
        if not self.precision.applies_to(self.weight):
            return super().logits_of(words)
        return self.precision.prepare(self.weight[words], self.bias[words], self.input_bound)

    def reduced_log_probs(
        self,
        features: Tensor,
        words: Tensor,
        counts: Tensor | None,
        sample: WordSample | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        if sample or not torch.is_grad_enabled() or not self.precision.applies_to(self.weight):
            return super().reduced_log_probs(features, words, counts, sample)
        return self.reduced_by(self.weight, self.bias, features, words, counts)

    def reduced_by(
        self, weight: Tensor, bias: Tensor, features: Tensor, words: Tensor, counts: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        if not self.precision.applies_to(self.weight):
            return super().reduced_by(weight, bias, features, words, counts)
        rows, dtype = len(words), self.precision.dtype_on(features.device)
        if products.onednn_takes_unpacked(features.device, dtype):  # once, and not in every slice
            features, words = rounded_up(features), rounded_up(words)
        chosen, total = _ReducedLogProbs.apply(features, weight, bias, words, counts, dtype)
        return chosen[:rows], None if counts is None else total[:rows]


def _slices(weight: Tensor) -> list[slice]:
    size = WORDS_IN_A_SLICE if weight.is_cpu else len(weight)  # a GPU wants few, large kernels
    if weight.dtype == torch.bfloat16 and size > BF16_ALIGNMENT:
        size -= size % BF16_ALIGNMENT
    return [slice(start, min(start + size, len(weight))) for start in range(0, len(weight), size)]


def _places(words: Tensor, part: slice) -> tuple[tuple[Tensor, Tensor], Tensor]:
    """Each word's row and column in the slice [N, 1], and whether it is in the slice at all.

    They are for indexing, since `scatter_` would copy a whole slice of bf16 into fp32.
    """
    columns = words.clamp(part.start, part.stop - 1)
    rows = torch.arange(len(words), device=words.device)
    return (rows[:, None], columns[:, None] - part.start), (columns == words)[:, None]


class _ReducedLogProbs(torch.autograd.Function):
    """Keeps one [N, W] tensor in the products' own type, where autograd makes four in fp32.

    Each row's own word is worked out apart, in fp32: bf16 cannot tell its probability from 1.
    """

    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        weight: Tensor,
        bias: Tensor,
        words: Tensor,
        counts: Tensor | None,
        dtype: torch.dtype,
    ) -> tuple[Tensor, Tensor]:
        chosen, total = features.new_zeros(len(words), 1), features.new_zeros(len(words))
        counted = None
        if counts is not None:  # a sum of logits is one logit, of the summed weights
            counted = counts @ weight
            total = features @ counted + counts @ bias
        # In base 2, because torch's exp is MKL's, which is slow on AMD.
        inputs, bias = (features * _LOG2_E).to(dtype), (bias * _LOG2_E).to(dtype)
        weight, powers, slice_peaks, slice_sums = weight.to(dtype), [], [], []
        for part in _slices(weight):
            logits = multiply(inputs, weight[part].T, bias[part])
            places, is_here = _places(words, part)
            chosen.addcmul_(logits[places], is_here)
            slice_peaks.append(logits.amax(1, keepdim=True))
            power = logits.sub_(slice_peaks[-1]).exp2_()
            power[places] *= ~is_here
            powers.append(power)
            slice_sums.append(power.sum(1, keepdim=True))
        peaks, chosen = torch.stack(slice_peaks).float() / _LOG2_E, chosen / _LOG2_E
        others = (peaks + torch.stack(slice_sums).float().log()).logsumexp(0)
        normalisers = torch.logaddexp(others, chosen)
        chosen -= normalisers
        scales = (peaks - normalisers).exp()
        ctx.save_for_backward(features, weight, words, counts, counted, chosen.exp(), scales)
        ctx.powers = powers
        if counts is not None:
            total -= normalisers.squeeze(1) * counts.sum()
        return chosen.squeeze(1), total

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, chosen: Tensor, total: Tensor) -> tuple[Tensor | None, ...]:
        features, weight, words, counts, counted, probabilities, scales = ctx.saved_tensors
        normalisers = -(chosen if counts is None else chosen + total * counts.sum())[:, None]
        of_chosen = (chosen[:, None] + normalisers * probabilities).to(weight.dtype)
        of_features = chosen.new_zeros(features.shape)
        of_weight, of_bias = chosen.new_empty(weight.shape), chosen.new_empty(len(weight))
        inputs = features.T.contiguous().T.to(weight.dtype)  # so that no slice's product copies it
        scales = (scales * normalisers).to(weight.dtype)
        powers = take_saved(ctx, "powers")
        for part, power, scale in zip(_slices(weight), powers, scales, strict=True):
            logits = power * scale if graph_is_kept() else power.mul_(scale)
            places, is_here = _places(words, part)
            logits[places] += of_chosen * is_here
            of_bias[part] = logits.sum(0)
            of_features += multiply(logits, weight[part])
            of_weight[part] = products.summed_over_rows(logits, inputs)
        if counts is not None:
            of_features.addr_(total, counted)
            of_weight.addr_(counts, total @ features)
            of_bias.add_(counts * total.sum())
        return of_features, of_weight, of_bias, None, None, None


class FastFactoredOutput(FactoredOutput):
    def summed_logs(self, cases: Tensor, weights: Tensor, counts: Tensor) -> Tensor:
        sums: Tensor = _SummedLogs.apply(cases, weights, counts)
        return sums


def _rows(weights: Tensor) -> int:
    numbers = NUMBERS_IN_A_BLOCK if weights.is_cpu else _NUMBERS_IN_A_GPUS_BLOCK
    return max(1, numbers // weights.size(1))


class _SummedLogs(torch.autograd.Function):
    """Keeps nothing [N, W]: the product is so thin that it is cheaper to take again."""

    @staticmethod
    def forward(ctx: Any, cases: Tensor, weights: Tensor, counts: Tensor) -> Tensor:
        ctx.save_for_backward(cases, weights, counts)
        blocks = cases.split(_rows(weights))
        return torch.cat([(block @ weights).log_() @ counts for block in blocks])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        cases, weights, counts = ctx.saved_tensors
        counted, of_cases, of_weights = weights * counts, [], torch.zeros_like(weights)
        blocks = (each.split(_rows(weights)) for each in (cases, gradient[:, None]))
        with in_fp32(gradient.device):
            for block, scales in zip(*blocks, strict=True):
                inverses = (block @ weights).reciprocal_()
                of_cases.append((counted @ inverses.T).T * scales)
                of_weights.addmm_((block * scales).T, inverses)
        return torch.cat(of_cases), of_weights * counts, None
