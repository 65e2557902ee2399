"""CUDA graphs. Launching a step's kernels takes the host far longer than the GPU needs for them.

So a loop runs its first step as usual, captures the second, and replays that for all the others.
A graph serves one batch: capturing costs little more than a step, and batches keep their shapes.

`Graph` and `scan` do that for any step. `GraphedForcing` is the decoder's training loop built on
them. A replay always writes to the same memory, so each step returns all that the backward pass
needs as one row of a tape.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache
from threading import Lock
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from wmt17_plugin.errors import warn_once
from wmt17_plugin.fast.cell import fused_cell, fused_cell_backward, has_fused_cell
from wmt17_plugin.fast.hardware import graph_is_kept, take_saved
from wmt17_plugin.fast.precision import Product, weight_gradient
from wmt17_plugin.fast.teacher_forcing import Constants, layer_norm, layer_norm_backward
from wmt17_plugin.model.attention import Memory
from wmt17_plugin.model.lstm import masked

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


class _Record(NamedTuple):
    """What a step leaves on the tape, side by side. Its gradients overwrite the first fields."""

    gates: Sequence[Tensor]  # each layer's, squashed; then their gradients
    attentional: Tensor  # before dropout; then the gradient of Wc [context; h]
    attention: Tensor  # then the gradient of its scores
    cells: Sequence[Tensor]  # then, in the first layer's place, the context's gradient
    unnormalised: Sequence[Tensor]  # with layer norm, the output of each layer but the top one
    inputs: Sequence[Tensor]  # each layer's [input; h], and last [context; h]

    def joined(self) -> Tensor:
        gates, attentional, attention, cells, unnormalised, inputs = self
        return torch.cat([*gates, attentional, attention, *cells, *unnormalised, *inputs], 1)


class _Layout:
    """Where the fields of a record lie among the tape's columns."""

    def __init__(self, constants: Constants, memory: Memory) -> None:
        layers, (_, positions, width) = len(constants.recurrent_masks), memory.keys.shape
        norms = layers - 1 if constants.connections.options.layer_norm else 0
        self._counts = layers, 1, 1, layers, norms, layers + 1
        widths = 4 * width, width, positions, width, width, 2 * width
        self._widths = [x for x, n in zip(widths, self._counts, strict=True) for _ in range(n)]
        self.columns, self.gradient_columns = sum(self._widths), sum(self._widths[: layers + 3])

    def record(self, tape: Tensor) -> _Record:
        parts = iter(tape.split(self._widths, 1))
        gates, (attentional,), (attention,), *rest = (
            [next(parts) for _ in range(count)] for count in self._counts
        )
        return _Record(gates, attentional, attention, *rest)


class _Forward:
    def __init__(
        self,
        constants: Constants,
        memory: Memory,
        hidden: Tensor,
        cell: Tensor,
        biases: Sequence[Tensor],
    ) -> None:
        self._constants, self._memory = constants, memory
        self._biases = [each.expand(hidden.size(1), -1) for each in biases]
        self._fed, self._hidden = torch.zeros_like(hidden[0]), hidden.clone().unbind()
        self._cell = cell.clone().unbind()

    def step(self, embedding_gates: Tensor, dropout_masks: Tensor | None) -> Tensor:
        constants, (keys, values, mask) = self._constants, self._memory
        masks = _by_layer(dropout_masks, len(self._hidden))
        fed, output = self._fed, None
        layers: list[tuple[Tensor, Tensor, Tensor]] = []
        unnormalised, inputs = [], []
        for depth, known in enumerate([embedding_gates, *self._biases]):
            if output is not None:
                fed = output
                if constants.connections.options.layer_norm:
                    unnormalised.append(output)
                    fed = layer_norm(output)[0]
                fed = masked(fed, masks[depth - 1])
            recurrent = masked(self._hidden[depth], constants.recurrent_masks[depth])
            inputs.append(torch.cat([fed, recurrent], 1))
            product = constants.products[depth](inputs[-1])
            layers.append(fused_cell(known, product, self._cell[depth]))
            output = constants.connections.output(layers[-1][0], output)
        assert output is not None
        hidden, cells, gates = zip(*layers, strict=True)
        attention = torch.baddbmm(mask, output.unsqueeze(1), keys.mT).softmax(2)
        inputs.append(torch.cat([torch.bmm(attention, values).squeeze(1), output], 1))
        attentional = constants.products[-1](inputs[-1]).float().tanh_()
        torch._foreach_copy_(
            [self._fed, *self._hidden, *self._cell],
            [masked(attentional, masks[-1]), *hidden, *cells],
        )
        return _Record(
            gates, attentional, attention.squeeze(1), cells, unnormalised, inputs
        ).joined()


