"""`--lr-scheduler plateau_decay`, which is the paper's schedule, and `linear_to_zero`.

The paper keeps the learning rate constant until the validation perplexity stops improving, and from
then on multiplies it by 0.7 in every epoch. `linear_to_zero` lowers it with every update, so it
must know their number: `count_updates` finds that from the batches, and a `Pace` from the clock.
"""

import logging
import math
import time
from collections.abc import Sized
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Optional

from fairseq import utils
from fairseq.dataclass import FairseqDataclass
from fairseq.distributed import utils as distributed_utils
from fairseq.optim.lr_scheduler import FairseqLRScheduler, register_lr_scheduler
from omegaconf import II

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import read_json, require_known_format, write_json
from wmt17_plugin.model.options import check_limits
from wmt17_plugin.optim.schedule import decay_factor, linear_rate, warmed_up
from wmt17_plugin.plugin.command_line import flag

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1  # of `PlateauState`, in a checkpoint
LENGTH_FILE, LENGTH_VERSION = "length.json", 1
_WARMUP_HELP = "updates over which the learning rate rises at the start"

# Timing ends after this fraction of the training, or these seconds. Only its second half counts,
# since the first updates also compile kernels.
_TIMED_FRACTION, _MOST_TIMED_SECONDS = 0.2, 300
_FEWEST_TIMED_UPDATES = 10
_LEAST_FRACTION = 0.2  # of the seconds that the training gets, however much other work there is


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
    warmup_updates: int = flag(0, _WARMUP_HELP, ge=0)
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


@dataclass
class LinearToZeroConfig(FairseqDataclass):
    warmup_updates: int = flag(0, _WARMUP_HELP, ge=0)
    total_num_update: Optional[int] = flag(
        None, "updates until the learning rate is zero (default: those of --max-epoch epochs)", ge=0
    )
    decay_from: int = flag(0, "updates for which the learning rate stays whole", ge=0)
    fit_seconds: Optional[float] = flag(
        None, "train for about so long, and at most --max-epoch epochs (default: no limit)", gt=0
    )
    fit_other_epochs: float = flag(0.0, "leave as much of that time as these epochs take", ge=0)
    lr: list[float] = II("optimization.lr")


@register_lr_scheduler("linear_to_zero", dataclass=LinearToZeroConfig)
class LinearToZeroScheduler(FairseqLRScheduler):
    """fairseq's polynomial_decay must be told the total, which only the batches show."""

    def __init__(self, cfg: LinearToZeroConfig, optimizer: Any) -> None:
        super().__init__(cfg, optimizer)
        check_limits(LinearToZeroConfig, cfg)

    def step_update(self, num_updates: int) -> float:
        cfg = self.cfg
        total = cfg.total_num_update or math.inf  # until the training set is loaded
        lr = linear_rate(cfg.lr[0], num_updates, cfg.warmup_updates, total, cfg.decay_from)
        self.optimizer.set_lr(lr)
        return lr


def count_updates(trainer: Any, batches: Sized) -> None:
    """Give linear_to_zero its total from an epoch's `batches`, unless it has one."""
    schedule, optimization = trainer.cfg.lr_scheduler, trainer.cfg.optimization
    if getattr(schedule, "_name", None) != "linear_to_zero" or schedule.total_num_update:
        return
    epochs, frequencies = optimization.max_epoch, optimization.update_freq
    if not epochs or trainer.task.has_sharded_data(trainer.cfg.dataset.train_subset):
        raise UserError(
            "linear_to_zero can count the updates only with --max-epoch and one data-bin. "
            "Give --total-num-update."
        )
    whole = math.floor if optimization.skip_remainder_batch else math.ceil
    by_epoch = [*frequencies, *[frequencies[-1]] * epochs][:epochs]
    total = sum(whole(len(batches) / frequency) for frequency in by_epoch)
    if not schedule.fit_seconds:
        logger.info("the learning rate falls to zero over %d updates", total)
    # The scheduler has a copy of its options. The trainer's go into the checkpoints.
    trainer.lr_scheduler.cfg.total_num_update = schedule.total_num_update = total


class Pace:
    """`linear_to_zero --fit-seconds`: a training that chooses its own length, by its own speed.

    The learning rate stays whole while the first updates are timed. From their speed follows the
    number of updates that fit, and it then falls to zero at that number, even inside an epoch.

    The clock decides only once. The decision is recorded in the save folder before any update
    depends on it, so a training that resumes from any checkpoint, or rolls back, keeps the same
    schedule.
    """

    def __init__(self, trainer: Any) -> None:
        """Call it once the checkpoint is loaded, when the total is that of --max-epoch."""
        self._trainer, self._schedule = trainer, trainer.cfg.lr_scheduler
        self._most: int = self._schedule.total_num_update
        if not (epochs := trainer.cfg.optimization.max_epoch):
            raise UserError("--fit-seconds needs --max-epoch, as the most that it may train.")
        self._other_updates = self._schedule.fit_other_epochs * self._most / epochs
        self._path = Path(trainer.cfg.checkpoint.save_dir, LENGTH_FILE)
        self._times: list[float] = []
        self._is_fitted = self._path.exists()
        if self._is_fitted:
            self._follow(**read_json(self._path, LENGTH_VERSION))
        else:
            self._follow(decay_from=self._most - 1, updates=self._most)

    def note_update(self) -> None:
        if self._is_fitted:
            return
        trainer = self._trainer
        self._times.append(time.monotonic())
        length = self._fitted_length()
        if trainer.data_parallel_world_size > 1:  # all go by the first one's clock
            group = trainer.data_parallel_process_group
            length = distributed_utils.broadcast_object(length, 0, group)
        if length:
            if trainer.is_data_parallel_master:
                write_json(self._path, length, LENGTH_VERSION)
            logger.info("at this speed, there is time for %d updates", length["updates"])
            self._is_fitted = True
            self._follow(**length)

    def end_if_done(self, epoch: int) -> bool:
        """After the last update, make `epoch` the last one, and return True."""
        if is_done := bool(self._trainer.get_num_updates() >= self._schedule.total_num_update):
            self._trainer.cfg.optimization.max_epoch = epoch
        return is_done

    def _fitted_length(self) -> dict[str, int] | None:
        """None while it is too early to tell."""
        times, done = self._times, self._trainer.get_num_updates()
        if len(times) < _FEWEST_TIMED_UPDATES or done >= self._most:
            return None
        half = len(times) // 2
        fitting = self._schedule.fit_seconds * half / (times[-1] - times[-1 - half])
        updates = min(self._most, max(fitting - self._other_updates, _LEAST_FRACTION * fitting))
        if done < _TIMED_FRACTION * updates and times[-1] - times[0] < _MOST_TIMED_SECONDS:
            return None
        # A machine that has just become slow must still leave the learning rate time to fall.
        return {"decay_from": done, "updates": min(self._most, max(round(updates), 2 * done))}

    def _follow(self, decay_from: int, updates: int) -> None:
        """The scheduler has a copy of its options. The trainer's go into the checkpoints."""
        trainer = self._trainer
        for options in (self._schedule, trainer.lr_scheduler.cfg):
            options.decay_from, options.total_num_update = decay_from, updates
        trainer.cfg.optimization.max_update = updates
        trainer.lr_step_update()
