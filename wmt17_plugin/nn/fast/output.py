"""Label smoothing's sum over every word's case normaliser, in cache-sized blocks of rows."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from wmt17_plugin.nn.output import FactoredOutput, in_fp32

NUMBERS_IN_A_BLOCK = 200_000
_NUMBERS_IN_A_GPUS_BLOCK = 100_000_000  # there a block only bounds the memory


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
