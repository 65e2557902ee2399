"""What the recipe's trainings need of a GPU: that it is used, and gives the same sums each time."""

import os
import warnings

import torch

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.visible_gpus import NO_GPU, VISIBLE


def settle_on(device: torch.device, is_cpu_chosen: bool) -> None:
    given = os.environ.get(VISIBLE, "")
    if device.type != "cpu":
        _make_deterministic()
    elif not is_cpu_chosen and given not in NO_GPU:
        raise UserError(
            f"This training was given the GPU {given}, but torch cannot use it. Run wmt17 doctor, "
            f"or set {VISIBLE}='' to train on the CPU."
        )


def _make_deterministic() -> None:
    """CUDA adds to one place in any order, so a resumed training would end with other weights."""
    # An older torch asks for CUBLAS_WORKSPACE_CONFIG. It has no need of it, since each stream has a
    # workspace of its own, and with it a small model's update takes a fifth longer.
    warnings.filterwarnings("ignore", "Deterministic behavior was enabled.*because it uses CuBLAS")
    torch.use_deterministic_algorithms(True, warn_only=True)  # a user's model may have no such
    if hasattr(torch.utils, "deterministic"):  # an old torch fills nothing
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
