"""SGD whose rate means the same for any model, whatever trained it."""

from collections.abc import Sequence

import torch
from torch import Tensor

_MOMENTUM = 0.9
_LEAST_SIZE = 0.02  # or a bias that is still near zero could not move


class RelativeSGD:
    """A step changes each tensor by `rate` times its own size, as in LARS (You et al., 2017).

    Adam would also be free of scale, but it lowers the score of every word that the new text lacks
    as fast as it raises the others'.
    """

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self._parameters = parameters
        self._sizes = [p.detach().norm().clamp(_LEAST_SIZE * p.numel() ** 0.5) for p in parameters]
        self._means = list(map(torch.zeros_like, parameters))

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for weights, mean, size in zip(self._parameters, self._means, self._sizes, strict=True):
            if weights.grad is not None:
                mean.lerp_(weights.grad, 1 - _MOMENTUM)
                direction = weights.grad.lerp_(mean, _MOMENTUM)  # Nesterov's look ahead
                weights.addcmul_(direction, size / (direction.norm() + 1e-12), value=-rate)
                weights.grad = None
