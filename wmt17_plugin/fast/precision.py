"""Matrix products in fp32, bf16 and int8, through the fastest library that torch has for each.

torch multiplies fp32 with MKL, which repacks the weights at every call and leaves AVX-512 unused on
AMD's processors. oneDNN does neither, so a weight that is used many times is packed for it once, as
a `Product`. A weight that is used once goes through `multiply`, where MKL is the faster on Intel's.

A model's `Precision` decides the type for the device at hand, and keeps the packed weights.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from wmt17_plugin.errors import UserError, warn_once
from wmt17_plugin.fast import hardware, onednn
from wmt17_plugin.model.options import PRECISIONS
from wmt17_plugin.model.output import is_autocast

NO_TRAINING_IN_INT8 = "int8 is for decoding only. Train with --precision bf16, fp32 or auto."

# Below these sizes, a call to oneDNN or its compiling of a new shape costs more than it saves.
PACK_FROM_WEIGHTS = 100_000
ONEDNN_FROM_MULTIPLICATIONS = 10_000_000

BF16_ALIGNMENT = 8  # on a GPU, a product with any other multiple of outputs takes twice as long
_MOST_ROWS_OF_A_BEAM = 512
_ROWS_ROUNDED_AT_ONCE = 256
_SAMPLED_WEIGHTS = 64  # in a fingerprint


class Product:
    """x -> x @ weight.T + bias, for weights that will be used many times."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        self._dtype, self._outputs = dtype, len(weight)
        self._weight = weight.to(dtype)
        self._bias = None if bias is None else bias.to(dtype)
        spare = -len(weight) % BF16_ALIGNMENT
        if spare and dtype == torch.bfloat16 and not weight.is_cpu:
            self._weight = functional.pad(self._weight, (0, 0, 0, spare))
            self._bias = None if self._bias is None else functional.pad(self._bias, (0, spare))
        if hardware.has_onednn(weight.device) and weight.numel() >= PACK_FROM_WEIGHTS:
            self._weight = onednn.pack(self._weight)

    def encode(self, inputs: Tensor) -> Tensor:
        """Inputs in the form that is multiplied, for those that go into several products."""
        return inputs.to(self._dtype)

    def __call__(self, inputs: Tensor) -> Tensor:
        """[R, inputs] -> [R, outputs], in fp32 or bf16."""
        if inputs.size(0) > _MOST_ROWS_OF_A_BEAM:
            return self._apply(rounded_up(inputs))[: inputs.size(0)]
        return self._apply(inputs)

    def _apply(self, inputs: Tensor) -> Tensor:
        if self._weight.is_mkldnn:
            return onednn.linear(self.encode(inputs), self._weight, self._bias)
        outputs = functional.linear(self.encode(inputs), self._weight, self._bias)
        return outputs if len(self._weight) == self._outputs else outputs[:, : self._outputs]


class Int8Product(Product):
    """Each output has its own scale. No scale depends on the batch, so no translation does."""

    def __init__(self, weight: Tensor, bias: Tensor | None, bound: float | None) -> None:
        """No input is beyond ±`bound`. Without a bound, each row of inputs is scaled apart."""
        self._bound, self._bias = bound, bias
        levels, self._scales = weight_levels(weight)
        self._weight = onednn.pack_int8(levels)
        self._weight_zeros = torch.zeros(len(weight), dtype=torch.long)
        self._offset = torch.tensor(onednn.UINT8_ZERO + 0.5)  # the cast rounds down

    def encode(self, inputs: Tensor) -> Tensor:
        if inputs.dtype == torch.uint8:
            return inputs
        levels = torch.add(self._offset, inputs, alpha=127 / (self._bound or 1))
        return levels.clamp_(0, 255).int().byte()  # three times as fast as one cast

    def _apply(self, inputs: Tensor) -> Tensor:
        if self._bound is not None:
            return self._multiply(inputs, self._bound, self._bias)
        bounds = inputs.abs().amax(1, keepdim=True).clamp_(min=1e-12)
        outputs = self._multiply(inputs / bounds, 1.0, None)
        if self._bias is None:
            return outputs.mul_(bounds)
        return torch.addcmul(self._bias, outputs, bounds, out=outputs)

    def _multiply(self, inputs: Tensor, bound: float, bias: Tensor | None) -> Tensor:
        weights = (self._weight, self._scales, self._weight_zeros)
        return onednn.int8_linear(self.encode(inputs), bound / 127, *weights, bias)


