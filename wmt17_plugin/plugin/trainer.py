"""Under WMT17_WATCH, which the recipe sets, fairseq-train recovers from a ruined epoch or stops.

Each attempt is a whole run of fairseq's `main`, which resumes from the save folder as a new process
would. So a recovery and a rerun after a kill take the same path.
"""

import functools
import gc
import logging
import math
import os
import sys
import warnings
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from fairseq import checkpoint_utils
from fairseq.distributed import utils as distributed_utils
from fairseq.logging import metrics
from fairseq.trainer import Trainer

from wmt17_plugin.compat.patching import replaces
from wmt17_plugin.environment.machine import NO_GPU, VISIBLE
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import require_known_format
from wmt17_plugin.optim.divergence import (
    FORMAT_VERSION,
    MOST_SKIPPED_BATCHES,
    START_RATE,
    Incidents,
    Setback,
    Watch,
)
from wmt17_plugin.optim.save_dir import keep_last_as_epoch, roll_back

# What the recipe's trainings need of a GPU: that it is used, and gives the same sums each time.


def settle_on(device: torch.device, is_cpu_chosen: bool) -> None:
    given = os.environ.get(VISIBLE, "")
    if device.type != "cpu":
        _make_deterministic()
    elif not is_cpu_chosen and given not in NO_GPU:
        raise UserError(
            f"This training was given the GPU {given}, but torch cannot use it. Run wmt17 doctor, "
            f"or set {VISIBLE}='' to train on the CPU."
        )


def _make_deterministic() -> None:
    """CUDA adds to one place in any order, so a resumed training would end with other weights."""
    # An older torch asks for CUBLAS_WORKSPACE_CONFIG. It has no need of it, since each stream has a
    # workspace of its own, and with it a small model's update takes a fifth longer.
    warnings.filterwarnings("ignore", "Deterministic behavior was enabled.*because it uses CuBLAS")
    torch.use_deterministic_algorithms(True, warn_only=True)  # a user's model may have no such
    if hasattr(torch.utils, "deterministic"):  # an old torch fills nothing
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]


# fairseq's trainer, which shows its losses and skipped batches to the watch of `optim/`.


class Ruined(Exception):
    def __init__(self, setback: Setback) -> None:
        self.setback = setback


class RuinedEarlier(Exception):
    """The checkpoint to resume from is ruined, and was saved without the watch."""

    def __init__(self, epoch: int, cause: str) -> None:
        super().__init__(f"The checkpoint of epoch {epoch} is dropped: {cause}.")
        self.back_to = epoch - 1


class WrongRate(Exception):
    """The coming epoch needs another share of `--lr` than this trainer was built with."""

    def __init__(self, factor: float) -> None:
        self.factor = factor


class Unrecoverable(Exception):
    """No lower rate would help. The message has the cure."""


class _SkippedBatch(Exception):
    pass


