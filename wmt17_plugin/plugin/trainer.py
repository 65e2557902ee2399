"""fairseq's trainer under the divergence monitor, which WMT17_WATCH switches on.

When an epoch diverges, the trainer puts the save folder back to the last good epoch, records the
rollback, leaves the empty file `restart` there, and exits. The recipe's script then starts it
again, and it resumes at the learning rate that the recorded rollbacks give. So a recovery takes the
same path as a rerun after a kill.

The request is a file because torchrun hides exit codes. All processes of a distributed training see
the same losses and gradients, so they all come to the same decision at the same update.
"""

import logging
import math
import os
import warnings
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NoReturn

import torch
from fairseq.distributed import utils as distributed_utils
from fairseq.logging import metrics
from fairseq.optim.lr_scheduler import build_lr_scheduler
from fairseq.trainer import Trainer

from wmt17_plugin.environment.machine import NO_GPU, VISIBLE
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import require_known_format
from wmt17_plugin.optim import divergence
from wmt17_plugin.optim.divergence import MONITOR_VERSION, START_LR_SETTING, Incidents, Monitor
from wmt17_plugin.optim.save_dir import keep_last_as_epoch, roll_back

logger = logging.getLogger(__name__)

VARIABLE = "WMT17_WATCH"  # its value names the learning rate's setting, such as training.lr
RESTART = "restart"


class _SkippedBatch(Exception):
    """One of the processes had no memory for its batch, so all of them leave this update out."""


