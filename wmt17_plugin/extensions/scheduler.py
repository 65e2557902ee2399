"""`--lr-scheduler plateau_decay`."""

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
from wmt17_plugin.extensions.command_line import flag
from wmt17_plugin.io.storage import require_known_format
from wmt17_plugin.optim.schedule import PlateauRule, PlateauState

FORMAT_VERSION = 1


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

    def end_epoch(self, val_loss: float | None) -> None:
        self.rule.end_epoch(self.state, None if val_loss is None else float(val_loss))
        self._set_rate()

    def _set_rate(self) -> float:
        rate = self.rule.rate(self.state)
        self.optimizer.set_lr(rate)
        return rate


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
    if cfg.lr_patience < 0:
        raise UserError("--lr-patience must be 0 or more.")
    if cfg.force_anneal is not None and cfg.force_anneal < 1:
        raise UserError("--force-anneal is an epoch, and the first is 1.")
    if cfg.linear_decay is not None and cfg.linear_decay < 1:
        raise UserError("--linear-decay is a number of epochs: 1 or more.")
