"""The precision that a model works in, and its weights made ready for that precision."""

import logging
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from wmt17_plugin.errors import UserError
from wmt17_plugin.nn.fast.hardware import fastest_precision, is_autocast, supports
from wmt17_plugin.nn.fast.memory import keep_freed_memory
from wmt17_plugin.nn.fast.products import Int8Product, Product, multiply, summed_over_rows

NO_TRAINING_IN_INT8 = "int8 is for decoding only. Train with --precision bf16, fp32 or auto."
_SAMPLED_WEIGHTS = 64


class Arithmetic:
    """Shared by the tuned modules of one model. The parameters themselves always stay in fp32."""

    def __init__(self, precision: str) -> None:
        self.precision = precision
        self.only_decodes = False  # if set, `auto` may pick int8, which is unfit for validation
        self.keeps_freed_memory = True  # from the first training step on
        self._prepared: dict[tuple[object, ...], tuple[list[object], Product]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_prepared": {}}  # oneDNN's tensors cannot be copied

    def applies_to(self, weight: Tensor) -> bool:
        """fairseq's --fp16 and --amp choose their own types, and get the plain modules."""
        return weight.dtype == torch.float32 and not is_autocast(weight.device)

    def precision_on(self, device: torch.device) -> str:
        is_training = torch.is_grad_enabled()
        if self.precision == "auto":
            return fastest_precision(device, decoding=self.only_decodes and not is_training)
        if self.precision == "int8" and is_training:
            raise UserError(NO_TRAINING_IN_INT8)
        if supports(self.precision, device):
            return self.precision
        # Not an error: a checkpoint carries its training's precision to other machines.
        warn_once(f"This {device.type} device has no {self.precision}, so fp32 is used.")
        return "fp32"

    def dtype_on(self, device: torch.device) -> torch.dtype:
        return torch.bfloat16 if self.precision_on(device) == "bf16" else torch.float32

    def product(
        self,
        weight: Tensor,
        bias: Tensor | None = None,
        bound: float | None = 1.0,
        columns: slice = slice(None),
    ) -> Product:
        """`weight[:, columns]`, for inputs within ±`bound`. Kept until the next training step."""
        if not weight.is_cpu:  # nothing is packed there, and a fingerprint would mean a wait
            return self.prepare(weight, bias, bound, columns)
        if torch.is_grad_enabled():
            if self.keeps_freed_memory:
                keep_freed_memory()
            self._prepared.clear()
            return self.prepare(weight, bias, bound, columns)
        key = (id(weight), columns.start, columns.stop, bound, self.precision_on(weight.device))
        fingerprint = [_fingerprint(weight), None if bias is None else _fingerprint(bias)]
        if key not in self._prepared or self._prepared[key][0] != fingerprint:
            self._prepared[key] = fingerprint, self.prepare(weight, bias, bound, columns)
        return self._prepared[key][1]

    def linear(
        self, inputs: Tensor, weight: Tensor, bias: Tensor | None, bound: float | None = 1.0
    ) -> Tensor:
        """`functional.linear` on [N, inputs], with a result in fp32."""
        # With so many rows, a packed copy in fp32 would only cost memory.
        if not torch.is_grad_enabled() and self.precision_on(weight.device) != "fp32":
            return self.product(weight, bias, bound)(inputs).float()
        outputs: Tensor = _Linear.apply(inputs, weight, bias, self.dtype_on(weight.device))
        return outputs

    def prepare(
        self, weight: Tensor, bias: Tensor | None, bound: float | None, columns: slice = slice(None)
    ) -> Product:
        """As `product`, for a caller that keeps the result itself."""
        weight, bias = weight.detach()[:, columns], None if bias is None else bias.detach()
        if self.precision_on(weight.device) == "int8":
            return Int8Product(weight, bias, bound)
        return Product(weight.contiguous(), bias, self.dtype_on(weight.device))


def weight_gradient(output_gradients: Tensor, inputs: Tensor) -> Tensor:
    """One product for all N positions: [N, outputs] and [N, inputs] -> [outputs, inputs]."""
    return summed_over_rows(output_gradients, inputs).float().contiguous()


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype
    ) -> Tensor:
        inputs, weight = inputs.to(dtype), weight.to(dtype)
        ctx.save_for_backward(inputs, weight)
        return multiply(inputs, weight.T, None if bias is None else bias.to(dtype)).float()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        bias_gradient = gradient.sum(0) if ctx.needs_input_grad[2] else None
        gradient = gradient.to(weight.dtype).contiguous()
        input_gradient = multiply(gradient, weight).float()
        return input_gradient, weight_gradient(gradient, inputs), bias_gradient, None


def _fingerprint(values: Tensor) -> object:
    """Changes with the values. Some optimisers write through `.data`, unseen by the version."""
    sample = values.detach().flatten()[:: values.numel() // _SAMPLED_WEIGHTS + 1]
    return 0 if values.is_inference() else values._version, values.device, sample.tolist()


@cache
def warn_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)
