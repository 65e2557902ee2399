"""`--optimizer muon`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from fairseq.dataclass import FairseqDataclass
from fairseq.optim import FairseqOptimizer, register_optimizer
from omegaconf import II
from torch import Tensor, nn

from wmt17_plugin.errors import UserError
from wmt17_plugin.optim.muon import Muon, mark_hidden_matrices


@dataclass
class MuonConfig(FairseqDataclass):
    weight_decay: float = field(
        default=0.0, metadata={"help": "times --lr, each update's decay of a weight (default: 0)"}
    )
    adam_lr_factor: float = field(
        default=5.0,
        metadata={"help": "times --lr, Adam's rate for all but the hidden matrices (default: 5)"},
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

    @staticmethod
    def prepare_model(model: nn.Module) -> None:
        """Called through `compat`, since an optimizer gets the weights without their names."""
        mark_hidden_matrices(model)

    @property
    def optimizer_config(self) -> dict[str, Any]:
        cfg = self.cfg
        return {
            "lr": cfg.lr[0],
            "weight_decay": cfg.weight_decay,
            "adam_lr_factor": cfg.adam_lr_factor,
        }
