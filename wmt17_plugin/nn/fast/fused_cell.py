"""The LSTM cell off the CPU: the one kernel each way that torch's own `nn.LSTMCell` calls there."""

from functools import cache

import torch
from torch import Tensor

from wmt17_plugin.nn.fast.cell import CellGradients, CellTape, Steps
from wmt17_plugin.nn.fast.memory import graph_is_kept


def fused_cell(gates: Tensor, more_gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Two shares of the gates [R, 4H] and the old c -> h, c and the squashed gates."""
    found: tuple[Tensor, Tensor, Tensor] = torch.ops.aten._thnn_fused_lstm_cell.default(
        gates.float(), more_gates.float(), cell
    )
    return found


class FusedCellTape(CellTape):
    def __init__(self, gates: Tensor, first_cell: Tensor, steps: Steps) -> None:
        self.steps, self.gates, self._gates = steps, gates, gates.split(steps.sizes)
        self.cell_by_step = [first_cell]

    def forward_step(self, step: int, gates: Tensor | None, hidden: Tensor | None = None) -> Tensor:
        assert gates is not None
        previous = self.cell_by_step[step][: len(gates)]
        output, cell, squashed = fused_cell(self._gates[step], gates, previous)
        self._gates[step].copy_(squashed)  # or the tape would be twice as large
        self.cell_by_step.append(cell)
        return output if hidden is None else hidden.copy_(output)

    def gradients(self, last_cell_gradient: Tensor) -> CellGradients:
        return _FusedCellGradients(self, last_cell_gradient)


class _FusedCellGradients(CellGradients):
    def __init__(self, tape: FusedCellTape, last_cell_gradient: Tensor) -> None:
        self.gates = tape.gates.clone() if graph_is_kept() else tape.gates
        self.cell, self._cells = last_cell_gradient, tape.cell_by_step
        self._gates = self.gates.split(tape.steps.sizes)

    def backward_step(self, step: int, hidden_gradient: Tensor) -> Tensor:
        rows, gates = len(hidden_gradient), self._gates[step]
        cells = (self._cells[step][:rows], self._cells[step + 1])
        of_gates, of_cell, _ = torch.ops.aten._thnn_fused_lstm_cell_backward_impl.default(
            hidden_gradient, self.cell[:rows], *cells, gates, False
        )
        self.cell[:rows] = of_cell
        result: Tensor = gates.copy_(of_gates)
        return result


@cache
def has_fused_cell(device: torch.device) -> bool:
    """The kernels are not public, and not on every device. So they must first match our own."""
    if device.type == "cpu":
        return False
    try:
        with torch.no_grad():
            return torch.allclose(
                _trial(FusedCellTape, device), _trial(CellTape, device), atol=1e-4
            )
    except (AttributeError, RuntimeError):
        return False


def _trial(kind: type[CellTape], device: torch.device) -> Tensor:
    """Two steps forward and back, with a sentence that ends after the first."""
    numbers = torch.arange(3 * 32, dtype=torch.float32, device=device).sin().view(3, 32)
    tape = kind(numbers.clone(), numbers[:2, :8].clone(), Steps([2, 1], device))
    found = [tape.forward_step(step, numbers[: 2 - step].cos()) for step in (0, 1)]
    back = tape.gradients(numbers[:2, 8:16].clone())
    found += [back.backward_step(step, found[step]) for step in (1, 0)]
    return torch.cat([each.flatten() for each in (*found, back.cell)])
