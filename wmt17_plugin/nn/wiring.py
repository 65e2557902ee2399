"""What lies between the LSTM's layers and steps. The paper has only `dropout`."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class Wiring:
    dropout: float  # on the inputs of layers 2 and up, and on the attentional vector
    embed_dropout: float = 0.0
    variational_dropout: float = 0.0  # on the h that a layer hands to its own next step
    residual: bool = False
    layer_norm: bool = False

    @property
    def feeds_h_alone(self) -> bool:
        """Whether a layer's output is just its h, and so within ±1."""
        return not (self.residual or self.layer_norm)

    def first_input(self, embedded: Tensor, training: bool) -> Tensor:
        return functional.dropout(self._normalised(embedded), self.embed_dropout, training)

    def upper_input(self, below: Tensor, training: bool) -> Tensor:
        return functional.dropout(self._normalised(below), self.dropout, training)

    def output(self, hidden: Tensor, below: Tensor | None) -> Tensor:
        """A layer's, from its h and the output of the layer `below`, if there is one."""
        return hidden + below if self.residual and below is not None else hidden

    def recurrent_mask(self, hidden: Tensor, training: bool) -> Tensor | None:
        """For `hidden` [B, H]. A sentence keeps it for all its steps (Gal and Ghahramani, 2016)."""
        if not (training and self.variational_dropout):
            return None
        return functional.dropout(hidden.new_ones(hidden.shape), self.variational_dropout)

    def _normalised(self, inputs: Tensor) -> Tensor:
        """It needs no gain or bias: the layer's own weights come next."""
        if not self.layer_norm:
            return inputs
        return torch.layer_norm(inputs, inputs.shape[-1:], eps=NORM_EPSILON)


def masked(hidden: Tensor, mask: Tensor | None) -> Tensor:
    """`hidden` may have only the first of the mask's rows: the sentences that are still running."""
    return hidden if mask is None else hidden * mask[: len(hidden)]
