"""The large tensors of a training step: cheap to touch for the first time, and freed early."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

_HUGE_PAGES_FROM = 4 << 20  # bytes
_CACHE_LINE = 64


def empty(like: Tensor, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """An uninitialised tensor on `like`'s device.

    A fresh page costs the kernel more than the arithmetic that fills it. numpy asks Linux for huge
    pages, which torch does only for a whole process.
    """
    size = math.prod(shape) * dtype.itemsize
    if like.device.type != "cpu" or size < _HUGE_PAGES_FROM:
        return like.new_empty(shape, dtype=dtype)
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return torch.from_numpy(memory[start : start + size]).view(dtype).view(shape)


def take(context: Any, name: str) -> Any:
    """What a forward pass left on its autograd context, freed as autograd frees saved tensors."""
    value = getattr(context, name)
    if not torch._C._autograd._get_current_graph_task_keep_graph():  # type: ignore[attr-defined]
        delattr(context, name)
    return value
