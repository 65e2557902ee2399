"""The decoder's loop over a reference translation, as one autograd function.

Autograd would add to every weight's gradient at every step. Here the forward pass keeps each
layer's inputs on a tape, and the backward pass through time finds only the gradients of the gates.
Each weight's gradient is then a single large product of the two.

Both passes are a `scan` of one step, which a GPU replays from a graph. A replay always writes to
the same memory, so a step returns all that is needed later as rows of the tape.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from wmt17_plugin.fast.cell import Steps, lstm_cell, lstm_cell_backward, tanh
from wmt17_plugin.fast.graphs import scan
from wmt17_plugin.fast.hardware import graph_is_kept, take_saved
from wmt17_plugin.fast.precision import Product, weight_gradient
from wmt17_plugin.model.attention import Memory
from wmt17_plugin.model.lstm import NORM_EPSILON, Connections, masked


class Constants(NamedTuple):
    """The inputs that have no gradient."""

    steps: Steps
    products: list[Product]  # each layer's without its bias, then the attention's Wc
    dtype: torch.dtype
    connections: Connections
    dropout: float  # 0 outside training
    recurrent_masks: list[Tensor | None]
    mask: Tensor


def _layer_norm(values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """With the two moments that its backward pass needs."""
    return torch.native_layer_norm(values, values.shape[1:], None, None, NORM_EPSILON)


def _layer_norm_backward(gradient: Tensor, values: Tensor) -> Tensor:
    gradient, values = gradient.contiguous(), values.contiguous()
    of_values: Tensor = torch.ops.aten.native_layer_norm_backward.default(
        gradient,
        values,
        values.shape[1:],
        *_layer_norm(values)[1:],
        None,
        None,
        [True, False, False],
    )[0]
    return of_values


class _Record(NamedTuple):
    """What a step leaves on the tape, side by side. Its gradients overwrite the first fields."""

    gates: Sequence[Tensor]  # each layer's, squashed; then their gradients
    attentional: Tensor  # before dropout; then the gradient of Wc [context; h]
    attention: Tensor  # then the gradient of its scores
    cells: Sequence[Tensor]  # then, in the first layer's place, the context's gradient
    unnormalised: Sequence[Tensor]  # with layer norm, the output of each layer but the top one
    inputs: Sequence[Tensor]  # each layer's [input; h], and last [context; h]

    def side_by_side(self) -> list[Tensor]:
        return [x for field in self for x in ([field] if isinstance(field, Tensor) else field)]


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


class _Forward(NamedTuple):
    """Its states are the attentional vector that is fed back, each layer's h, and each one's c."""

    constants: Constants
    memory: Memory
    biases: Sequence[Tensor]  # of layers 2 and up

    def step(
        self, states: list[Tensor], embedding_gates: Tensor, dropout_masks: Tensor | None
    ) -> tuple[list[Tensor], list[Tensor]]:
        constants, (fed, old_hidden, old_cells) = self.constants, _named(states)
        keys, values, mask = self.memory.select(slice(len(fed)))
        masks, output = _by_layer(dropout_masks, len(old_cells)), None
        layers: list[tuple[Tensor, Tensor, Tensor]] = []
        unnormalised, inputs = [], []
        for depth, known in enumerate([embedding_gates, *self.biases]):
            if output is not None:
                fed = output
                if constants.connections.options.layer_norm:
                    unnormalised.append(output)
                    fed = _layer_norm(output)[0]
                fed = masked(fed, masks[depth - 1])
            recurrent = masked(old_hidden[depth], constants.recurrent_masks[depth])
            inputs.append(torch.cat([fed, recurrent], 1))
            product = constants.products[depth](inputs[-1])
            layers.append(lstm_cell(known.expand_as(product), product, old_cells[depth]))
            output = constants.connections.output(layers[-1][0], output)
        assert output is not None
        hidden, cells, gates = zip(*layers, strict=True)
        attention = torch.baddbmm(mask, output.unsqueeze(1), keys.mT).softmax(2)
        inputs.append(torch.cat([torch.bmm(attention, values).squeeze(1), output], 1))
        attentional = tanh(constants.products[-1](inputs[-1]).float())
        record = _Record(gates, attentional, attention.squeeze(1), cells, unnormalised, inputs)
        return [masked(attentional, masks[-1]), *hidden, *cells], record.side_by_side()


class _Backward(NamedTuple):
    """Its states are the gradients of `_Forward`'s."""

    constants: Constants
    memory: Memory
    layout: _Layout
    transposed: list[Product]

    def step(
        self,
        states: list[Tensor],
        tape: Tensor,
        old_cells: Tensor,
        of_outputs: Tensor,
        of_attention: Tensor | None,
        dropout_masks: Tensor | None,
    ) -> tuple[list[Tensor], list[Tensor]]:
        constants, record = self.constants, self.layout.record(tape)
        fed, hidden, cell = _named(states)
        masks, old = _by_layer(dropout_masks, len(hidden)), old_cells.chunk(len(hidden), 1)
        attentional = masked(of_outputs + fed, masks[-1])
        combined = torch.ops.aten.tanh_backward.default(attentional, record.attentional)
        output, scores, context = self._attention(combined, record.attention, of_attention)
        found: list[tuple[Tensor, Tensor, Tensor]] = []
        for depth in reversed(range(len(hidden))):
            forward = old[depth], record.cells[depth], record.gates[depth]
            gates, c = lstm_cell_backward(hidden[depth] + output, cell[depth], *forward)
            fed, h = self.transposed[depth](gates).float().chunk(2, 1)
            found.insert(0, (gates, masked(h, constants.recurrent_masks[depth]), c))
            if depth:
                below = masked(fed, masks[depth - 1])
                if record.unnormalised:
                    below = _layer_norm_backward(below, record.unnormalised[depth - 1])
                output = below + output if constants.connections.options.residual else below
        all_gates, all_hidden, all_cells = zip(*found, strict=True)
        return [fed, *all_hidden, *all_cells], [*all_gates, combined, scores, context]

    def _attention(
        self, combined: Tensor, attention: Tensor, extra: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The gradients of the top layer's output, of the scores and of the context."""
        keys, values, _ = self.memory.select(slice(len(combined)))
        context, output = self.transposed[-1](combined).float().chunk(2, 1)
        weights = torch.bmm(context.unsqueeze(1), values.mT).squeeze(1)
        weights = weights if extra is None else weights + extra
        scores = torch._softmax_backward_data(weights, attention, 1, weights.dtype)
        return output + torch.bmm(scores.unsqueeze(1), keys).squeeze(1), scores, context


def _named(states: list[Tensor]) -> tuple[Tensor, list[Tensor], list[Tensor]]:
    layers = len(states) // 2
    return states[0], states[1:-layers], states[-layers:]


def _dropout_masks(constants: Constants, hidden: Tensor) -> Tensor | None:
    """[N, L × H], for each layer's output. The top layer's is for the attention's output."""
    steps, dropout, (layers, _, width) = constants.steps, constants.dropout, hidden.shape
    if not dropout:
        return None
    masks = hidden.new_ones(steps.positions, layers * width)
    if not masks.is_cpu:
        return functional.dropout(masks, dropout)
    # Drawn as the plain decoder draws them, so that a seed gives both the same masks.
    for mask in (each for step in masks.split(steps.sizes) for each in step.chunk(layers, 1)):
        mask.copy_(functional.dropout(mask.contiguous(), dropout))
    return masks


def _by_layer(dropout_masks: Tensor | None, layers: int) -> Sequence[Tensor | None]:
    return [None] * layers if dropout_masks is None else dropout_masks.chunk(layers, 1)


class TeacherForcing(torch.autograd.Function):
    """The embeddings' share of the gates [N, 4H] -> the outputs and the attention.

    `hidden` and `cell` are [L, B, H]. `parameters` are the weights of `constants.products`, and
    then the biases of layers 2 and up.
    """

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
        steps, layers, memory = constants.steps, len(hidden), Memory(keys, values, constants.mask)
        masks, layout = _dropout_masks(constants, hidden), _Layout(constants, memory)
        tape = gates.new_empty(steps.positions, layout.columns)
        step = _Forward(constants, memory, parameters[layers + 1 :]).step
        scan(step, [torch.zeros_like(hidden[0]), *hidden, *cell], [gates, masks], steps.sizes, tape)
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
        transposed = [Product(weight.T, None, constants.dtype) for weight in weights]
        step = _Backward(constants, memory, layout, transposed).step
        zeros = [torch.zeros_like(first_cell[0])] * (2 * len(first_cell) + 1)
        written = tape[:, : layout.gradient_columns]
        _, hidden, cell = _named(scan(step, zeros, inputs, steps.sizes, written, backwards=True))
        transposed.clear()  # frees the packed weights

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
            torch.stack(hidden),
            torch.stack(cell),
            *(weight_gradient(a.to(constants.dtype), b.to(constants.dtype)) for a, b in pairs),
            *(each.sum(0) for each in record.gates[1:]),
        )