class _Backward:
    """`hidden` and `cell` [L, B, H] are gradients, and in the end those of the first states."""

    def __init__(self, constants: Constants, memory: Memory, weights: Sequence[Tensor]) -> None:
        self._constants, self._memory, self._layout = constants, memory, _Layout(constants, memory)
        self._transposed = [Product(weight.T, None, constants.dtype) for weight in weights]
        sentences, _, width = memory.keys.shape
        self.hidden, self.cell = memory.keys.new_zeros(2, len(weights) - 1, sentences, width)
        self._fed = memory.keys.new_zeros(sentences, width)

    def step(
        self,
        tape: Tensor,
        old_cells: Tensor,
        of_outputs: Tensor,
        of_attention: Tensor | None,
        dropout_masks: Tensor | None,
    ) -> Tensor:
        constants, record = self._constants, self._layout.record(tape)
        hidden, cell = self.hidden.unbind(), self.cell.unbind()
        masks, old = _by_layer(dropout_masks, len(hidden)), old_cells.chunk(len(hidden), 1)
        attentional = masked(of_outputs + self._fed, masks[-1])
        combined = torch.ops.aten.tanh_backward.default(attentional, record.attentional)
        output, scores, context = self._attention(combined, record.attention, of_attention)
        found: list[tuple[Tensor, Tensor, Tensor]] = []
        for depth in reversed(range(len(hidden))):
            forward = old[depth], record.cells[depth], record.gates[depth]
            gates, c = fused_cell_backward(hidden[depth] + output, cell[depth], *forward)
            fed, h = self._transposed[depth](gates).float().chunk(2, 1)
            found.insert(0, (gates, masked(h, constants.recurrent_masks[depth]), c))
            if depth:
                below = masked(fed, masks[depth - 1])
                if record.unnormalised:
                    values = record.unnormalised[depth - 1].contiguous()
                    below = layer_norm_backward(below.contiguous(), values, *layer_norm(values)[1:])
                output = below + output if constants.connections.options.residual else below
        all_gates, all_hidden, all_cells = zip(*found, strict=True)
        torch._foreach_copy_([self._fed, *hidden, *cell], [fed, *all_hidden, *all_cells])
        return torch.cat([*all_gates, combined, scores, context], 1)

    def _attention(
        self, combined: Tensor, attention: Tensor, extra: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The gradients of the top layer's output, of the scores and of the context."""
        keys, values, _ = self._memory
        context, output = self._transposed[-1](combined).float().chunk(2, 1)
        weights = torch.bmm(context.unsqueeze(1), values.mT).squeeze(1)
        weights = weights if extra is None else weights + extra
        scores = torch._softmax_backward_data(weights, attention, 1, weights.dtype)
        return output + torch.bmm(scores.unsqueeze(1), keys).squeeze(1), scores, context


def _by_layer(dropout_masks: Tensor | None, layers: int) -> Sequence[Tensor | None]:
    return [None] * layers if dropout_masks is None else dropout_masks.chunk(layers, 1)


class GraphedForcing(torch.autograd.Function):
    """`TeacherForcing` for a GPU, where each step forward or back is the replay of one graph."""

    @staticmethod
    def forward(
        ctx: Any,
        constants: Constants,
        gates: Tensor,
        keys: Tensor,
        values: Tensor,
        hidden: Tensor,
        cell: Tensor,
        *parameters: Tensor,
    ) -> tuple[Tensor, Tensor]:
        steps, (layers, _, width) = constants.steps, hidden.shape
        memory, masks = Memory(keys, values, constants.mask), None
        if constants.dropout:  # on each layer's output, where the top one's is the attention's
            ones = gates.new_ones(steps.positions, layers * width)
            masks = functional.dropout(ones, constants.dropout)
        layout = _Layout(constants, memory)
        tape = gates.new_empty(steps.positions, layout.columns)
        forward = _Forward(constants, memory, hidden, cell, parameters[layers + 1 :])
        scan(forward.step, [gates, masks], steps.sizes, tape)
        record = layout.record(tape)
        outputs = masked(record.attentional.clone(), _by_layer(masks, layers)[-1])
        attention = record.attention.clone()
        ctx.tape, ctx.constants = tape, constants._replace(products=[])
        ctx.save_for_backward(keys, values, cell, attention, masks, *parameters[: layers + 1])
        ctx.set_materialize_grads(False)
        return outputs, attention

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, of_outputs: Tensor | None, of_attention: Tensor | None
    ) -> tuple[Tensor | None, ...]:
        keys, values, first_cell, attention, masks, *weights = ctx.saved_tensors
        constants, tape = ctx.constants, take_saved(ctx, "tape")
        steps, memory = constants.steps, Memory(keys, values, constants.mask)
        tape, layout = tape.clone() if graph_is_kept() else tape, _Layout(constants, memory)
        record = layout.record(tape)
        if of_outputs is None:
            of_outputs = torch.zeros_like(record.attentional)
        cells = torch.cat([torch.cat(first_cell.unbind(), 1), torch.cat([*record.cells], 1)])
        inputs = [tape, cells.index_select(0, steps.previous), of_outputs, of_attention, masks]
        back, gradients = _Backward(constants, memory, weights), tape[:, : layout.gradient_columns]
        scan(back.step, inputs, steps.sizes, gradients, backwards=True)

        queries = record.inputs[-1].chunk(2, 1)[1]
        scores, queries, attention, contexts = map(
            steps.by_sentence, (record.attention, queries, attention, record.cells[0])
        )
        pairs = zip([*record.gates, record.attentional], record.inputs, strict=True)
        return (
            None,
            record.gates[0],
            torch.bmm(scores.mT, queries),
            torch.bmm(attention.mT, contexts),
            back.hidden,
            back.cell,
            *(weight_gradient(a.to(constants.dtype), b.to(constants.dtype)) for a, b in pairs),
            *(each.sum(0) for each in record.gates[1:]),
        )
