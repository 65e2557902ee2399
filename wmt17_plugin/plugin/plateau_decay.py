"""`--lr-scheduler plateau_decay`, which is the paper's schedule.

It keeps the learning rate constant until the validation perplexity stops improving, and from then
on multiplies it by 0.7 in every epoch.
"""

import logging
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Optional

from fairseq import utils
from fairseq.dataclass import FairseqDataclass
from fairseq.optim.lr_scheduler import FairseqLRScheduler, register_lr_scheduler
from omegaconf import II

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import require_known_format
from wmt17_plugin.model.options import check_limits
from wmt17_plugin.optim.schedule import decay_factor, warmed_up
from wmt17_plugin.plugin.command_line import flag

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1  # of `PlateauState`, in a checkpoint


@dataclass
class PlateauDecayConfig(FairseqDataclass):
    lr_shrink: float = flag(0.7, "the learning rate's factor in each epoch of decay", gt=0, le=1)
    lr_threshold: float = flag(0.0, "the fraction by which an epoch must beat the best", ge=0, lt=1)
    lr_patience: int = flag(0, "epochs in a row that may fail to improve before decay", ge=0)
    lr_metric: Optional[str] = flag(
        None, "the validation metric to watch, such as ppl (default: --best-checkpoint-metric)"
    )
    force_anneal: Optional[int] = flag(None, "the latest epoch to start decay", ge=1)
    linear_decay: Optional[int] = flag(None, "epochs of decay to zero, without --lr-shrink", ge=1)
    warmup_updates: int = flag(0, "updates over which the learning rate rises at the start", ge=0)
    warmup_init_lr: float = flag(0.0, "the learning rate from which it rises")
    lr: list[float] = II("optimization.lr")
    best_checkpoint_metric: str = II("checkpoint.best_checkpoint_metric")
    maximize_best_checkpoint_metric: bool = II("checkpoint.maximize_best_checkpoint_metric")
    disable_validation: bool = II("dataset.disable_validation")


@dataclass
class PlateauState:
    """All that a resumed run needs."""

    epoch: int | None = None  # the epoch that `decays` is for
    decays: int = 0
    best: float | None = None
    bad_epochs: int = 0