class WatchedTrainer(Trainer):
    def __init__(self, rate_setting: str, factor: float, incidents: Incidents, *args: Any) -> None:
        super().__init__(*args)
        settle_on(self.device, is_cpu_chosen=self.cfg.common.cpu)
        self._factor, self._incidents = factor, incidents
        self._save_dir = Path(self.cfg.checkpoint.save_dir)
        self._watch = Watch(rate_setting, chance=len(self.task.target_dictionary))
        self._epoch = 0
        self._resumed_after: int | None = None  # the epoch whose end the loaded checkpoint is
        self._is_out_of_memory = False

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = super().state_dict()
        state["extra_state"]["watch"] = {"format_version": FORMAT_VERSION, **asdict(self._watch)}
        return state

    def load_checkpoint(self, filename: str, reset_optimizer: bool, *args: Any, **kw: Any) -> Any:
        extra_state = super().load_checkpoint(filename, reset_optimizer, *args, **kw)
        saved = _saved_watch(filename, extra_state)
        if extra_state is None:
            self._start_untrained()
        elif reset_optimizer:
            self._start_from_a_model(filename, saved)
        else:
            self._resume(extra_state["train_iterator"], saved)
        self._save_incidents()
        return extra_state

    def begin_epoch(self, epoch: int) -> None:
        self._epoch, setbacks = epoch, self._incidents.setbacks
        if self._incidents.gave_up and epoch > setbacks[-1].back_to:
            raise Ruined(setbacks[-1])
        self._watch.factor = self._watch.factor_in(epoch, setbacks)
        if self._watch.factor != self._factor:
            raise WrongRate(self._watch.factor)
        if self._resumed_after == epoch - 1 and self.is_data_parallel_master:
            keep_last_as_epoch(self._save_dir, epoch - 1)
        super().begin_epoch(epoch)

    def train_step(self, samples: Any, raise_oom: bool = False) -> Any:
        self._is_out_of_memory = False
        try:
            logged = super().train_step(samples, raise_oom)
        except _SkippedBatch:
            logged, self._is_out_of_memory = None, True
        if self._is_out_of_memory:
            self._is_out_of_memory = False
            self._count_skipped_batch()
        elif logged is not None and not math.isfinite(logged["loss"]):
            raise self._ruined("the loss is not finite")
        return logged

    def clip_grad_norm(self, clip_norm: float) -> Any:
        """fairseq would save the ruined model as crash.pt, and end with a traceback."""
        try:
            norm = super().clip_grad_norm(clip_norm)
        except FloatingPointError:  # --fp16 or --amp has come to its lowest loss scale
            raise self._ruined("the gradient is not finite") from None
        if not self.cfg.common.amp and not math.isfinite(norm):  # --amp tries a lower scale first
            raise self._ruined("the gradient is not finite")
        return norm

    def judge_epoch(self, perplexity: float) -> None:
        is_last = self._epoch == self.cfg.optimization.max_epoch
        if cause := self._watch.cause_of_ruin(perplexity, self._updates_trained(), is_last):
            raise self._ruined(cause)
        self._watch.accept(self._epoch, perplexity, self._updates_trained())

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

    def _start_untrained(self) -> None:
        """Random weights can do worse than an even guess, and may stay so through a warm-up."""
        self._watch.chance = max(self._watch.chance, self._perplexity())

    def _start_from_a_model(self, filename: str, parent: Watch | None) -> None:
        perplexity = self._perplexity()
        if self._watch.rate_setting == START_RATE:  # a user's model may know little of this text
            self._watch.chance = max(self._watch.chance, perplexity)
        if parent is None and (
            cause := self._watch.cause_of_ruin(perplexity, self._updates_trained())
        ):
            raise Unrecoverable(
                f"{filename}, which this training starts from, is ruined: {cause}. "
                "Lower training.lr, so that it is trained again."
            )
        if parent is not None:
            self._watch.chance = max(self._watch.chance, parent.chance)
            if parent.rate_setting == self._watch.rate_setting:
                self._watch.inherited_factor = parent.factor
        self._watch.accept(0, perplexity, self._updates_trained())

    def _resume(self, position: dict[str, Any], saved: Watch | None) -> None:
        ended = position["epoch"] - 1  # at an epoch's end, the position names the next one
        if position["iterations_in_epoch"] == 0:
            self._resumed_after = ended
        if saved is not None:
            self._watch = saved
            return
        perplexity = self._perplexity()
        if cause := self._watch.cause_of_ruin(perplexity, self._updates_trained()):
            raise RuinedEarlier(self._resumed_after or ended + 1, cause)
        self._watch.accept(ended, perplexity, self._updates_trained())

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

    def _ruined(self, cause: str) -> Ruined:
        rate, earlier = self.cfg.optimization.lr[0], self._incidents.setbacks
        return Ruined(self._watch.setback(self._epoch, cause, rate, earlier))

    def _count_skipped_batch(self) -> None:
        self._watch.skipped_batches += 1
        self._save_incidents()
        if (count := self._watch.skipped_batches) > MOST_SKIPPED_BATCHES:
            raise Unrecoverable(
                f"Training skipped {count} batches for lack of memory. Free the GPU or raise "
                "training.processes, and run the same command again to go on. Or lower "
                "training.batch_size, training.max_tokens or text.max_length, which starts the "
                "training again."
            )

    def _save_incidents(self) -> None:
        """The count is the checkpoint's and what came since, so no batch is counted twice."""
        self._incidents.skipped_batches = self._watch.skipped_batches
        self._incidents.inherited_factor = self._watch.inherited_factor
        if self.is_data_parallel_master:
            self._incidents.save(self._save_dir)


def _saved_watch(filename: str, extra_state: dict[str, Any] | None) -> Watch | None:
    if not extra_state or "watch" not in extra_state:
        return None
    saved = dict(extra_state["watch"])
    require_known_format(filename, saved.pop("format_version"), FORMAT_VERSION)
    return Watch(**saved)


logger = logging.getLogger(__name__)

VARIABLE = "WMT17_WATCH"  # its value is the setting that the rate comes from, such as training.lr


