"""The tuned encoder, a layer at a time. Only the recurrent product is in the loop over time."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from wmt17_plugin.fast.cell import CellGradients, CellTape, Steps
from wmt17_plugin.fast.hardware import take_saved
from wmt17_plugin.fast.precision import Precision, Product, weight_gradient
from wmt17_plugin.model.encoder import SummedEncoder
from wmt17_plugin.model.lstm import masked


class FastEncoder(SummedEncoder):
    precision: Precision

    def run_stack(
        self, stack: nn.LSTM, embedded: Tensor, rows: Tensor, step_sizes: list[int]
    ) -> tuple[Tensor, Tensor, Tensor]:
        precision, inputs = self.precision, embedded
        has_masks = self.training and self.options.variational_dropout
        is_for_cudnn = not inputs.is_cpu and not has_masks
        if is_for_cudnn or not precision.applies_to(inputs):
            return super().run_stack(stack, embedded, rows, step_sizes)
        steps, dtype = Steps(step_sizes, inputs.device), precision.dtype_on(inputs.device)
        connections, zeros = self.connections, inputs.new_zeros(steps.sentences, stack.hidden_size)
        hidden, cell, below = [], [], None
        for depth, (input_weight, weight, input_bias, bias) in enumerate(stack.all_weights):
            if below is not None:
                inputs = connections.upper_input(below, self.training)
            bound = 1.0 if depth and connections.output_is_h and not self.training else None
            gates = precision.linear(inputs, input_weight, input_bias + bias, bound)
            if not depth:  # a word's share is the same wherever it stands
                gates = gates.index_select(0, rows)
            mask = connections.recurrent_mask(zeros, self.training)
            outputs, last_cell = _Recurrence.apply(
                gates, weight, precision.product(weight), steps, dtype, mask
            )
            below = connections.output(outputs, below)
            hidden.append(outputs.index_select(0, steps.last))
            cell.append(last_cell)
        assert below is not None
        return below, torch.stack(hidden), torch.stack(cell)

    def may_round(self, device: torch.device) -> bool:
        return super().may_round(device) or self.precision.name_on(device) == "bf16"


class _Recurrence(torch.autograd.Function):
    """The inputs' share of the gates [N, 4H], which it overwrites -> h [N, H] and the last c."""

    @staticmethod
    def forward(
        ctx: Any,
        gates: Tensor,
        weight: Tensor,
        product: Product,
        steps: Steps,
        dtype: torch.dtype,
        mask: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        width = weight.size(1)
        tape = CellTape(gates.detach(), gates.new_zeros(steps.sentences, width), steps)
        outputs = gates.new_empty(steps.positions, width)
        hidden = outputs.split(steps.sizes)
        for step, size in enumerate(steps.sizes):
            recurrent = product(masked(hidden[step - 1][:size], mask)) if step else None
            tape.forward_step(step, recurrent, hidden[step])
        ctx.save_for_backward(weight, outputs)
        ctx.tape, ctx.dtype, ctx.mask = tape, dtype, mask
        return outputs, tape.cells[steps.sentences :].index_select(0, steps.last)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, hidden: Tensor, last_cell: Tensor) -> tuple[Tensor | None, ...]:
        (weight, outputs), steps = ctx.saved_tensors, ctx.tape.steps
        back = CellGradients(take_saved(ctx, "tape"), last_cell.clone())
        transposed = Product(weight.T, None, ctx.dtype)
        gradients = hidden.clone(memory_format=torch.contiguous_format).split(steps.sizes)
        for step in reversed(range(len(steps.sizes))):
            gates = back.backward_step(step, gradients[step])
            if step:
                gradients[step - 1][: steps.sizes[step]].add_(masked(transposed(gates), ctx.mask))
        first = steps.sentences  # the first step's h is zero, and adds nothing
        if ctx.mask is not None:
            outputs = outputs * ctx.mask.index_select(0, steps.sentence)
        previous = outputs.to(ctx.dtype).index_select(0, steps.previous[first:] - first)
        gradient = weight_gradient(back.gates[first:].to(ctx.dtype), previous)
        return back.gates, gradient, None, None, None, None
