"""`--lr-scheduler plateau_decay` and `linear_to_zero`."""

import logging
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Optional

from fairseq import utils
from fairseq.data import data_utils
from fairseq.dataclass import FairseqDataclass
from fairseq.optim.lr_scheduler import FairseqLRScheduler, register_lr_scheduler
from fairseq.trainer import Trainer
from omegaconf import II

from wmt17_plugin.compat.patching import replaces
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import require_known_format
from wmt17_plugin.optim.schedule import PlateauRule, PlateauState, linear_rate, warmed_up
from wmt17_plugin.plugin.command_line import flag

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_WARMUP_HELP = "updates over which the rate rises at the start (default: 0)"


@dataclass
class PlateauDecayConfig(FairseqDataclass):
    lr_shrink: float = flag(0.7, "the rate's factor for each epoch of decay (default: 0.7)")
    lr_threshold: float = flag(
        0.0, "the fraction by which an epoch must beat the best value (default: 0)"
    )
    lr_patience: int = flag(0, "epochs in a row that may fail to improve before decay (default: 0)")
    force_anneal: Optional[int] = flag(None, "decay from this epoch at the latest (default: never)")
    linear_decay: Optional[int] = flag(
        None, "epochs of decay to zero, in place of --lr-shrink (default: none)"
    )
    warmup_updates: int = flag(0, _WARMUP_HELP)
    warmup_init_lr: float = flag(0.0, "the rate from which it rises (default: 0)")
    lr: list[float] = II("optimization.lr")
    maximize_best_checkpoint_metric: bool = II("checkpoint.maximize_best_checkpoint_metric")
    disable_validation: bool = II("dataset.disable_validation")