class Recovery:
    """Runs in every process of a training. They all meet the same failure at the same update."""

    def __init__(self, cfg: Any, rate_setting: str) -> None:
        self._cfg, self._rate_setting = cfg, rate_setting
        self._save_dir = Path(cfg.checkpoint.save_dir)
        self._rates, self._stop_min_lr = list(cfg.optimization.lr), cfg.optimization.stop_min_lr
        self._factor = 1.0
        self._incidents = Incidents.load(self._save_dir)

    def train(self, main: Callable[[Any], None]) -> None:
        self._incidents.stopped = None
        self._save()
        while not self._attempt(main):
            vars(checkpoint_utils.save_checkpoint).pop("best", None)  # fairseq's best value
            gc.collect()  # or its model and optimizer would stay in memory

    def _attempt(self, main: Callable[[Any], None]) -> bool:
        """Whether training came to its end."""
        script = sys.modules[main.__module__]
        trainer = functools.partial(
            WatchedTrainer, self._rate_setting, self._factor, self._incidents
        )
        try:
            with patch.multiple(script, Trainer=trainer, validate=_with_judgement(script.validate)):
                main(self._cfg)
        except WrongRate as wrong:
            self._scale_rates(wrong.factor)
        except RuinedEarlier as ruined:
            logger.warning("%s", ruined)
            self._roll_back(ruined.back_to)
        except Ruined as ruined:
            self._go_back(ruined.setback)
        except Unrecoverable as error:
            self._stop(str(error))
        else:
            return True
        return False

    def _go_back(self, setback: Setback) -> None:
        if setback not in self._incidents.setbacks:  # a rerun meets the one that it gave up at
            logger.warning("%s", setback.describe())
            # In this order: after a kill in between, the rerun repeats the epoch and its ruin.
            self._roll_back(setback.back_to)
            self._incidents.setbacks.append(setback)
            self._save()
        if setback.lowered_to is None:
            rates = ", ".join(f"{each.lr:g}" for each in self._incidents.setbacks)
            self._stop(
                f"Training was ruined at each of the rates {rates}, last in epoch {setback.epoch}: "
                f"{setback.cause}. No model is written. Lower {self._rate_setting} or "
                "training.clip_norm, and check that the validation set is like the training text."
            )

    def _stop(self, reason: str) -> None:
        self._incidents.stopped = reason
        self._save()
        raise UserError(reason) from None

    def _scale_rates(self, factor: float) -> None:
        """As if `--lr` and `--stop-min-lr` had been given so, which every scheduler follows."""
        self._factor = factor
        self._cfg.optimization.stop_min_lr = self._stop_min_lr * factor
        for options in (self._cfg.optimization, self._cfg.optimizer, self._cfg.lr_scheduler):
            if getattr(options, "lr", None) is not None:
                options.lr = [rate * factor for rate in self._rates]

    def _roll_back(self, epoch: int) -> None:
        self._on_first_rank(lambda: roll_back(self._save_dir, epoch))

    def _save(self) -> None:
        self._on_first_rank(lambda: self._incidents.save(self._save_dir))

    def _on_first_rank(self, action: Callable[[], None]) -> None:
        """The others wait, since they read what it writes, and their exit would end it."""
        if distributed_utils.is_master(self._cfg.distributed_training):
            action()
        if torch.distributed.is_initialized():
            torch.distributed.barrier()


def _with_judgement(validate: Callable[..., list[float]]) -> Callable[..., list[float]]:
    """fairseq validates before it saves, so a ruined epoch never gets a checkpoint."""

    def judged(cfg: Any, trainer: Any, task: Any, epoch_itr: Any, subsets: Any) -> list[float]:
        values = validate(cfg, trainer, task, epoch_itr, subsets)
        # Inside an epoch the result would depend on --save-interval-updates, which may change.
        if epoch_itr.end_of_epoch():
            trainer.judge_epoch(float(values[0]))
        return values

    return judged


def _train_watched(main: Callable[[Any], None], rate_setting: str, cfg: Any) -> None:
    if cfg.checkpoint.best_checkpoint_metric != "ppl" or cfg.dataset.disable_validation:
        raise UserError(
            f"{VARIABLE} judges the validation perplexity. Validate, with "
            "--best-checkpoint-metric ppl."
        )
    Recovery(cfg, rate_setting).train(main)


@replaces(distributed_utils, "call_main")
def _watch_training_on_request(stock: Any, cfg: Any, main: Any, **kwargs: Any) -> Any:
    rate_setting = os.environ.get(VARIABLE)
    if rate_setting and main.__module__ == "fairseq_cli.train":
        main = functools.partial(_train_watched, main, rate_setting)
    return stock(cfg, main, **kwargs)
