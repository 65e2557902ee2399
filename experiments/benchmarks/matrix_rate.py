"""The machine's best rate on a large matrix product, whichever library gives it."""

import time
from collections.abc import Callable

import torch

from wmt17_plugin.fast.precision import Int8Product, Product

ROWS, INPUTS, OUTPUTS = 1024, 2048, 4096


def best_rate(precision: str, device: str, threads: int) -> float:
    """Operations a second. Packing the weights and converting the inputs are not timed."""
    torch.set_num_threads(threads)
    rows = ROWS * (16 if device == "cuda" else 1)
    inputs, weight = (torch.rand(n, INPUTS, device=device) for n in (rows, OUTPUTS))
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    packed = Int8Product(weight, None, 1) if precision == "int8" else Product(weight, None, dtype)
    encoded, weight = packed.encode(inputs), weight.to(dtype)
    ways: list[Callable[[], torch.Tensor]] = [lambda: packed(encoded)]
    if precision != "int8":
        ways.append(lambda: encoded @ weight.T)

    def seconds(way: Callable[[], torch.Tensor]) -> float:
        start = time.perf_counter()
        way()[0, 0].item()  # which waits for a GPU
        return time.perf_counter() - start

    return 2 * rows * INPUTS * OUTPUTS / min(seconds(way) for way in ways * 4)