@register_lr_scheduler("plateau_decay", dataclass=PlateauDecayConfig)
class PlateauDecayScheduler(FairseqLRScheduler):
    """Constant until validation stops improving, then multiplied by `lr_shrink` in every epoch.

    The next epoch's learning rate is set as an epoch ends, so that `--stop-min-lr` sees it. What
    fairseq calls `val_loss` is the `--best-checkpoint-metric`, which in the recipe is perplexity.
    """

    def __init__(self, cfg: PlateauDecayConfig, optimizer: Any) -> None:
        super().__init__(cfg, optimizer)
        _check(cfg)
        self.state, self._in_epoch, self._updates = PlateauState(), False, 0
        self._metric = cfg.lr_metric or cfg.best_checkpoint_metric
        self._is_own_metric = self._metric != cfg.best_checkpoint_metric
        self._validation: tuple[int, Any] = -1, None  # its updates, and its meters
        self._saved_value: float | None = None
        self._set_lr()

    def note_validation(self, meters: Any) -> None:
        """Of several validation sets, the first counts, as it does for the checkpoints."""
        if self._is_own_metric and self._validation[0] != self._updates:
            self._validation = self._updates, meters

    def _own_value(self) -> float | None:
        """The latest of `--lr-metric`. It is saved too, since a resumed run judges the epoch."""
        meters = self._validation[1]
        if meters and self._metric not in (values := meters.get_smoothed_values()):
            raise UserError(f"Validation gives no {self._metric}. --lr-metric takes {[*values]}.")
        return float(values[self._metric]) if meters else self._saved_value

    def state_dict(self) -> dict[str, Any]:
        own = {"format_version": FORMAT_VERSION, **asdict(self.state)}
        # Stock schedulers read "best", should a run go on with one of them.
        metric = {"lr_metric": self._own_value(), "watched": self._metric}
        return {"best": self.state.best, "plateau_decay": own, **metric}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if "plateau_decay" in state_dict:  # after another scheduler, start afresh
            saved = dict(state_dict["plateau_decay"])
            require_known_format("The saved schedule", saved.pop("format_version"), FORMAT_VERSION)
            self.state, self._saved_value = PlateauState(**saved), state_dict.get("lr_metric")
            if state_dict.get("watched", self.cfg.best_checkpoint_metric) != self._metric:
                self.state.best, self.state.bad_epochs, self._saved_value = None, 0, None

    def step_begin_epoch(self, epoch: int) -> float:
        self._enter(epoch)
        self._in_epoch = True
        return self._set_lr()

    def step(self, epoch: int, val_loss: float | None = None) -> float:
        if self._in_epoch:  # fairseq also calls this while it loads a checkpoint
            self._in_epoch = False
            self.end_epoch(val_loss)
        return self._set_lr()

    def step_update(self, num_updates: int) -> float:
        self._updates = num_updates
        return self._set_lr()

    def end_epoch(self, val_loss: float | None) -> None:
        """Judge the epoch's validation value, if it has one, and go on to the next epoch."""
        if self.state.epoch is None:
            return
        if val_loss is not None and self._is_own_metric:
            val_loss = self._own_value()
        # Slow progress during the warm-up is no plateau yet.
        if val_loss is not None and self._updates >= self.cfg.warmup_updates:
            self._judge(float(val_loss))
        self._enter(self.state.epoch + 1)
        self._set_lr()

    def _judge(self, value: float) -> None:
        cfg, state = self.cfg, self.state
        if state.best is None:
            state.best = value
            return
        maximises = cfg.maximize_best_checkpoint_metric
        rises = self._metric == "bleu" if self._is_own_metric else maximises
        gain = value - state.best if rises else state.best - value
        improved = gain > cfg.lr_threshold * abs(state.best) or gain == math.inf
        state.bad_epochs = 0 if improved else state.bad_epochs + 1
        if gain > 0:
            state.best = value

    def _enter(self, epoch: int) -> None:
        """Decide whether the learning rate decays in this epoch. Only the first call counts."""
        cfg, state = self.cfg, self.state
        is_new = state.epoch is None or epoch > state.epoch
        is_forced = cfg.force_anneal is not None and epoch >= cfg.force_anneal
        if is_new and (state.decays or is_forced or state.bad_epochs > cfg.lr_patience):
            state.decays += 1
            if state.decays == 1:
                stalled = f"{self._metric} stalled for {state.bad_epochs} epoch(s), at {state.best}"
                why = stalled if state.bad_epochs > cfg.lr_patience else "--force-anneal says so"
                logger.info("the learning rate decays from epoch %d on: %s", epoch, why)
        state.epoch = epoch

    def _set_lr(self) -> float:
        cfg = self.cfg
        lr: float = cfg.lr[0] * decay_factor(self.state.decays, cfg.lr_shrink, cfg.linear_decay)
        if self._in_epoch:  # or `--stop-min-lr` would take a warm-up's low start for the end
            lr = warmed_up(lr, self._updates, cfg.warmup_updates, cfg.warmup_init_lr)
        self.optimizer.set_lr(lr)
        return lr


def _check(cfg: PlateauDecayConfig) -> None:
    check_limits(PlateauDecayConfig, cfg)
    seeks_a_plateau = cfg.force_anneal is None or cfg.lr_threshold or cfg.lr_patience
    if cfg.disable_validation and seeks_a_plateau:
        raise UserError(
            "plateau_decay finds its plateau on the validation set. Drop --disable-validation, or "
            "give --force-anneal EPOCH without --lr-threshold and --lr-patience."
        )
    if len(cfg.lr) != 1:
        raise UserError("plateau_decay takes one --lr, not a list.")
    if not 0 <= cfg.warmup_init_lr <= cfg.lr[0]:
        raise UserError("--warmup-init-lr must be at least 0 and at most --lr.")


def check_validation_set(cfg: Any) -> None:
    """Let plateau_decay train on a data-bin without a validation set, or say how it can."""
    is_ours = getattr(cfg.lr_scheduler, "_name", None) == "plateau_decay"
    if not is_ours or getattr(cfg.task, "_name", None) not in ("translation", "moore_lewis"):
        return
    folder, subset = utils.split_paths(cfg.task.data)[0], cfg.dataset.valid_subset.split(",")[0]
    if any(Path(folder).glob(f"{subset}.*")):
        return
    if not cfg.dataset.disable_validation:
        raise UserError(
            f"{folder} has no {subset} set, on which plateau_decay would find its plateau. "
            "Binarise one with --validpref, or give --disable-validation --force-anneal EPOCH."
        )
    cfg.dataset.valid_subset = cfg.dataset.train_subset  # loaded, and never used
