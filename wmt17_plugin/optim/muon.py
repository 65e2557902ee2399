"""Muon (Jordan et al., 2024) for the hidden matrices, and AdamW for the other weights.

torch has a Muon from 2.9 on, but for matrices alone, and always in bf16, which many CPUs emulate.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from wmt17_plugin.fast.hardware import supports

# The value of a parameter's `param_group`, the one attribute that fairseq's --fp16 copies with it.
HIDDEN = "hidden"
_OUTPUT_LAYERS = ("decoder.output", "decoder.fc_out", "decoder.embed_out")  # ours and fairseq's
_PROJECTION = "decoder.output.words.projection.weight"  # hidden: shared embeddings follow it

_NEWTON_SCHULZ, _ITERATIONS, _ROUGH_ITERATIONS = (3.4445, -4.775, 2.0315), 5, 3
_ADAMS_TYPICAL_STEP = 0.2  # matching it lets one learning rate serve both (Liu et al., 2025)
_MOMENTUM, _SQUARES_MOMENTUM, _EPSILON = 0.9, 0.98, 1e-8


def mark_hidden_matrices(model: nn.Module) -> None:
    """Mark every matrix but the embeddings and output layers, which do better under Adam."""
    embeddings = {each.weight for each in model.modules() if isinstance(each, nn.Embedding)}
    for name, weights in model.named_parameters():
        is_output = name.startswith(_OUTPUT_LAYERS) and name != _PROJECTION
        if weights.dim() == 2 and weights not in embeddings and not is_output:
            weights.param_group = HIDDEN  # type: ignore[attr-defined]


class Muon(torch.optim.Optimizer):
    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        weight_decay: float,
        adam_lr_factor: float,
        rough: bool = False,
    ) -> None:
        options = {"lr": lr, "weight_decay": weight_decay, "adam_lr_factor": adam_lr_factor}
        super().__init__(parameters, options)
        self._rough = rough

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            lr = group["lr"]
            for weights in (each for each in group["params"] if each.grad is not None):
                state = self.state[weights]
                if not state:
                    state["exp_avg"] = torch.zeros_like(weights)
                state["exp_avg"].lerp_(weights.grad, 1 - _MOMENTUM)
                weights.mul_(1 - lr * group["weight_decay"])
                if getattr(weights, "param_group", None) == HIDDEN:
                    _muon_step(weights, weights.grad, state["exp_avg"], lr, self._rough)
                else:
                    _adam_step(weights, weights.grad, state, lr * group["adam_lr_factor"])


def _muon_step(weights: Tensor, gradient: Tensor, mean: Tensor, lr: float, rough: bool) -> None:
    direction = _orthogonalised(gradient.lerp(mean, _MOMENTUM), rough)  # Nesterov's look ahead
    weights.sub_(direction, alpha=lr * _ADAMS_TYPICAL_STEP * max(weights.shape) ** 0.5)


def _adam_step(weights: Tensor, gradient: Tensor, state: dict[str, Any], lr: float) -> None:
    if "step" not in state:
        state |= {"step": 0, "exp_avg_sq": torch.zeros_like(weights)}
    state["step"] += 1
    squares = state["exp_avg_sq"].mul_(_SQUARES_MOMENTUM)
    squares.addcmul_(gradient, gradient, value=1 - _SQUARES_MOMENTUM)
    unbiased = (1 - _SQUARES_MOMENTUM ** state["step"]) ** 0.5 / (1 - _MOMENTUM ** state["step"])
    weights.addcdiv_(state["exp_avg"], squares.sqrt().add_(_EPSILON), value=-lr * unbiased)


def _orthogonalised(matrix: Tensor, rough: bool = False) -> Tensor:
    """A matrix with the same singular vectors, and singular values near 1, by Newton-Schulz.

    The `rough` one has fewer iterations. To make up for them, it first scales each column as far up
    as keeps all singular values below 1 (Prach and Lampert, 2022; Boissin et al., 2025).
    """
    if matrix.size(0) < matrix.size(1):
        return _orthogonalised(matrix.T, rough).T
    dtype = torch.bfloat16 if supports("bf16", matrix.device) else torch.float32
    matrix = (matrix / matrix.norm().clamp(min=_EPSILON)).to(dtype)
    linear, cubic, quintic = _NEWTON_SCHULZ
    for iteration in range(_ROUGH_ITERATIONS if rough else _ITERATIONS):
        gram = matrix.T @ matrix
        if rough and not iteration:
            scales = gram.float().abs().sum(1).clamp(min=1e-12).rsqrt().to(dtype)
            matrix, gram = matrix * scales, gram * scales * scales[:, None]
        factor = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        factor.diagonal().add_(linear)
        matrix = matrix @ factor.T  # it is symmetric, and oneDNN is faster this way round
    return matrix
