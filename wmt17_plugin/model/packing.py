"""The real positions of a padded batch, in the order in which a recurrence visits them."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Indices = NDArray[np.int64]


def uploaded(values: Tensor | Indices, device: torch.device) -> Tensor:
    """Copy a small table to a device, without waiting for it.

    `values` must not be changed afterwards: on the CPU, the result shares their memory.
    """
    return torch.as_tensor(values).to(device, non_blocking=True)


@dataclass(frozen=True)
class Packing:
    """Step by step, longest sentence first: so each step works on a prefix of the rows before."""

    order: Tensor  # [B] the sentences, longest first
    step_sizes: list[int]  # how many sentences are still running at each step
    positions: Tensor  # [N] each packed item's place in the flattened [B, T] batch
    shape: tuple[int, int]

    @classmethod
    def of(
        cls, real: Tensor, reverse: bool = False, device: torch.device | None = None
    ) -> "Packing":
        """`real` [B, T] is false on padding, on either side. `reverse` reads right to left.

        It is worked out on the CPU, for `device` or else for that of `real`.
        """
        device, real = device or real.device, real.cpu()
        sentences, width = real.shape
        lengths, order = real.sum(1).sort(descending=True, stable=True)
        columns = torch.arange(width)
        rank = (-columns if reverse else columns) + 2 * width * ~real[order]
        places = rank.argsort(1) + width * order[:, None]
        running = columns[:, None] < lengths
        step_sizes = [size for size in running.sum(1).tolist() if size]
        order, positions = uploaded(order, device), uploaded(places.T[running], device)
        return cls(order, step_sizes, positions, (sentences, width))

    def pack(self, padded: Tensor) -> Tensor:
        """[B, T, ...] -> [N, ...]"""
        return padded.flatten(0, 1).index_select(0, self.positions)

    def unpack(self, packed: Tensor) -> Tensor:
        """[N, D] -> [B, T, D], with zeros on padding."""
        padded = packed.new_zeros(self.shape[0] * self.shape[1], packed.size(1))
        return padded.index_copy_(0, self.positions, packed).view(*self.shape, -1)
