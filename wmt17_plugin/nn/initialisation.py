"""First weights: random ones, or a checkpoint's own tensors."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

INITIAL_WEIGHT_RANGE = 0.1


def randomise(parameters: Iterable[Tensor]) -> None:
    for parameter in parameters:
        nn.init.uniform_(parameter, -INITIAL_WEIGHT_RANGE, INITIAL_WEIGHT_RANGE)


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
