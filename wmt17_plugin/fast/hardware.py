"""What this machine does well, and how a training step uses its memory."""

import ctypes
import os
import platform
from functools import cache
from pathlib import Path
from typing import Any

import torch

from wmt17_plugin.fast import onednn

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_LARGEST_KEPT = 32 << 20  # bytes. Larger blocks seldom find a gap, and would only grow the heap


@cache
def cpu_features() -> tuple[str, ...]:
    """The instruction sets of this CPU that decide our speed."""
    names = ("avx2", "avx512", "avx512_bf16", "vnni", "amx_tile")
    return tuple(name for name in names if getattr(torch.cpu, f"_is_{name}_supported", bool)())


def has_onednn(device: torch.device) -> bool:
    """Whether torch's own copy of oneDNN can hold weights in the layout that it multiplies."""
    is_enabled = bool(torch.backends.mkldnn.enabled)
    return device.type == "cpu" and is_enabled and onednn.works()


def has_fast_mkl(device: torch.device) -> bool:
    """MKL, which is behind torch's fp32 products and tanh, is at its best on Intel's CPUs alone."""
    return device.type == "cpu" and _is_mkl_on_intel()


def supports(precision: str, device: torch.device) -> bool:
    """Whether the device works in that precision itself. Emulation is slower than fp32."""
    if precision == "int8":
        return has_onednn(device)
    if precision == "bf16" and device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    if precision == "bf16":
        return has_onednn(device) and "avx512_bf16" in cpu_features()
    return True


def fastest_precision(device: torch.device, decoding: bool) -> str:
    """What `auto` means."""
    choices = ("int8", "bf16", "fp32") if decoding else ("bf16", "fp32")
    return next(choice for choice in choices if supports(choice, device))


@cache
def _is_mkl_on_intel() -> bool:
    # By the maker, and not by a timing: a resumed run must round as the first part did.
    listing = Path("/proc/cpuinfo")
    description = listing.read_text() if listing.exists() else platform.processor()
    return bool(torch.backends.mkl.is_available()) and "GenuineIntel" in description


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
