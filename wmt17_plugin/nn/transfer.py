"""Moving small tables to a device. Reading from one makes the host wait, and writing need not."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Indices = NDArray[np.int64]


def uploaded(values: Tensor | Indices, device: torch.device) -> Tensor:
    """`values` must not be changed afterwards: on the CPU, the result shares their memory."""
    return torch.as_tensor(values).to(device, non_blocking=True)
