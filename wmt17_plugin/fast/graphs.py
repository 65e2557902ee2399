"""CUDA graphs. Launching a step's kernels takes the host far longer than the GPU needs for them.

So a loop runs its first step as usual, captures the second, and replays that for all the others.
A graph serves one batch: capturing costs little more than a step, and batches keep their shapes.

`Graph` does that for any step. `scan` is a loop over packed sentences, which uses a graph on a
device that has them, and elsewhere calls the same step directly.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache
from threading import Lock
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from wmt17_plugin.errors import warn_once
from wmt17_plugin.fast.cell import has_fused_cell

# The states and one step's rows of each input -> the next states, and the fields of a result.
Step = Callable[..., tuple[list[Tensor], list[Tensor]]]

# Each device's last graph keeps its memory pool for the next. With it is the largest size so far.
_last: dict[torch.device, tuple["torch.cuda.CUDAGraph", int]] = {}
_turns: dict[torch.device, AbstractContextManager[bool]] = defaultdict(Lock)
_one_capture_at_a_time = Lock()


def turn_on(device: torch.device) -> AbstractContextManager[bool]:
    """To be held from a capture to its last replay, since a device's graphs share their memory."""
    with _one_capture_at_a_time:
        return _turns[device]


class Graph:
    """One captured step. It must not be replayed once another is captured on the same device."""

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
    step: Step,
    states: list[Tensor],
    inputs: Sequence[Tensor | None],
    sizes: list[int],
    out: Tensor,
    backwards: bool = False,
) -> list[Tensor]:
    """Run `step` on each step's rows of the packed `inputs`, and return the last states.

    The fields of its result go side by side into those rows of `out`. Going backwards, a sentence
    begins with states of zero.
    """
    split = ([None] * len(sizes) if x is None else x.split(sizes) for x in (out, *inputs))
    steps = list(zip(sizes, *split, strict=True))[:: -1 if backwards else 1]
    if has_graphs(out.device):
        return _replayed(step, states, steps)
    for size, written, *read in steps:
        if more := size - len(states[0]):  # a negative padding drops the sentences that have ended
            states = [functional.pad(each, (0, 0, 0, more)) for each in states]
        states, fields = step(states, *read)
        torch.cat(fields, 1, out=written)
    return states


def _replayed(step: Step, first: list[Tensor], steps: Sequence[Sequence[Any]]) -> list[Tensor]:
    """`steps` has each one's size, rows to write and inputs.

    A graph's shapes are fixed, so it gets a row for every sentence. Those that have ended keep
    their last inputs, and going backwards those that have not begun have zeros.
    """
    states, (_, out, *inputs), rows = [each.clone() for each in first], steps[0], len(first[0])
    buffers = [x if x is None else x.new_zeros(rows, x.size(1)) for x in inputs]
    running = {n: [x[:n] for x in buffers if x is not None] for n in {each[0] for each in steps}}

    def step_in_place() -> Tensor:
        new_states, fields = step(states, *buffers)
        result = torch.cat(fields, 1)
        torch._foreach_copy_(states, new_states)
        return result

    run = step_in_place
    with turn_on(out.device):
        for done, (size, written, *read) in enumerate(steps):
            torch._foreach_copy_(running[size], [x for x in read if x is not None])
            if done == 1:
                run = Graph(step_in_place, out.device, rows * out.size(1)).replay
            written.copy_(run()[:size])
    return states


@cache
def has_graphs(device: torch.device) -> bool:
    """Whether a trial is replayed rightly. The graphs' steps need the fused cell too."""
    if not has_fused_cell(device):
        return False
    inputs = torch.arange(6.0, device=device).view(3, 2)
    out = torch.zeros_like(inputs)
    steps = list(zip([1, 1, 1], out.split(1), inputs.split(1), strict=True))
    try:
        _replayed(lambda _, rows: ([rows], [rows + 1]), [out[:1]], steps)
        problem = None if torch.equal(out, inputs + 1) else "a wrong result"
    except Exception as error:  # another maker's device, a torch before 2.1, or another allocator
        problem = str(error).partition("\n")[0]
    if problem and device.type == "cuda":
        warn_once(f"CUDA graphs do not work here ({problem}), so the GPU is used more slowly.")
    return problem is None


@cache
def _capturing_stream(device: torch.device) -> "torch.cuda.Stream":
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
