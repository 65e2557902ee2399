"""`--optimizer muon`. The optimizer itself is in `optim/muon.py`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from fairseq.dataclass import FairseqDataclass
from fairseq.optim import FairseqOptimizer, register_optimizer
from omegaconf import II
from torch import Tensor

from wmt17_plugin.model.options import check_limits
from wmt17_plugin.optim.muon import Muon
from wmt17_plugin.plugin.command_line import flag


@dataclass
class MuonConfig(FairseqDataclass):
    weight_decay: float = flag(0.0, "times --lr, each update's decay of a weight", ge=0)
    adam_lr_factor: float = flag(5.0, "times --lr, the learning rate of Adam's weights", gt=0)
    rough_muon: bool = flag(False, "orthogonalise in three iterations, and not five")
    lr: list[float] = II("optimization.lr")


@register_optimizer("muon", dataclass=MuonConfig)
class MuonOptimizer(FairseqOptimizer):
    def __init__(self, cfg: MuonConfig, parameters: Iterable[Tensor]) -> None:
        super().__init__(cfg)
        check_limits(MuonConfig, cfg)
        self._optimizer = Muon(parameters, **self.optimizer_config, rough=cfg.rough_muon)

    @property
    def optimizer_config(self) -> dict[str, Any]:
        own = {name: getattr(self.cfg, name) for name in ("weight_decay", "adam_lr_factor")}
        return {"lr": self.cfg.lr[0], **own}