def weight_levels(weight: Tensor) -> tuple[Tensor, Tensor]:
    """The weight in int8, and each row's scale. It is rounded in parts, to save a whole copy."""
    largest = torch.maximum(weight.amax(1), -weight.amin(1)).clamp_(min=1e-12)
    scales, levels = largest / onednn.most_levels(), torch.empty(weight.shape, dtype=torch.int8)
    parts = (each.split(_ROWS_ROUNDED_AT_ONCE) for each in (levels, weight, scales[:, None]))
    for rounded, rows, scale in zip(*parts, strict=True):
        rounded.copy_((rows / scale).round_().int())
    return levels, scales


def multiply(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """rows @ weight + bias, for a weight that is used once. It may be a transposed view."""
    if not _is_for_onednn(rows, weight.size(1)):
        return rows @ weight if bias is None else torch.addmm(bias, rows, weight)
    return _unpacked_linear(rounded_up(rows), weight.T, bias)[: len(rows)]


def summed_over_rows(left: Tensor, right: Tensor) -> Tensor:
    """left.T @ right, which is how a weight's gradient sums over all tokens."""
    if not _is_for_onednn(left, right.size(1)):
        return left.T @ right
    left, right = rounded_up(left), rounded_up(right)
    # The transposed first operand gets copied for oneDNN. Swapping the two may copy less.
    if right.size(1) * (len(left) + left.size(1)) < left.numel():
        return _unpacked_linear(right.T.contiguous(), left.T, None).T
    return _unpacked_linear(left.T, right.T, None)


def rounded_up(rows: Tensor) -> Tensor:
    """Add rows of zeros, so that only sixteen row counts occur between two powers of two.

    oneDNN compiles a kernel for each shape, and keeps up to 1 MB for it.
    """
    missing = -len(rows) % max(32, 1 << max(0, len(rows).bit_length() - 5))
    if not missing or not rows.is_cpu:
        return rows
    return torch.cat([rows, rows.new_zeros(missing, *rows.shape[1:])])


def onednn_takes_unpacked(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether large products with a weight that is used once go to oneDNN."""
    return hardware.has_onednn(device) and (
        dtype == torch.bfloat16 or not hardware.has_fast_mkl(device)
    )


def _is_for_onednn(rows: Tensor, columns: int) -> bool:
    is_large = rows.numel() * columns >= ONEDNN_FROM_MULTIPLICATIONS
    is_worthwhile = is_large or rows.dtype == torch.bfloat16
    return is_worthwhile and onednn_takes_unpacked(rows.device, rows.dtype)


def _unpacked_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    # torch hands bf16 to oneDNN itself and copies less, unless it must first write out a bias.
    if inputs.dtype == torch.bfloat16 and bias is None:
        return functional.linear(inputs, weight)
    return onednn.linear(inputs, weight, bias)


class Precision:
    """The precision of one model's matrix products. Its parameters always stay in fp32."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.only_decodes = False  # if set, `auto` may pick int8, which is unfit for validation
        self.keeps_freed_memory = True  # from the first training step on
        self._prepared: dict[tuple[object, ...], tuple[list[object], Product]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_prepared": {}}  # oneDNN's tensors cannot be copied

    def applies_to(self, weight: Tensor) -> bool:
        """fairseq's --fp16 and --amp choose their own types, and get the plain modules."""
        return weight.dtype == torch.float32 and not is_autocast(weight.device)

    def name_on(self, device: torch.device) -> str:
        """The precision that is really used on this device: fp32, bf16 or int8."""
        is_training = torch.is_grad_enabled()
        if self.name == "auto":
            return hardware.fastest_precision(
                device, decoding=self.only_decodes and not is_training
            )
        if self.name == "int8" and is_training:
            raise UserError(NO_TRAINING_IN_INT8)
        if hardware.supports(self.name, device):
            return self.name
        # Not an error: a checkpoint carries its training's precision to other machines.
        warn_once(f"This {device.type} device has no {self.name}, so fp32 is used.")
        return "fp32"

    def dtype_on(self, device: torch.device) -> torch.dtype:
        return torch.bfloat16 if self.name_on(device) == "bf16" else torch.float32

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
                hardware.keep_freed_memory()
            self._prepared.clear()
            return self.prepare(weight, bias, bound, columns)
        key = (id(weight), columns.start, columns.stop, bound, self.name_on(weight.device))
        state = [fingerprint(weight), None if bias is None else fingerprint(bias)]
        if key not in self._prepared or self._prepared[key][0] != state:
            self._prepared[key] = state, self.prepare(weight, bias, bound, columns)
        return self._prepared[key][1]

    def linear(
        self, inputs: Tensor, weight: Tensor, bias: Tensor | None, bound: float | None = 1.0
    ) -> Tensor:
        """`functional.linear` on [N, inputs], with a result in fp32."""
        # With so many rows, a packed copy in fp32 would only cost memory.
        if not torch.is_grad_enabled() and self.name_on(weight.device) != "fp32":
            return self.product(weight, bias, bound)(inputs).float()
        outputs: Tensor = _Linear.apply(inputs, weight, bias, self.dtype_on(weight.device))
        return outputs

    def prepare(
        self, weight: Tensor, bias: Tensor | None, bound: float | None, columns: slice = slice(None)
    ) -> Product:
        """As `product`, for a caller that keeps the result itself."""
        weight, bias = weight.detach()[:, columns], None if bias is None else bias.detach()
        if self.name_on(weight.device) == "int8":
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


def fingerprint(values: Tensor) -> object:
    """Changes with the values. Some optimisers write through `.data`, unseen by the version."""
    sample = values.detach().flatten()[:: values.numel() // _SAMPLED_WEIGHTS + 1]
    return 0 if values.is_inference() else values._version, values.device, sample.tolist()


def decode_in(model: nn.Module, name: str) -> None:
    """Make the linear layers of a model of any architecture decode in the precision `name`.

    The weights stay as they are, so the model can still be moved, trained and saved. With fp32 it
    is fairseq's own again. `auto` leaves the small layers in fp32, which is faster for them.
    """
    if name not in PRECISIONS:
        raise UserError(f"The precision is {name!r}. Use {' or '.join(PRECISIONS)}.")
    if isinstance(own := getattr(model, "precision", None), Precision):
        own.name = name
        return
    precision = Precision(name)
    precision.only_decodes, model.decodes_in = True, name  # type: ignore[assignment]
    fewest_weights = PACK_FROM_WEIGHTS if name == "auto" else 0
    for layer in model.modules():
        # Another subclass has a forward of its own.
        if isinstance(layer, nn.Linear) and type(layer) in (nn.Linear, _LowPrecisionLinear):
            is_low = name != "fp32" and layer.weight.numel() >= fewest_weights
            layer.__class__ = _LowPrecisionLinear if is_low else nn.Linear
            if isinstance(layer, _LowPrecisionLinear):
                layer.precision, layer.prepared = precision, None


class _LowPrecisionLinear(nn.Linear):
    precision: Precision
    prepared: tuple[object, Product] | None  # with the state of the weight that it was made from

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"prepared": None}  # oneDNN's tensors cannot be copied

    def forward(self, input: Tensor) -> Tensor:
        weight, precision = self.weight, self.precision
        if torch.is_grad_enabled():
            self.prepared = None  # an optimiser may write through `.data`, unseen by the version
            return super().forward(input)
        is_low = precision.applies_to(weight) and precision.name_on(weight.device) != "fp32"
        if not is_low or not input.numel():
            return super().forward(input)
        state = weight.data_ptr(), 0 if weight.is_inference() else weight._version
        if self.prepared is None or self.prepared[0] != state:
            self.prepared = state, precision.prepare(weight, self.bias, bound=None)
        rows = self.prepared[1](input.reshape(-1, self.in_features))
        return rows.float().view(*input.shape[:-1], self.out_features)
