"""What an LSTM stack is made of: a layer over a packed batch, and the connections between layers.

A stack runs one layer at a time, so that any connection can lie between two layers, and so that
dropout follows torch's seed, which cuDNN's own would not.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from threading import Lock
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn import functional

from wmt17_plugin.model.options import ModelOptions

NORM_EPSILON = 1e-5
_one_at_a_time = Lock()  # TF32 is a setting of the whole process


@dataclass(frozen=True)
class Connections:
    """What lies between the layers and between the steps. The paper has only `dropout`."""

    options: ModelOptions

    @property
    def output_is_h(self) -> bool:
        """Whether what a layer passes to the one above is just its h, and so within ±1."""
        return not (self.options.residual or self.options.layer_norm)

    def first_input(self, embedded: Tensor, training: bool) -> Tensor:
        return functional.dropout(self._normalised(embedded), self.options.embed_dropout, training)

    def upper_input(self, below: Tensor, training: bool) -> Tensor:
        return functional.dropout(self._normalised(below), self.options.dropout, training)

    def output(self, hidden: Tensor, below: Tensor | None) -> Tensor:
        """A layer's output, from its h and the output of the layer `below`, if there is one."""
        return hidden + below if self.options.residual and below is not None else hidden

    def recurrent_mask(self, hidden: Tensor, training: bool) -> Tensor | None:
        """A dropout mask [B, H] that a sentence keeps for all steps (Gal and Ghahramani, 2016)."""
        if not (training and self.options.variational_dropout):
            return None
        return functional.dropout(hidden.new_ones(hidden.shape), self.options.variational_dropout)

    def _normalised(self, inputs: Tensor) -> Tensor:
        """Layer normalisation. It needs no gain or bias, because a layer's weights come next."""
        if not self.options.layer_norm:
            return inputs
        return torch.layer_norm(inputs, [int(inputs.size(-1))], eps=NORM_EPSILON)


def masked(hidden: Tensor, mask: Tensor | None) -> Tensor:
    """`hidden` may have only the first of the mask's rows: the sentences that are still running."""
    return hidden if mask is None else hidden * mask[: len(hidden)]


def run_masked_layer(
    steps: Sequence[Tensor], weights: Sequence[Tensor], zeros: Tensor, mask: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Each step's inputs -> every h [N, H], and each sentence's last h and c [B, H]."""
    hidden, cell, outputs = zeros, zeros, []
    for inputs in steps:
        size = len(inputs)
        h, c = torch.lstm_cell(inputs, (masked(hidden[:size], mask), cell[:size]), *weights)
        hidden, cell = torch.cat([h, hidden[size:]]), torch.cat([c, cell[size:]])
        outputs.append(h)
    return torch.cat(outputs), hidden, cell


def run_layer(
    inputs: Tensor, step_sizes: list[int], weights: Sequence[Tensor], zeros: Tensor, may_round: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The same without a mask, from packed `inputs` [N, D], by torch's own LSTM.

    On a GPU that is cuDNN's, which may use TF32 only with `may_round`.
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
