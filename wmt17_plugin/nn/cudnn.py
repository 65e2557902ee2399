"""One layer of torch's own LSTM, which on a GPU is cuDNN's.

A layer at a time, any wiring can lie between the layers, and dropout follows torch's seed.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from threading import Lock
from typing import Any, cast

import torch
from torch import Tensor

_one_at_a_time = Lock()  # TF32 is a setting of the whole process


def run_layer(
    inputs: Tensor, step_sizes: list[int], weights: Sequence[Tensor], zeros: Tensor, may_round: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Packed `inputs` [N, D] -> every h [N, H], and each sentence's last h and c [B, H].

    With `may_round`, cuDNN is left to use TF32.
    """
    sizes, start = torch.tensor(step_sizes), (zeros[None], zeros[None])
    learns = torch.is_grad_enabled()  # cuDNN has a backward pass only if it is told beforehand
    weights = list(weights) if inputs.is_cpu else _in_one_block(weights)
    with nullcontext() if may_round or inputs.is_cpu else _without_tf32():
        outputs, hidden, cell = torch.lstm(inputs, sizes, start, weights, True, 1, 0, learns, False)
    return outputs, hidden.squeeze(0), cell.squeeze(0)


def _in_one_block(weights: Sequence[Tensor]) -> list[Tensor]:
    """cuDNN would make this copy itself, with a warning each time."""
    block = torch.cat([each.flatten() for each in weights])
    parts = block.split([each.numel() for each in weights])
    return [part.view_as(each) for part, each in zip(parts, weights, strict=True)]


@contextmanager
def _without_tf32() -> Iterator[None]:
    """By default cuDNN rounds fp32 to ten bits, so a translation would differ from a CPU's."""
    owner: Any = torch.backends.cudnn
    name, exact = "allow_tf32", cast(object, False)
    if hasattr(getattr(owner, "rnn", None), "fp32_precision"):  # from torch 2.9 on
        owner, name, exact = owner.rnn, "fp32_precision", "ieee"
    with _one_at_a_time:
        before = getattr(owner, name)
        setattr(owner, name, exact)
        try:
            yield
        finally:
            setattr(owner, name, before)
