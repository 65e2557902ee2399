"""The LSTM cell without autograd, in two forms.

A `CellTape` runs a whole layer of the encoder in place and keeps its gates, from which
`CellGradients` goes back in four operations a step. `lstm_cell` is one step of the decoder. On a
GPU it is the one kernel each way that `nn.LSTMCell` calls there.
"""

from functools import cache
from itertools import accumulate

import torch
from torch import Tensor

from wmt17_plugin.fast.hardware import graph_is_kept, has_fast_mkl
from wmt17_plugin.model.packing import uploaded

_MINUS_ONE = torch.tensor(-1.0)


def tanh(values: Tensor, out: Tensor | None = None) -> Tensor:
    """On AMD's CPUs this is 2σ(2x) − 1, since MKL's tanh takes seven times as long there."""
    if not values.is_cpu or has_fast_mkl(values.device):
        return torch.tanh(values, out=out)
    out = torch.add(values, values, out=out).sigmoid_()
    return torch.add(_MINUS_ONE, out, alpha=2, out=out)


def activate(gates: Tensor, previous_cell: Tensor, cell: Tensor | None = None) -> Tensor:
    """Squash `gates` [R, 4H] in place, with one sigmoid for all four. Returns the new c."""
    input_gate, forget_gate, candidate, _ = gates.chunk(4, 1)
    candidate.add_(candidate)
    gates.sigmoid_()
    torch.add(_MINUS_ONE, candidate, alpha=2, out=candidate)
    return torch.mul(forget_gate, previous_cell, out=cell).addcmul_(input_gate, candidate)


class Steps:
    """Where each step's rows are, in tensors packed as `Packing` packs them."""

    def __init__(self, sizes: list[int], device: torch.device) -> None:
        self.sizes, self.sentences, self.positions = sizes, sizes[0], sum(sizes)
        counts = torch.tensor(sizes)
        starts = torch.tensor([0, *accumulate(sizes)])
        step = torch.repeat_interleave(counts)
        sentence = torch.arange(self.positions) - starts[step]
        last_steps = sentence.bincount() - 1
        # [N] each position's predecessor, among B initial states followed by the N positions.
        earlier = torch.where(step > 0, starts[step - 1] + self.sentences, 0)
        self.previous = uploaded(earlier + sentence, device)
        self.sentence = uploaded(sentence, device)  # [N]
        self.last = uploaded(starts[last_steps] + torch.arange(self.sentences), device)  # [B]
        self._by_sentence = uploaded(sentence * len(sizes) + step, device)

    def by_sentence(self, packed: Tensor) -> Tensor:
        """[N, D] -> [B, T, D], longest sentence first, with zeros on padding."""
        padded = packed.new_zeros(self.sentences * len(self.sizes), packed.size(1))
        padded.index_copy_(0, self._by_sentence, packed)
        return padded.view(self.sentences, len(self.sizes), -1)


class CellTape:
    """One layer's run over all steps, kept for the backward pass."""

    def __init__(self, gates: Tensor, first_cell: Tensor, steps: Steps) -> None:
        """`gates` [N, 4H] holds each step's share that is known beforehand. It is overwritten."""
        width, sizes = first_cell.size(1), steps.sizes
        self.steps, self.gates = steps, gates
        self.cells = gates.new_empty(steps.sentences + steps.positions, width)
        self.cells[: steps.sentences] = first_cell
        self._gates, self._output_gates = gates.split(sizes), gates[:, 3 * width :].split(sizes)
        self._cells = self.cells.split([steps.sentences, *sizes])

    def forward_step(self, step: int, gates: Tensor | None, hidden: Tensor | None = None) -> Tensor:
        """Add the rest of the step's `gates`, and return its h, in `hidden` if that is given."""
        total = self._gates[step] if gates is None else self._gates[step].add_(gates)
        previous = self._cells[step][: self.steps.sizes[step]]
        cell = activate(total, previous, self._cells[step + 1])
        return tanh(cell, hidden).mul_(self._output_gates[step])


