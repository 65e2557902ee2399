"""The decoder's loop over a reference translation, as one autograd function.

Autograd would add to every weight's gradient at every step. Here the forward pass keeps each
layer's inputs on a tape, and the backward pass through time finds only the gradients of the gates.
Each weight's gradient is then a single large product of the two.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from wmt17_plugin.fast.cell import CellGradients, CellTape, Steps, tanh
from wmt17_plugin.fast.hardware import take_saved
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


def layer_norm(values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """With the two moments that `layer_norm_backward` needs."""
    return torch.native_layer_norm(values, values.shape[1:], None, None, NORM_EPSILON)


def layer_norm_backward(gradient: Tensor, values: Tensor, *moments: Tensor) -> Tensor:
    of_values: Tensor = torch.ops.aten.native_layer_norm_backward.default(
        gradient, values, values.shape[1:], *moments, None, None, [True, False, False]
    )[0]
    return of_values


class _Tape:
    """The forward pass. Lists have an item for each layer, and then one for the attention."""

    def __init__(
        self,
        constants: Constants,
        gates: Tensor,
        memory: Memory,
        cell: Tensor,
        biases: tuple[Tensor, ...],
    ) -> None:
        steps, width = constants.steps, cell.size(2)
        self.constants, self.memory = constants, memory
        known = [gates, *(bias.repeat(steps.positions, 1) for bias in biases)]
        self.cells = [CellTape(*pair, steps) for pair in zip(known, cell, strict=True)]
        self.inputs = [  # [input; h], and last [context; h]
            gates.new_empty(steps.positions, 2 * width, dtype=constants.dtype)
            for _ in constants.products
        ]
        self.attentional = gates.new_empty(steps.positions, width)  # before dropout
        self._ones = gates.new_ones(steps.sentences, width)
        self.dropout_masks: list[list[Tensor]] = [[] for _ in self.cells]  # on each layer's output
        # The input, mean and reciprocal deviation of each normalising of a layer's output.
        self.norms: list[list[tuple[Tensor, ...]]] = [[] for _ in self.cells]
        self.weights: list[Tensor] = []
        self.queries: list[Tensor] = []

    def run(self, first_hidden: Tensor) -> Tensor:
        constants, sizes, top = self.constants, self.constants.steps.sizes, len(self.cells) - 1
        inputs = [each.split(sizes) for each in self.inputs]
        hidden, memory = list(first_hidden), self.memory
        fed, outputs = torch.zeros_like(hidden[0]), []
        for step, attentional in enumerate(self.attentional.split(sizes)):
            if sizes[step] < fed.size(0):
                running = slice(sizes[step])
                hidden, memory = [h[running] for h in hidden], memory.select(running)
                fed = fed[running]
            output = None
            for depth, tape in enumerate(self.cells):
                recurrent = masked(hidden[depth], constants.recurrent_masks[depth])
                joined = torch.cat([fed, recurrent], 1, out=inputs[depth][step])
                hidden[depth] = tape.forward_step(step, constants.products[depth](joined))
                output = constants.connections.output(hidden[depth], output)
                if depth < top:
                    fed = self._dropout(self._layer_norm(output, depth), depth)
            assert output is not None
            self.queries.append(output)
            scores = torch.baddbmm(memory.mask, output.unsqueeze(1), memory.keys.mT)
            self.weights.append(scores.softmax(2))
            context = torch.bmm(self.weights[step], memory.values).squeeze(1)
            joined = torch.cat([context, output], 1, out=inputs[-1][step])
            fed = self._dropout(tanh(constants.products[-1](joined).float(), attentional), top)
            outputs.append(fed)
        return torch.cat(outputs)

    def _layer_norm(self, values: Tensor, depth: int) -> Tensor:
        if not self.constants.connections.options.layer_norm:
            return values
        normal, *moments = layer_norm(values)
        self.norms[depth].append((values, *moments))
        return normal

    def _dropout(self, values: Tensor, depth: int) -> Tensor:
        dropout = self.constants.dropout
        if not dropout:
            return values
        # Drawn as the plain decoder draws them, so that a seed gives both the same masks.
        self.dropout_masks[depth].append(functional.dropout(self._ones[: len(values)], dropout))
        return values * self.dropout_masks[depth][-1]


class _Gradients:
    """The backward pass through time. `self.hidden` is the gradient of h, and so on."""

    def __init__(self, tape: _Tape, weights: tuple[Tensor, ...], outputs: Tensor) -> None:
        self.tape, steps = tape, tape.constants.steps
        self.transposed = [Product(weight.T, None, tape.constants.dtype) for weight in weights]
        shape = (len(tape.cells), steps.sentences, outputs.size(1))
        self.hidden, self.cell = outputs.new_zeros(shape), outputs.new_zeros(shape)
        self.cells = [CellGradients(*pair) for pair in zip(tape.cells, self.cell, strict=True)]
        # First the outputs' gradient, and after a step's turn that of Wc [context; h].
        self.combined = outputs.clone(memory_format=torch.contiguous_format)
        self.contexts: list[Tensor] = []
        self.scores: list[Tensor] = []

    def run(self, attention: Tensor | None) -> None:
        tape, sizes = self.tape, self.tape.constants.steps.sizes
        combined, attentional = self.combined.split(sizes), tape.attentional.split(sizes)
        extras = [None] * len(sizes) if attention is None else attention.unsqueeze(1).split(sizes)
        for step in reversed(range(len(sizes))):
            gradient = self._dropout_backward(combined[step], -1, step)
            torch.ops.aten.tanh_backward.grad_input(
                gradient, attentional[step], grad_input=gradient
            )
            output = self._attention_backward(step, gradient, extras[step])
            for depth in reversed(range(len(self.cells))):
                hidden = self.hidden[depth, : sizes[step]]
                gates = self.cells[depth].backward_step(step, hidden.add_(output))
                fed, previous = self.transposed[depth](gates).float().chunk(2, 1)
                hidden.copy_(masked(previous, tape.constants.recurrent_masks[depth]))
                if depth:
                    fed = self._layer_norm_backward(
                        self._dropout_backward(fed, depth - 1, step), depth - 1, step
                    )
                    output = fed + output if tape.constants.connections.options.residual else fed
            if step:
                combined[step - 1][: sizes[step]].add_(fed)

    def memory(self) -> tuple[Tensor, Tensor]:
        """The keys' and the values' gradients, each as one batched product over all steps."""
        by_sentence, tape = self.tape.constants.steps.by_sentence, self.tape
        scores, weights, contexts, queries = (
            by_sentence(torch.cat(parts).flatten(1))
            for parts in (self.scores[::-1], tape.weights, self.contexts[::-1], tape.queries)
        )
        return torch.bmm(scores.mT, queries), torch.bmm(weights.mT, contexts)

    def _attention_backward(self, step: int, combined: Tensor, extra: Tensor | None) -> Tensor:
        memory, rows = self.tape.memory, combined.size(0)
        context, hidden = self.transposed[-1](combined).float().unsqueeze(1).chunk(2, 2)
        weights = torch.bmm(context, memory.values[:rows].mT)
        if extra is not None:
            weights += extra
        scores = torch._softmax_backward_data(weights, self.tape.weights[step], 2, weights.dtype)
        self.contexts.append(context)
        self.scores.append(scores)
        return torch.baddbmm(hidden, scores, memory.keys[:rows]).squeeze(1)

    def _dropout_backward(self, gradient: Tensor, depth: int, step: int) -> Tensor:
        masks = self.tape.dropout_masks[depth]
        return gradient.mul_(masks[step]) if masks else gradient

    def _layer_norm_backward(self, gradient: Tensor, depth: int, step: int) -> Tensor:
        if not self.tape.norms[depth]:
            return gradient
        return layer_norm_backward(gradient, *self.tape.norms[depth][step])


class TeacherForcing(torch.autograd.Function):
    """The embeddings' share of the gates [N, 4H], which it overwrites -> outputs and attention.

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
        count = len(constants.products)
        memory = Memory(keys.detach(), values.detach(), constants.mask)
        ctx.tape = tape = _Tape(constants, gates.detach(), memory, cell, parameters[count:])
        outputs = tape.run(hidden)
        tape.constants = constants._replace(products=[])  # frees the packed weights
        ctx.save_for_backward(*parameters[:count])
        ctx.set_materialize_grads(False)
        return outputs, torch.cat(tape.weights).squeeze(1)

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, outputs: Tensor | None, attention: Tensor | None
    ) -> tuple[Tensor | None, ...]:
        weights, tape = ctx.saved_tensors, take_saved(ctx, "tape")
        if outputs is None:
            outputs = torch.zeros_like(tape.attentional)
        back = _Gradients(tape, weights, outputs)
        back.run(attention)
        back.transposed.clear()
        gates = [each.gates for each in back.cells]
        pairs = zip([*gates, back.combined], tape.inputs, strict=True)
        return (
            None,
            gates[0],
            *back.memory(),
            back.hidden,
            back.cell,
            *(weight_gradient(gradient.to(inputs.dtype), inputs) for gradient, inputs in pairs),
            *(each.sum(0) for each in gates[1:]),
        )
