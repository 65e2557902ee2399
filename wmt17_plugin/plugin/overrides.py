"""The shortcuts of `wmt17 translate` in fairseq: `--model-overrides "{'shortcuts': True}"`."""

from pathlib import Path
from typing import Any

import torch
from fairseq import checkpoint_utils
from torch import Tensor, nn

from wmt17_plugin.compat.patching import replaces
from wmt17_plugin.errors import UserError
from wmt17_plugin.fast.precision import PACK_FROM_WEIGHTS, Arithmetic, Product
from wmt17_plugin.model.options import PRECISIONS, SHORTLIST
from wmt17_plugin.search.shortlist import load_shortlist, traits_of

# Decoding in bf16 or int8 with any architecture: `--model-overrides "{'precision': 'int8'}"`.


def decode_in(model: nn.Module, precision: str) -> None:
    """Make a fairseq model's linear layers multiply in `precision` whenever it decodes.

    The weights stay as they are, so the model can still be moved, trained and saved. With fp32 it
    is fairseq's own again. `auto` leaves the small layers in fp32, which is faster for them.
    """
    if precision not in PRECISIONS:
        raise UserError(f"The precision is {precision!r}. Use {' or '.join(PRECISIONS)}.")
    if isinstance(own := getattr(model, "arithmetic", None), Arithmetic):
        own.precision = precision
        return
    arithmetic = Arithmetic(precision)
    arithmetic.only_decodes = True
    fewest_weights = PACK_FROM_WEIGHTS if precision == "auto" else 0
    for layer in model.modules():
        # Another subclass has a forward of its own.
        if isinstance(layer, nn.Linear) and type(layer) in (nn.Linear, _LowPrecisionLinear):
            is_low = precision != "fp32" and layer.weight.numel() >= fewest_weights
            layer.__class__ = _LowPrecisionLinear if is_low else nn.Linear
            if isinstance(layer, _LowPrecisionLinear):
                layer.arithmetic, layer.prepared = arithmetic, None


class _LowPrecisionLinear(nn.Linear):
    arithmetic: Arithmetic
    prepared: tuple[object, Product] | None  # with the state of the weight that it was made from

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"prepared": None}  # oneDNN's tensors cannot be copied

    def forward(self, input: Tensor) -> Tensor:
        weight, arithmetic = self.weight, self.arithmetic
        if torch.is_grad_enabled():
            self.prepared = None  # an optimiser may write through `.data`, unseen by the version
            return super().forward(input)
        is_low = arithmetic.applies_to(weight) and arithmetic.precision_on(weight.device) != "fp32"
        if not is_low or not input.numel():
            return super().forward(input)
        state = weight.data_ptr(), 0 if weight.is_inference() else weight._version
        if self.prepared is None or self.prepared[0] != state:
            self.prepared = state, arithmetic.prepare(weight, self.bias, bound=None)
        rows = self.prepared[1](input.reshape(-1, self.in_features))
        return rows.float().view(*input.shape[:-1], self.out_features)


@replaces(checkpoint_utils, "load_model_ensemble_and_task")
def _apply_the_override(
    stock: Any, filenames: Any, arg_overrides: Any = None, *args: Any, **kwargs: Any
) -> Any:
    """fairseq hands an override to the model's options, and only our model has this one."""
    loaded = stock(filenames, arg_overrides, *args, **kwargs)
    if "precision" in (arg_overrides or {}):
        for model in loaded[0]:
            decode_in(model, arg_overrides["precision"])
    return loaded


@replaces(checkpoint_utils, "load_model_ensemble_and_task")
def _note_the_override(
    stock: Any, filenames: Any, arg_overrides: Any = None, *args: Any, **kwargs: Any
) -> Any:
    """Only here are the checkpoints' paths known, beside which their shortlists lie."""
    models, *_ = loaded = stock(filenames, arg_overrides, *args, **kwargs)
    are_ours = all(hasattr(model, "has_case_factor") for model in models)
    if are_ours and (arg_overrides or {}).get("shortcuts"):
        first = models[0]
        symbols = (first.encoder.dictionary.symbols, first.decoder.dictionary.symbols)
        paths = list(dict.fromkeys(Path(name).with_name(SHORTLIST) for name in filenames))
        first.takes_shortcuts = True
        if all(model.decoder.network.options.implementation == "tuned" for model in models):
            first.shortlist = load_shortlist(paths, traits_of(*symbols, first.has_case_factor))
    return loaded