class MonitoredTrainer(Trainer):
    _lr_factor = 1.0  # that the options and the scheduler have been scaled by
    _resumed_after: int | None = None  # the epoch whose end the loaded checkpoint is
    _is_out_of_memory = False

    def start_monitor(self, lr_setting: str) -> None:
        """This takes the place of `__init__`, since fairseq-train builds the trainer itself."""
        cfg = self.cfg
        if cfg.checkpoint.best_checkpoint_metric != "ppl" or cfg.dataset.disable_validation:
            raise UserError(
                f"{VARIABLE} judges the validation perplexity. Validate, with "
                "--best-checkpoint-metric ppl."
            )
        settle_on(self.device, is_cpu_chosen=cfg.common.cpu)
        self._given_lr = list(cfg.optimization.lr)
        self._given_stop_min_lr = cfg.optimization.stop_min_lr
        self._monitor = Monitor(lr_setting, chance=len(self.task.target_dictionary))
        self._save_dir = Path(cfg.checkpoint.save_dir)
        self._incidents = replace(Incidents.load(self._save_dir), stopped=None)
        (self._save_dir / RESTART).unlink(missing_ok=True)

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = super().state_dict()
        state["extra_state"]["watch"] = {"format_version": MONITOR_VERSION, **asdict(self._monitor)}
        return state

    def load_checkpoint(self, filename: str, reset_optimizer: bool, *args: Any, **kw: Any) -> Any:
        extra_state = super().load_checkpoint(filename, reset_optimizer, *args, **kw)
        saved = None
        if state := dict((extra_state or {}).get("watch", {})):
            require_known_format(filename, state.pop("format_version"), MONITOR_VERSION)
            saved = Monitor(**state)
        if extra_state is None:
            # Random weights can do worse than an even guess, and may stay so through a warm-up.
            self._monitor.chance = max(self._monitor.chance, self._perplexity())
        elif reset_optimizer:
            self._start_fine_tuning(filename, saved)
        else:
            self._resume(extra_state["train_iterator"], saved)
        self._save_incidents()
        return extra_state

    def begin_epoch(self, epoch: int) -> None:
        self._epoch, rollbacks = epoch, self._incidents.rollbacks
        if self._incidents.gave_up and epoch > rollbacks[-1].back_to:
            self._give_up()
        self._scale_learning_rate(self._monitor.factor_in(epoch, rollbacks))
        if self._resumed_after == epoch - 1 and self.is_data_parallel_master:
            keep_last_as_epoch(self._save_dir, epoch - 1)
        super().begin_epoch(epoch)

    def train_step(self, samples: Any, raise_oom: bool = False) -> Any:
        try:
            logged = super().train_step(samples, raise_oom)
        except _SkippedBatch:
            logged, self._is_out_of_memory = None, True
        if self._is_out_of_memory:
            self._count_skipped_batch()
        elif logged is not None and not math.isfinite(logged["loss"]):
            self._diverged("the loss is not finite")
        return logged

    def clip_grad_norm(self, clip_norm: float) -> Any:
        """fairseq would save a diverged model as crash.pt, and end with a traceback."""
        try:
            norm = super().clip_grad_norm(clip_norm)
        except FloatingPointError:  # --fp16 or --amp has come to its lowest loss scale
            self._diverged("the gradient is not finite")
        if not self.cfg.common.amp and not math.isfinite(norm):  # --amp tries a lower scale first
            self._diverged("the gradient is not finite")
        return norm

    def judge_epoch(self, perplexity: float) -> None:
        is_last = self._epoch == self.cfg.optimization.max_epoch
        if cause := self._monitor.divergence(perplexity, self._updates_trained(), is_last):
            self._diverged(cause)
        self._monitor.accept(self._epoch, perplexity, self._updates_trained())

    def _start_fine_tuning(self, filename: str, parent: Monitor | None) -> None:
        """The `parent` is the monitor of the training that made the model, if that had one."""
        monitor, perplexity, updates = self._monitor, self._perplexity(), self._updates_trained()
        if monitor.rate_setting == START_LR_SETTING:  # a user's model may know little of this text
            monitor.chance = max(monitor.chance, perplexity)
        if parent is not None:
            monitor.chance = max(monitor.chance, parent.chance)
            if parent.rate_setting == monitor.rate_setting:
                monitor.inherited_factor = parent.factor
        elif cause := monitor.divergence(perplexity, updates):
            self._stop(
                f"{filename}, which this training starts from, has diverged: {cause}. "
                "Lower training.lr, so that it is trained again."
            )
        monitor.accept(0, perplexity, updates)

    def _resume(self, position: dict[str, Any], saved: Monitor | None) -> None:
        """A checkpoint that was saved without a monitor is judged first."""
        ended = position["epoch"] - 1  # at an epoch's end, the position names the next one
        if position["iterations_in_epoch"] == 0:
            self._resumed_after = ended
        if saved is not None:
            self._monitor = saved
            return
        perplexity, epoch = self._perplexity(), self._resumed_after or ended + 1
        if cause := self._monitor.divergence(perplexity, self._updates_trained()):
            self._go_back(epoch - 1, f"The checkpoint of epoch {epoch} is dropped: {cause}.")
            self._restart()
        self._monitor.accept(ended, perplexity, self._updates_trained())

    def _perplexity(self) -> float:
        """On the validation set. It logs nothing, since that line would look like an epoch's."""
        batches = self.get_valid_iterator(self.cfg.dataset.valid_subset.split(",")[0])
        with metrics.aggregate(new_root=True) as meters:
            for batch in batches.next_epoch_itr(shuffle=False, set_dataset_epoch=False):
                self.valid_step(batch)
        return float(meters.get_smoothed_values()["ppl"])

    def _updates_trained(self) -> int:
        """The updates of this training, or of a longer one that it goes on from."""
        earlier = [each["num_updates"] for each in self._optim_history]
        return int(max([self.get_num_updates(), *earlier]))

    def _scale_learning_rate(self, factor: float) -> None:
        """Go on as if `--lr` and `--stop-min-lr` had been given times `factor`."""
        cfg = self.cfg
        if factor != self._lr_factor:
            lr, state = self.get_lr(), self.lr_scheduler.state_dict()
            cfg.optimization.stop_min_lr = self._given_stop_min_lr * factor
            for options in (cfg.optimization, cfg.optimizer, cfg.lr_scheduler):
                if getattr(options, "lr", None) is not None:
                    options.lr = [each * factor for each in self._given_lr]
            self._lr_scheduler = build_lr_scheduler(cfg.lr_scheduler, self.optimizer)
            self._lr_scheduler.load_state_dict(state)
            # Most schedulers set the optimizer's value anew, but reduce_lr_on_plateau scales it.
            self.optimizer.set_lr(lr * factor / self._monitor.factor)
        self._lr_factor = self._monitor.factor = factor

    # Rolling back, and stopping.

    def _diverged(self, cause: str) -> NoReturn:
        lr, rollbacks = self.cfg.optimization.lr[0], self._incidents.rollbacks
        rollback = self._monitor.rollback(self._epoch, cause, lr, rollbacks)
        # In this order: after a kill in between, the rerun repeats the epoch and diverges again.
        self._go_back(rollback.back_to, rollback.describe())
        rollbacks.append(rollback)
        if self._incidents.gave_up:
            self._give_up()
        self._save_incidents()
        self._restart()

    def _go_back(self, epoch: int, reason: str) -> None:
        logger.warning("%s", reason)
        if self.is_data_parallel_master:
            roll_back(self._save_dir, epoch)

    def _restart(self) -> NoReturn:
        if self.is_data_parallel_master:
            (self._save_dir / RESTART).touch()
        logger.warning("Training goes on when the same command is run again.")
        _end_together(SystemExit(1))

    def _give_up(self) -> NoReturn:
        rollbacks = self._incidents.rollbacks
        self._stop(
            "Training diverged at each of the learning rates "
            f"{', '.join(f'{each.lr:g}' for each in rollbacks)}, last in epoch "
            f"{rollbacks[-1].epoch}: {rollbacks[-1].cause}. No model is written. "
            f"Lower {self._monitor.rate_setting} or training.clip_norm, and check that the "
            "validation set is like the training text."
        )

    def _stop(self, reason: str) -> NoReturn:
        self._incidents.stopped = reason
        self._save_incidents()
        _end_together(UserError(reason))

    def _save_incidents(self) -> None:
        """The count is the checkpoint's and what came since, so no batch is counted twice."""
        self._incidents.skipped_batches = self._monitor.skipped_batches
        self._incidents.inherited_factor = self._monitor.inherited_factor
        if self.is_data_parallel_master:
            self._incidents.save(self._save_dir)

    # Batches that do not fit the GPU.

    def _log_oom(self, exc: Exception) -> None:
        super()._log_oom(exc)
        self._is_out_of_memory = self.model.training  # validation tries again, and skips nothing

    def _aggregate_logging_outputs(self, *args: Any, **kwargs: Any) -> Any:
        """All processes skip a batch together. One alone would send too few figures, and crash."""
        if self.model.training:
            failures = torch.tensor(int(self._is_out_of_memory), device=self.device)
            if distributed_utils.all_reduce(failures, self.data_parallel_process_group):
                raise _SkippedBatch
        return super()._aggregate_logging_outputs(*args, **kwargs)

    def _count_skipped_batch(self) -> None:
        self._is_out_of_memory = False
        self._monitor.skipped_batches += 1
        self._save_incidents()
        if (count := self._monitor.skipped_batches) > divergence.MOST_SKIPPED_BATCHES:
            self._stop(
                f"Training skipped {count} batches for lack of memory. Free the GPU or raise "
                "training.processes, and run the same command again to go on. Or lower "
                "training.batch_size, training.max_tokens or text.max_length, which starts the "
                "training again."
            )


def _end_together(ending: BaseException) -> NoReturn:
    """All wait for the first process to write its files, since torchrun kills it if one exits."""
    if torch.distributed.is_initialized():
        torch.distributed.barrier()
    raise ending from None


def settle_on(device: torch.device, is_cpu_chosen: bool) -> None:
    """Require that a GPU which the training was given is used, and make its sums repeatable."""
    given = os.environ.get(VISIBLE, "")
    if device.type != "cpu":
        # An older torch asks for CUBLAS_WORKSPACE_CONFIG. It has no need of it, since each stream
        # has a workspace of its own, and with it a small model's update takes a fifth longer.
        warnings.filterwarnings("ignore", "Deterministic behavior was enabled.*it uses CuBLAS")
        # CUDA adds to one place in any order, so a resumed training would end with other weights.
        torch.use_deterministic_algorithms(True, warn_only=True)  # a user's model may have none
        if hasattr(torch.utils, "deterministic"):  # an old torch fills nothing
            torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    elif not is_cpu_chosen and given not in NO_GPU:
        raise UserError(
            f"This training was given the GPU {given}, but torch cannot use it. Run wmt17 doctor, "
            f"or set {VISIBLE}='' to train on the CPU."
        )
