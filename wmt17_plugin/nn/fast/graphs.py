"""CUDA graphs. Launching a step's kernels takes the host far longer than the GPU needs for them.

So a loop runs its first step as usual, captures the second, and replays that for all the others.
A graph serves one batch: capturing costs little more than a step, and batches keep their shapes.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache
from threading import Lock
from typing import Any

import torch
from torch import Tensor

from wmt17_plugin.nn.fast.arithmetic import warn_once
from wmt17_plugin.nn.fast.fused_cell import has_fused_cell

# Each device's last graph keeps its memory pool for the next. With it is the largest size so far.
_last: dict[torch.device, tuple["torch.cuda.CUDAGraph", int]] = {}
_turns: dict[torch.device, AbstractContextManager[bool]] = defaultdict(Lock)
_one_capture_at_a_time = Lock()


def turn_on(device: torch.device) -> AbstractContextManager[bool]:
    """To be held from a capture to its last replay, since a device's graphs share their memory."""
    with _one_capture_at_a_time:
        return _turns[device]


class Graph:
    """It is of no use once the device has another."""

    def __init__(self, step: Callable[[], Tensor], device: torch.device, size: int) -> None:
        """`step` is recorded, and not run. The caller keeps alive every tensor that it reads.

        It must not wait for the device. `size` is about how many numbers it makes.
        """
        with _one_capture_at_a_time, torch.cuda.stream(_capturing_stream(device)):
            # A pool never shrinks, and a capture cannot take memory from torch's cache.
            if device in _last and size <= _last[device][1]:
                with suppress(torch.cuda.OutOfMemoryError):
                    self._capture(step, _last[device][0].pool())
                    _last[device] = self._graph, _last[device][1]
                    return
            _last.pop(device, None)
            vars(self).clear()  # a capture that failed holds the pool too
            torch.cuda.empty_cache()
            self._capture(step, None)
            _last[device] = self._graph, size

    def replay(self) -> Tensor:
        """The step's result, which the next replay overwrites."""
        self._graph.replay()
        return self._result

    def _capture(self, step: Callable[[], Tensor], pool: Any) -> None:
        self._graph = torch.cuda.CUDAGraph()
        with torch.inference_mode(False):  # it makes tensors that a training would write to
            self._graph.capture_begin(pool, capture_error_mode="thread_local")
        try:
            self._result = step()
        finally:
            self._graph.capture_end()


def scan(
    step: Callable[..., Tensor],
    inputs: Sequence[Tensor | None],
    sizes: list[int],
    out: Tensor,
    backwards: bool = False,
) -> None:
    """Run `step` on each step's rows of the packed `inputs`, and put its results into `out`.

    It always gets a row for every sentence. Those that have ended keep their last inputs, and going
    backwards those that have not begun have zeros.
    """
    buffers = [x if x is None else x.new_zeros(sizes[0], x.size(1)) for x in inputs]
    running = {size: [x[:size] for x in buffers if x is not None] for size in set(sizes)}
    by_step = (each.split(sizes) for each in (out, *inputs) if each is not None)
    steps = list(zip(sizes, *by_step, strict=True))
    graph = None
    with turn_on(out.device):
        for done, (size, written, *read) in enumerate(reversed(steps) if backwards else steps):
            torch._foreach_copy_(running[size], read)
            if done == 1 and not out.is_cpu:
                graph = Graph(lambda: step(*buffers), out.device, sizes[0] * out.size(1))
            result = graph.replay() if graph else step(*buffers)
            written.copy_(result[:size])


@cache
def has_graphs(device: torch.device) -> bool:
    """Whether a trial is replayed rightly. The graphs' steps need the fused cell too."""
    if not has_fused_cell(device):
        return False
    inputs = torch.arange(6.0, device=device).view(3, 2)
    out = torch.zeros_like(inputs)
    try:
        scan(lambda rows: rows + 1, [inputs], [1, 1, 1], out)
        problem = None if torch.equal(out, inputs + 1) else "a wrong result"
    except Exception as error:  # another maker's device, a torch before 2.1, or another allocator
        problem = str(error).partition("\n")[0]
    if problem and device.type == "cuda":
        warn_once(f"CUDA graphs do not work here ({problem}), so the GPU is used more slowly.")
    return problem is None


@cache
def _capturing_stream(device: torch.device) -> "torch.cuda.Stream":
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
