"""CUDA graphs. Launching a step's kernels takes the host far longer than the GPU needs for them.

So a loop runs its first step as usual, captures the second, and replays that for all the others.
A graph serves one batch. Capturing costs little more than a step, and no shape needs padding.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from threading import Lock

import torch
from torch import Tensor

from wmt17_plugin.nn.fast.arithmetic import warn_once
from wmt17_plugin.nn.fast.fused_cell import has_fused_cell

# Graphs that are done with, each with the largest size that its memory pool has served.
_idle: dict[torch.device, list[tuple["torch.cuda.CUDAGraph", int]]] = defaultdict(list)
_one_capture_at_a_time = Lock()


class Graph:
    def __init__(self, step: Callable[[], Tensor], device: torch.device, size: int) -> None:
        """`step` is recorded, and not run. The caller keeps alive every tensor that it reads.

        It must not wait for the device. `size` is about how many numbers it makes.
        """
        self._idle, self._graph = _idle[device], None
        with _one_capture_at_a_time, torch.cuda.stream(_capturing_stream(device)):
            earlier, served = self._idle.pop() if self._idle else (None, 0)
            if size > served:  # a pool never shrinks, and a capture cannot free memory for itself
                earlier = None
                torch.cuda.empty_cache()
            graph, pool = torch.cuda.CUDAGraph(), earlier.pool() if earlier else None
            with torch.inference_mode(False):  # it makes tensors that a training would write to
                graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                self._result = step()
            finally:
                graph.capture_end()
            del earlier
        self._graph, self._size = graph, max(size, served)

    def __del__(self) -> None:
        if self._graph:
            self._idle.append((self._graph, self._size))

    def replay(self) -> Tensor:
        """The step's result, which the next replay overwrites."""
        assert self._graph
        self._graph.replay()
        return self._result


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
    for turn, (size, written, *read) in enumerate(reversed(steps) if backwards else steps):
        torch._foreach_copy_(running[size], read)
        if turn == 1:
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
    except Exception as error:  # another maker's device, an old torch, or another allocator
        problem = str(error).partition("\n")[0]
    if problem and device.type == "cuda":
        warn_once(f"CUDA graphs do not work here ({problem}), so the GPU is used more slowly.")
    return problem is None


@cache
def _capturing_stream(device: torch.device) -> "torch.cuda.Stream":
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
