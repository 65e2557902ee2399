"""First weights: random ones, or a checkpoint's own tensors."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from wmt17_plugin.nn.options import ModelOptions

_PAPERS_RANGE = 0.1
_MOST_CELLS_AT_THAT_RANGE = 256  # of a stack with layer norm or residual connections


def weight_range(options: ModelOptions) -> float:
    """Layer norm and residual connections amplify a layer's input, at every step and depth.

    At the paper's size and range, a sentence of 80 pieces would have a gradient of some 1e26.
    """
    if not (options.layer_norm or options.residual):
        return _PAPERS_RANGE
    cells = options.hidden_size * max(options.encoder_layers, options.decoder_layers)
    return _PAPERS_RANGE * min(1, math.sqrt(_MOST_CELLS_AT_THAT_RANGE / cells))


def randomise(parameters: Iterable[Tensor], bound: float = _PAPERS_RANGE) -> None:
    for parameter in parameters:
        nn.init.uniform_(parameter, -bound, bound)


class WithoutWeights(TorchFunctionMode):
    """Modules built inside it leave their weights unwritten, which takes no time and no memory."""

    def __torch_function__(
        self, function: Callable[..., Any], _: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(function, "__module__", None) == nn.init.__name__:
            return args[0] if args else kwargs["tensor"]
        return function(*args, **(kwargs or {}))


def adopt(module: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Use the tensors in place, not copies. Parameters that have none get random values."""
    for name, parameter in module.named_parameters():
        if name in weights and weights[name].shape == parameter.shape:
            parameter.data = weights[name].to(parameter).contiguous()
        else:
            randomise([parameter])
