"""The operators of torch's own copy of oneDNN, which its compiler uses. They are not public."""

import platform
from functools import cache
from typing import Any

import torch
from torch import Tensor

UINT8_ZERO = 128
_TYPICAL_ROWS = 64


def pack(weight: Tensor) -> Any:
    return torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    # With gaps between a weight's rows or columns, oneDNN takes a kernel that is hundreds of times
    # slower. The copy keeps their order.
    if not (weight.is_mkldnn or weight.is_contiguous() or weight.T.is_contiguous()):
        weight = weight.clone()
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise.default(
        inputs, weight, bias, "none", [], ""
    )
    return outputs


def pack_int8(levels: Tensor) -> Any:
    shape = [_TYPICAL_ROWS, levels.size(1)]
    return torch.ops.onednn.qlinear_prepack(levels.to(torch.int8).contiguous(), shape)


def int8_linear(inputs: Tensor, scale: float, *weights_and_bias: Tensor | None) -> Tensor:
    outputs: Tensor = torch.ops.onednn.qlinear_pointwise.default(
        inputs, scale, UINT8_ZERO, *weights_and_bias, 1.0, 0, torch.float32, "none", [], ""
    )
    return outputs


@cache
def most_levels() -> int:
    """127, or 63 on a CPU without VNNI, which adds pairs of products in 16 bits and saturates."""
    return 127 if _multiplies_int8(127) else 63


def _multiplies_int8(level: int) -> bool:
    size = _TYPICAL_ROWS
    weights = (pack_int8(torch.full((size, size), level)), torch.ones(size))
    inputs = torch.full((size, size), 255, dtype=torch.uint8)
    sums = int8_linear(inputs, 1.0, *weights, torch.zeros(size, dtype=torch.long), None)
    return bool((sums == level * 127 * size).all())


@cache
def works() -> bool:
    """Any release of torch may change them, and the self-check's model is too narrow to call them.

    So each is tried once. Before 2.6 they took other arguments.
    """
    if platform.machine().lower() not in ("x86_64", "amd64") or torch.__version__ < "2.6":
        return False
    weight = torch.arange(6.0).view(2, 3)
    try:
        products = (linear(torch.eye(3), each, None) for each in (weight, pack(weight)))
        return all(each.equal(weight.T) for each in products) and _multiplies_int8(63)
    except (AttributeError, RuntimeError, TypeError):
        return False
