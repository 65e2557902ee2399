"""The decoder's loop as one autograd function, whose weight gradients come after the loop."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from wmt17_plugin.nn.attention import Memory
from wmt17_plugin.nn.fast.arithmetic import weight_gradient
from wmt17_plugin.nn.fast.cell import CellGradients, CellTape, Steps, tanh
from wmt17_plugin.nn.fast.memory import take
from wmt17_plugin.nn.fast.products import Product
from wmt17_plugin.nn.wiring import NORM_EPSILON, Wiring, masked


class Plan(NamedTuple):
    """The inputs that have no gradient."""

    steps: Steps
    products: list[Product]  # each layer's without its bias, then the attention's Wc
    dtype: torch.dtype
    wiring: Wiring
    recurrent_masks: list[Tensor | None]
    mask: Tensor


class _Tape:
    """The forward pass. Lists have an item for each layer, and then one for the attention."""

    def __init__(
        self, plan: Plan, gates: Tensor, memory: Memory, cell: Tensor, biases: tuple[Tensor, ...]
    ) -> None:
        steps, width = plan.steps, cell.size(2)
        self.plan, self.memory = plan, memory
        known = [gates, *(bias.repeat(steps.positions, 1) for bias in biases)]
        self.cells = [CellTape(*pair, steps) for pair in zip(known, cell, strict=True)]
        self.inputs = [  # [input; h], and last [context; h]
            gates.new_empty(steps.positions, 2 * width, dtype=plan.dtype) for _ in plan.products
        ]
        self.attentional = gates.new_empty(steps.positions, width)  # before dropout
        self.kept: list[list[Tensor]] = [[] for _ in self.cells]  # masks on each layer's output
        # The input, mean and reciprocal deviation of each normalising of a layer's output.
        self.norms: list[list[tuple[Tensor, ...]]] = [[] for _ in self.cells]
        self.weights: list[Tensor] = []
        self.queries: list[Tensor] = []

    def run(self, first_hidden: Tensor) -> Tensor:
        plan, sizes, top = self.plan, self.plan.steps.sizes, len(self.cells) - 1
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
                recurrent = masked(hidden[depth], plan.recurrent_masks[depth])
                joined = torch.cat([fed, recurrent], 1, out=inputs[depth][step])
                hidden[depth] = tape.advance(step, plan.products[depth](joined))
                output = plan.wiring.output(hidden[depth], output)
                if depth < top:
                    fed = self._drop(self._normalise(output, depth), depth)
            assert output is not None
            self.queries.append(output)
            scores = torch.baddbmm(memory.mask, output.unsqueeze(1), memory.keys.mT)
            self.weights.append(scores.softmax(2))
            context = torch.bmm(self.weights[step], memory.values).squeeze(1)
            joined = torch.cat([context, output], 1, out=inputs[-1][step])
            fed = self._drop(tanh(plan.products[-1](joined).float(), attentional), top)
            outputs.append(fed)
        return torch.cat(outputs)

    def _normalise(self, values: Tensor, depth: int) -> Tensor:
        if not self.plan.wiring.layer_norm:
            return values
        normal, *moments = torch.native_layer_norm(
            values, values.shape[1:], None, None, NORM_EPSILON
        )
        self.norms[depth].append((values, *moments))
        return normal

    def _drop(self, values: Tensor, depth: int) -> Tensor:
        dropout = self.plan.wiring.dropout
        if not dropout:
            return values
        # Drawn as the plain decoder draws them, so that a seed gives both the same masks.
        self.kept[depth].append(functional.dropout(torch.ones_like(values), dropout))
        return values * self.kept[depth][-1]


class _Gradients:
    """The backward pass through time. Its names are those of what they are gradients of."""

    def __init__(self, tape: _Tape, weights: tuple[Tensor, ...], outputs: Tensor) -> None:
        self.tape, steps = tape, tape.plan.steps
        self.transposed = [Product(weight.T, None, tape.plan.dtype) for weight in weights]
        shape = (len(tape.cells), steps.sentences, outputs.size(1))
        self.hidden, self.cell = outputs.new_zeros(shape), outputs.new_zeros(shape)
        self.cells = [CellGradients(*pair) for pair in zip(tape.cells, self.cell, strict=True)]
        # First the outputs' gradient, and after a step's turn that of Wc [context; h].
        self.combined = outputs.clone(memory_format=torch.contiguous_format)
        self.contexts: list[Tensor] = []
        self.scores: list[Tensor] = []

    def run(self, attention: Tensor | None) -> None:
        tape, sizes = self.tape, self.tape.plan.steps.sizes
        combined, attentional = self.combined.split(sizes), tape.attentional.split(sizes)
        extras = [None] * len(sizes) if attention is None else attention.unsqueeze(1).split(sizes)
        for step in reversed(range(len(sizes))):
            gradient = self._undrop(combined[step], -1, step)
            torch.ops.aten.tanh_backward.grad_input(
                gradient, attentional[step], grad_input=gradient
            )
            output = self._through_attention(step, gradient, extras[step])
            for depth in reversed(range(len(self.cells))):
                hidden = self.hidden[depth, : sizes[step]]
                gates = self.cells[depth].retreat(step, hidden.add_(output))
                fed, previous = self.transposed[depth](gates).float().chunk(2, 1)
                hidden.copy_(masked(previous, tape.plan.recurrent_masks[depth]))
                if depth:
                    fed = self._unnormalise(self._undrop(fed, depth - 1, step), depth - 1, step)
                    output = fed + output if tape.plan.wiring.residual else fed
            if step:
                combined[step - 1][: sizes[step]].add_(fed)

    def memory(self) -> tuple[Tensor, Tensor]:
        """The keys' and the values' gradients, each as one batched product over all steps."""
        by_sentence, tape = self.tape.plan.steps.by_sentence, self.tape
        scores, weights, contexts, queries = (
            by_sentence(torch.cat(parts).flatten(1))
            for parts in (self.scores[::-1], tape.weights, self.contexts[::-1], tape.queries)
        )
        return torch.bmm(scores.mT, queries), torch.bmm(weights.mT, contexts)

    def _through_attention(self, step: int, combined: Tensor, extra: Tensor | None) -> Tensor:
        memory, rows = self.tape.memory, combined.size(0)
        context, hidden = self.transposed[-1](combined).float().unsqueeze(1).chunk(2, 2)
        weights = torch.bmm(context, memory.values[:rows].mT)
        if extra is not None:
            weights += extra
        scores = torch._softmax_backward_data(weights, self.tape.weights[step], 2, weights.dtype)
        self.contexts.append(context)
        self.scores.append(scores)
        return torch.baddbmm(hidden, scores, memory.keys[:rows]).squeeze(1)

    def _undrop(self, gradient: Tensor, depth: int, step: int) -> Tensor:
        kept = self.tape.kept[depth]
        return gradient.mul_(kept[step]) if kept else gradient

    def _unnormalise(self, gradient: Tensor, depth: int, step: int) -> Tensor:
        if not self.tape.norms[depth]:
            return gradient
        values, *moments = self.tape.norms[depth][step]
        of_values: Tensor = torch.ops.aten.native_layer_norm_backward(
            gradient, values, values.shape[1:], *moments, None, None, [True, False, False]
        )[0]
        return of_values


class TeacherForcing(torch.autograd.Function):
    """The embeddings' share of the gates [N, 4H], which is used up -> outputs and attention.

    `hidden` and `cell` are [L, B, H]. `parameters` are the weights of `plan.products`, and then the
    biases of layers 2 and up.
    """

    @staticmethod
    def forward(
        ctx: Any,
        plan: Plan,
        gates: Tensor,
        keys: Tensor,
        values: Tensor,
        hidden: Tensor,
        cell: Tensor,
        *parameters: Tensor,
    ) -> tuple[Tensor, Tensor]:
        count = len(plan.products)
        memory = Memory(keys.detach(), values.detach(), plan.mask)
        ctx.tape = tape = _Tape(plan, gates.detach(), memory, cell, parameters[count:])
        outputs = tape.run(hidden)
        tape.plan = plan._replace(products=[])  # frees the packed weights
        ctx.save_for_backward(*parameters[:count])
        ctx.set_materialize_grads(False)
        return outputs, torch.cat(tape.weights).squeeze(1)

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, outputs: Tensor | None, attention: Tensor | None
    ) -> tuple[Tensor | None, ...]:
        weights, tape = ctx.saved_tensors, take(ctx, "tape")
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