class CellGradients:
    """A tape's backward pass. Every factor that needs no later step is worked out at once."""

    def __init__(self, tape: CellTape, last_cell_gradient: Tensor) -> None:
        aten, sizes = torch.ops.aten, tape.steps.sizes
        # [N, 4H]: the gates, then each one's effect on c or h, and after its step its gradient.
        self.gates = tape.gates.clone() if graph_is_kept() else tape.gates
        input_gate, forget_gate, candidate, output_gate = self.gates.chunk(4, 1)
        spare = aten.sigmoid_backward(candidate, input_gate)
        aten.tanh_backward(input_gate, candidate, grad_input=candidate)
        input_gate.copy_(spare)
        squashed = tanh(tape.cells[tape.steps.sentences :], out=spare)
        cell_on_hidden = aten.tanh_backward(output_gate, squashed)
        aten.sigmoid_backward(squashed, output_gate, grad_input=output_gate)
        cell_on_cell = spare.copy_(forget_gate)
        previous = tape.cells.index_select(0, tape.steps.previous)
        aten.sigmoid_backward(previous, forget_gate, grad_input=forget_gate)

        self.cell = last_cell_gradient  # [B, H]; after step 0 it is the first c's gradient
        cell_gates = self.gates.unflatten(1, (4, -1))[:, :3]
        parts = (self.gates, cell_gates, output_gate, cell_on_hidden, cell_on_cell)
        self._steps: list[tuple[Tensor, ...]] = list(
            zip(*(part.split(sizes) for part in parts), strict=True)
        )

    def backward_step(self, step: int, hidden_gradient: Tensor) -> Tensor:
        """The gradient of the step's gates [R, 4H], from that of its h."""
        gates, cell_gates, output_gate, cell_on_hidden, cell_on_cell = self._steps[step]
        cell = self.cell[: gates.size(0)].addcmul_(hidden_gradient, cell_on_hidden)
        cell_gates.mul_(cell.unsqueeze(1))
        output_gate.mul_(hidden_gradient)
        cell.mul_(cell_on_cell)
        return gates


def lstm_cell(gates: Tensor, more_gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Two shares of the gates [R, 4H] and the old c -> h, c and the squashed gates."""
    if has_fused_cell(gates.device):
        return _fused_cell(gates.float(), more_gates.float(), cell)
    squashed = gates.float() + more_gates
    cell = activate(squashed, cell)
    return tanh(cell).mul_(squashed.chunk(4, 1)[3]), cell, squashed


def lstm_cell_backward(
    of_hidden: Tensor, of_cell: Tensor, old_cell: Tensor, cell: Tensor, squashed: Tensor
) -> tuple[Tensor, Tensor]:
    """The gradients of h and c -> those of the gates and of the old c."""
    if has_fused_cell(squashed.device):
        return _fused_cell_backward(of_hidden, of_cell, old_cell, cell, squashed)
    aten, (i, f, g, o), cell = torch.ops.aten, squashed.chunk(4, 1), tanh(cell)
    of_cell = aten.tanh_backward(of_hidden * o, cell).add_(of_cell)
    of_gates = [
        aten.sigmoid_backward(of_cell * g, i),
        aten.sigmoid_backward(of_cell * old_cell, f),
        aten.tanh_backward(of_cell * i, g),
        aten.sigmoid_backward(of_hidden * cell, o),
    ]
    return torch.cat(of_gates, 1), of_cell * f


def _fused_cell(*arguments: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    hidden, cell, squashed = torch.ops.aten._thnn_fused_lstm_cell.default(*arguments)
    return hidden, cell, squashed


def _fused_cell_backward(*arguments: Tensor) -> tuple[Tensor, Tensor]:
    found = torch.ops.aten._thnn_fused_lstm_cell_backward_impl.default(*arguments, False)
    return found[0], found[1]


@cache
def has_fused_cell(device: torch.device) -> bool:
    """Whether the device has the fused kernels, which are not public, and they match our cell."""
    if device.type == "cpu":
        return False
    numbers = torch.arange(2 * 88, dtype=torch.float32, device=device).sin().view(2, 88)
    gates, more_gates, old_cell, of_hidden, of_cell = numbers.split([32, 32, 8, 8, 8], 1)
    try:
        hidden, cell, squashed = _fused_cell(gates, more_gates, old_cell)
        found = [hidden, *_fused_cell_backward(of_hidden, of_cell, old_cell, cell, squashed)]
    except (AttributeError, RuntimeError):
        return False
    tape = CellTape(gates.clone(), old_cell, Steps([2], device))
    hidden, back = tape.forward_step(0, more_gates), CellGradients(tape, of_cell.clone())
    expected = [hidden, back.backward_step(0, of_hidden), back.cell]
    return torch.allclose(torch.cat(found, 1), torch.cat(expected, 1), atol=1e-4)
