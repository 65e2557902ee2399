"""`--optimizer muon`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from fairseq.dataclass import FairseqDataclass
from fairseq.optim import OPTIMIZER_REGISTRY, FairseqOptimizer, register_optimizer
from fairseq.trainer import Trainer
from omegaconf import II
from torch import Tensor

from wmt17_plugin.compat.patching import replaces
from wmt17_plugin.errors import UserError
from wmt17_plugin.optim.muon import Muon, mark_hidden_matrices
from wmt17_plugin.plugin.command_line import flag


@dataclass
class MuonConfig(FairseqDataclass):
    weight_decay: float = flag(0.0, "times --lr, each update's decay of a weight (default: 0)")
    adam_lr_factor: float = flag(
        5.0, "times --lr, Adam's rate for all but the hidden matrices (default: 5)"
    )
    lr: list[float] = II("optimization.lr")


@register_optimizer("muon", dataclass=MuonConfig)
class MuonOptimizer(FairseqOptimizer):
    def __init__(self, cfg: MuonConfig, parameters: Iterable[Tensor]) -> None:
        super().__init__(cfg)
        if cfg.adam_lr_factor <= 0:
            raise UserError("--adam-lr-factor must be above 0.")
        if cfg.weight_decay < 0:
            raise UserError("--weight-decay must be 0 or more.")
        self._optimizer = Muon(parameters, **self.optimizer_config)

    @property
    def optimizer_config(self) -> dict[str, Any]:
        cfg = self.cfg
        return {
            "lr": cfg.lr[0],
            "weight_decay": cfg.weight_decay,
            "adam_lr_factor": cfg.adam_lr_factor,
        }


@replaces(Trainer, "_build_optimizer")
def _show_the_model_to_muon(stock: Any, trainer: Any) -> None:
    """An optimizer gets a bare list of weights, in which an embedding looks like any matrix."""
    kind = OPTIMIZER_REGISTRY.get(getattr(trainer.cfg.optimizer, "_name", None), object)
    if issubclass(kind, MuonOptimizer):
        mark_hidden_matrices(trainer.get_model())
    stock(trainer)
