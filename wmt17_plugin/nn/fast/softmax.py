"""The softmax over words and its loss as one function, a cache-sized slice of words at a time."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from wmt17_plugin.nn.fast.arithmetic import Arithmetic
from wmt17_plugin.nn.fast.memory import graph_is_kept
from wmt17_plugin.nn.fast.products import (
    multiply,
    onednn_takes_unpacked,
    rounded_up,
    summed_over_rows,
)
from wmt17_plugin.nn.output import WordSoftmax

WORDS_IN_A_SLICE = 1024
_LOG2_E = 1 / math.log(2)


class FastWordSoftmax(WordSoftmax):
    def __init__(self, *args: Any, arithmetic: Arithmetic) -> None:
        super().__init__(*args)
        self.arithmetic = arithmetic

    def log_probs(self, features: Tensor) -> Tensor:
        if not self.arithmetic.applies_to(self.weight):
            return super().log_probs(features)
        if self.training or torch.is_grad_enabled():
            return self.arithmetic.linear(features, self.weight, self.bias, None).log_softmax(1)
        product = self.arithmetic.product(self.weight, self.bias, self.input_bound)
        logits = product(features).float()
        return torch.log_softmax(logits, 1, out=logits)

    def reduced_log_probs(
        self, features: Tensor, words: Tensor, counts: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        if not torch.is_grad_enabled() or not self.arithmetic.applies_to(self.weight):
            return super().reduced_log_probs(features, words, counts)
        rows, dtype = len(words), self.arithmetic.dtype_on(features.device)
        if onednn_takes_unpacked(features.device, dtype):  # once, and not in every slice's products
            features, words = rounded_up(features), rounded_up(words)
        chosen, total = _ReducedLogProbs.apply(
            features, self.weight, self.bias, words, counts, dtype
        )
        return chosen[:rows], None if counts is None else total[:rows]


def _slices(weight: Tensor) -> list[slice]:
    size = WORDS_IN_A_SLICE if weight.is_cpu else len(weight)  # a GPU wants few, large kernels
    return [slice(start, min(start + size, len(weight))) for start in range(0, len(weight), size)]


def _places(words: Tensor, part: slice) -> tuple[Tensor, Tensor]:
    """Each word's column in the slice [N, 1], and whether it is in the slice at all."""
    columns = words.clamp(part.start, part.stop - 1)
    return columns[:, None] - part.start, (columns == words)[:, None]


class _ReducedLogProbs(torch.autograd.Function):
    """Keeps one [N, W] tensor, where autograd makes four."""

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
        rows, parts = len(features), _slices(weight)
        chosen, total = features.new_zeros(rows, 1), features.new_zeros(rows)
        features, weight, bias = features.to(dtype), weight.to(dtype), bias.to(dtype)
        # exp(logit − its slice's peak). In one block, which leaves no small gaps in the heap.
        powers, slice_peaks, slice_sums = total.new_empty(rows * len(weight)), [], []
        for part in parts:
            logits = multiply(features, weight[part].T, bias[part]).float()
            columns, is_here = _places(words, part)
            chosen.addcmul_(logits.gather(1, columns), is_here)
            if counts is not None:
                total.addmv_(logits, counts[part])
            slice_peaks.append(logits.amax(1, keepdim=True))
            power = powers[rows * part.start : rows * part.stop].view(rows, -1)
            # In base 2, because torch's exp is MKL's, which is slow on AMD.
            torch.add(slice_peaks[-1] * -_LOG2_E, logits, alpha=_LOG2_E, out=power)
            slice_sums.append(power.exp2_().sum(1, keepdim=True))
        peaks = torch.stack(slice_peaks)
        normalisers = (peaks + torch.stack(slice_sums).log()).logsumexp(0)
        ctx.save_for_backward(features, weight, words, counts, (peaks - normalisers).exp(), powers)
        if counts is not None:
            total -= normalisers.squeeze(1) * counts.sum()
        return (chosen - normalisers).squeeze(1), total

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, chosen: Tensor, total: Tensor) -> tuple[Tensor | None, ...]:
        features, weight, words, counts, scales, powers = ctx.saved_tensors
        rows = len(features)
        normalisers = -(chosen if counts is None else chosen + total * counts.sum())
        of_features = chosen.new_zeros(features.shape)
        of_weight, of_bias = chosen.new_empty(weight.shape), chosen.new_empty(len(weight))
        # In fp32, the layout in which no slice's product copies it.
        inputs = features.T.contiguous().T if features.dtype == torch.float32 else features
        scales = scales * normalisers[:, None]
        for part, scale in zip(_slices(weight), scales, strict=True):
            power = powers[rows * part.start : rows * part.stop].view(rows, -1)
            logits = power * scale if graph_is_kept() else power.mul_(scale)
            columns, is_here = _places(words, part)
            logits.scatter_add_(1, columns, chosen[:, None] * is_here)
            if counts is not None:
                logits.addr_(total, counts[part])
            torch.sum(logits, 0, out=of_bias[part])
            logits = logits.to(weight.dtype)
            of_features += multiply(logits, weight[part])
            of_weight[part] = summed_over_rows(logits, inputs)
        return of_features, of_weight, of_bias, None, None, None
