"""`--lr-scheduler linear_to_zero`, which lowers the learning rate with every update.

It must know their number: `count_updates` finds that from the batches, and a `Pace` from the clock.
"""

import logging
import math
import time
from collections.abc import Sized
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional

from fairseq.dataclass import FairseqDataclass
from fairseq.distributed import utils as distributed_utils
from fairseq.optim.lr_scheduler import FairseqLRScheduler, register_lr_scheduler
from omegaconf import II

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import read_json, write_json
from wmt17_plugin.model.options import check_limits
from wmt17_plugin.optim.schedule import linear_rate
from wmt17_plugin.plugin.command_line import flag

logger = logging.getLogger(__name__)

LENGTH_FILE, LENGTH_VERSION = "length.json", 1

# Timing ends after this fraction of the training, or these seconds. Only its second half counts,
# since the first updates also compile kernels.
_TIMED_FRACTION, _MOST_TIMED_SECONDS = 0.2, 300
_FEWEST_TIMED_UPDATES = 10
_LEAST_FRACTION = 0.2  # of the seconds that the training gets, however much other work there is


@dataclass
class LinearToZeroConfig(FairseqDataclass):
    warmup_updates: int = flag(0, "updates over which the learning rate rises at the start", ge=0)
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