@register_lr_scheduler("plateau_decay", dataclass=PlateauDecayConfig)
class PlateauDecayScheduler(FairseqLRScheduler):
    """Sets the next epoch's rate as an epoch ends, which is when `--stop-min-lr` reads it."""

    def __init__(self, cfg: PlateauDecayConfig, optimizer: Any) -> None:
        super().__init__(cfg, optimizer)
        _check(cfg)
        self.rule = PlateauRule(
            initial_rate=cfg.lr[0],
            shrink=cfg.lr_shrink,
            threshold=cfg.lr_threshold,
            patience=cfg.lr_patience,
            force_anneal=cfg.force_anneal,
            maximise=cfg.maximize_best_checkpoint_metric,
            linear_epochs=cfg.linear_decay,
        )
        self.state = PlateauState()
        self._in_epoch = False
        self._updates = 0
        self._set_rate()

    def state_dict(self) -> dict[str, Any]:
        # Stock schedulers read "best", should a run go on with one of them.
        return {
            "best": self.state.best,
            "plateau_decay": {"format_version": FORMAT_VERSION, **asdict(self.state)},
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if "plateau_decay" in state_dict:  # after another scheduler, start afresh
            saved = dict(state_dict["plateau_decay"])
            require_known_format("The saved schedule", saved.pop("format_version"), FORMAT_VERSION)
            self.state = PlateauState(**saved)

    def step_begin_epoch(self, epoch: int) -> float:
        self.rule.begin_epoch(self.state, epoch)
        self._in_epoch = True
        return self._set_rate()

    def step(self, epoch: int, val_loss: float | None = None) -> float:
        if self._in_epoch:  # fairseq also calls this while it loads a checkpoint
            self._in_epoch = False
            self.end_epoch(val_loss)
        return self._set_rate()

    def step_update(self, num_updates: int) -> float:
        self._updates = num_updates
        return self._set_rate()

    def end_epoch(self, val_loss: float | None) -> None:
        if self._updates < self.cfg.warmup_updates:  # slow progress is no plateau yet
            val_loss = None
        self.rule.end_epoch(self.state, None if val_loss is None else float(val_loss))
        self._set_rate()

    def _set_rate(self) -> float:
        rate = self.rule.rate(self.state)
        if self._in_epoch:  # or `--stop-min-lr` would take a warm-up's low rate for the end
            rate = warmed_up(rate, self._updates, self.cfg.warmup_updates, self.cfg.warmup_init_lr)
        self.optimizer.set_lr(rate)
        return rate


@dataclass
class LinearToZeroConfig(FairseqDataclass):
    warmup_updates: int = flag(0, _WARMUP_HELP)
    total_num_update: Optional[int] = flag(
        None, "updates until the rate is zero (default: those of --max-epoch epochs)"
    )
    lr: list[float] = II("optimization.lr")


@register_lr_scheduler("linear_to_zero", dataclass=LinearToZeroConfig)
class LinearToZeroScheduler(FairseqLRScheduler):
    """fairseq's polynomial_decay must be told the total, which only the batches show."""

    def __init__(self, cfg: LinearToZeroConfig, optimizer: Any) -> None:
        super().__init__(cfg, optimizer)
        if cfg.warmup_updates < 0 or (cfg.total_num_update or 0) < 0:
            raise UserError("--warmup-updates and --total-num-update cannot be negative.")

    def step_update(self, num_updates: int) -> float:
        cfg = self.cfg
        total = cfg.total_num_update or math.inf  # until the training set is loaded
        rate = linear_rate(cfg.lr[0], num_updates, cfg.warmup_updates, total)
        self.optimizer.set_lr(rate)
        return rate


@replaces(Trainer, "get_train_iterator")
def _count_the_updates(stock: Any, trainer: Any, *args: Any, **kwargs: Any) -> Any:
    """A scheduler sees neither the batches nor how many of them make an update."""
    batches = stock(trainer, *args, **kwargs)
    schedule, optimization = trainer.cfg.lr_scheduler, trainer.cfg.optimization
    if getattr(schedule, "_name", None) != "linear_to_zero" or schedule.total_num_update:
        return batches
    if not optimization.max_epoch or trainer.task.has_sharded_data(
        trainer.cfg.dataset.train_subset
    ):
        raise UserError(
            "linear_to_zero can count the updates only with --max-epoch and one data-bin. "
            "Give --total-num-update."
        )
    whole = math.floor if optimization.skip_remainder_batch else math.ceil
    groups = [*optimization.update_freq, *[optimization.update_freq[-1]] * optimization.max_epoch]
    total = sum(whole(len(batches) / size) for size in groups[: optimization.max_epoch])
    logger.info("the rate falls to zero over %d updates", total)
    # The scheduler has a copy of its options. The trainer's go into the checkpoints.
    trainer.lr_scheduler.cfg.total_num_update = schedule.total_num_update = total
    return batches


@replaces(Trainer, "load_checkpoint")
def _hand_over_the_saved_validation(stock: Any, trainer: Any, *args: Any, **kwargs: Any) -> Any:
    """fairseq saves before the scheduler sees an epoch's value, so a resumed run would miss it."""
    extra_state = stock(trainer, *args, **kwargs)
    at_end = extra_state and extra_state["train_iterator"].get("iterations_in_epoch") == 0
    if at_end and isinstance(trainer.lr_scheduler, PlateauDecayScheduler):
        trainer.lr_scheduler.end_epoch(extra_state.get("val_loss"))
    return extra_state


# fairseq calls this just before it loads the validation set.
@replaces(data_utils, "raise_if_valid_subsets_unintentionally_ignored")
def _do_without_a_validation_set(stock: Any, cfg: Any) -> None:
    """fairseq loads a validation set even under --disable-validation, and crashes without one."""
    stock(cfg)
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


def _check(cfg: PlateauDecayConfig) -> None:
    if cfg.disable_validation and cfg.force_anneal is None:
        raise UserError(
            "plateau_decay finds its plateau on the validation set, so without one the rate would "
            "never decay. Drop --disable-validation, or give --force-anneal EPOCH."
        )
    if cfg.disable_validation and (cfg.lr_threshold or cfg.lr_patience):
        raise UserError(
            "--lr-threshold and --lr-patience judge the validation value. Drop them, or drop "
            "--disable-validation."
        )
    if len(cfg.lr) != 1:
        raise UserError("plateau_decay takes one --lr, not a list.")
    if not 0 < cfg.lr_shrink <= 1:
        raise UserError("--lr-shrink must be above 0 and at most 1.")
    if not 0 <= cfg.lr_threshold < 1:
        raise UserError("--lr-threshold is a fraction: at least 0 and below 1.")
    if cfg.warmup_updates < 0:
        raise UserError("--warmup-updates must be 0 or more.")
    if not 0 <= cfg.warmup_init_lr <= cfg.lr[0]:
        raise UserError("--warmup-init-lr must be at least 0 and at most --lr.")
    if cfg.lr_patience < 0:
        raise UserError("--lr-patience must be 0 or more.")
    if cfg.force_anneal is not None and cfg.force_anneal < 1:
        raise UserError("--force-anneal is an epoch, and the first is 1.")
    if cfg.linear_decay is not None and cfg.linear_decay < 1:
        raise UserError("--linear-decay is a number of epochs: 1 or more.")
