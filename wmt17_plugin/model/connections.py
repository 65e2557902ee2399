"""What lies between the LSTM's layers and steps. The paper has only `dropout`."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from wmt17_plugin.model.options import ModelOptions

NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class Wiring:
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
        """It needs no gain or bias: the layer's own weights come next."""
        if not self.options.layer_norm:
            return inputs
        return torch.layer_norm(inputs, inputs.shape[-1:], eps=NORM_EPSILON)


def masked(hidden: Tensor, mask: Tensor | None) -> Tensor:
    """`hidden` may have only the first of the mask's rows: the sentences that are still running."""
    return hidden if mask is None else hidden * mask[: len(hidden)]
