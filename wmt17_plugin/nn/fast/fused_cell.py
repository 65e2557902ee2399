"""The LSTM cell off the CPU: the one kernel each way that torch's own `nn.LSTMCell` calls there.

On the CPU the same is spelt out, so that `nn/self_check.py` can try a GPU's loop.
"""

from functools import cache

import torch
from torch import Tensor

from wmt17_plugin.nn.fast.cell import CellGradients, CellTape, Steps, activate


def fused_cell(gates: Tensor, more_gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Two shares of the gates [R, 4H] and the old c -> h, c and the squashed gates."""
    if gates.is_cpu:
        squashed = gates + more_gates
        cell = activate(squashed, cell)
        return squashed.chunk(4, 1)[3] * cell.tanh(), cell, squashed
    found: tuple[Tensor, Tensor, Tensor] = torch.ops.aten._thnn_fused_lstm_cell.default(
        gates.float(), more_gates.float(), cell
    )
    return found


def fused_cell_backward(
    of_hidden: Tensor, of_cell: Tensor, old_cell: Tensor, cell: Tensor, squashed: Tensor
) -> tuple[Tensor, Tensor]:
    """The gradients of h and c -> those of the gates and of the old c."""
    if squashed.is_cpu:
        i, f, g, o = squashed.chunk(4, 1)
        of_cell = of_cell + of_hidden * o * (1 - cell.tanh() ** 2)
        of_squashed = [of_cell * g, of_cell * old_cell, of_cell * i, of_hidden * cell.tanh()]
        slopes = [i * (1 - i), f * (1 - f), 1 - g**2, o * (1 - o)]
        return torch.cat(of_squashed, 1) * torch.cat(slopes, 1), of_cell * f
    of_gates, of_old_cell, _ = torch.ops.aten._thnn_fused_lstm_cell_backward_impl.default(
        of_hidden, of_cell, old_cell, cell, squashed, False
    )
    return of_gates, of_old_cell


@cache
def has_fused_cell(device: torch.device) -> bool:
    """The kernels are not public, and not on every device. So they must first match our own."""
    if device.type == "cpu":
        return False
    numbers = torch.arange(2 * 88, dtype=torch.float32, device=device).sin().view(2, 88)
    gates, more_gates, old_cell, of_hidden, of_cell = numbers.split([32, 32, 8, 8, 8], 1)
    try:
        hidden, cell, squashed = fused_cell(gates, more_gates, old_cell)
        found = [hidden, *fused_cell_backward(of_hidden, of_cell, old_cell, cell, squashed)]
    except (AttributeError, RuntimeError):
        return False
    tape = CellTape(gates.clone(), old_cell, Steps([2], device))
    hidden, back = tape.forward_step(0, more_gates), CellGradients(tape, of_cell.clone())
    expected = [hidden, back.backward_step(0, of_hidden), back.cell]
    return torch.allclose(torch.cat(found, 1), torch.cat(expected, 1), atol=1e-4)
