"""The memory of a training step: given back to malloc early, and never to the kernel."""

import ctypes
import os
import platform
from functools import cache
from typing import Any

import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_LARGEST_KEPT = 32 << 20  # bytes. Larger blocks seldom find a gap, and would only grow the heap


@cache
def keep_freed_memory() -> None:
    """glibc unmaps each large tensor, and faulting its pages in again takes a tenth of a step.

    A user's own settings of malloc are left alone.
    """
    is_set = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not is_set:
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)


def graph_is_kept() -> bool:
    """Whether this backward pass may be repeated, and so must not overwrite what was saved."""
    ask = getattr(torch._C._autograd, "_get_current_graph_task_keep_graph", None)
    return ask is None or bool(ask())  # an old torch cannot tell


def take_saved(context: Any, name: str) -> Any:
    """What a forward pass left on its autograd context, freed as autograd frees saved tensors."""
    value = getattr(context, name)
    if not graph_is_kept():
        delattr(context, name)
    return value
