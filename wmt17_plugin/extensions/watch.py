"""Under WMT17_WATCH, which the recipe sets, fairseq-train recovers from a ruined epoch or stops.

Each attempt is a whole run of fairseq's `main`, which resumes from the save folder as a new process
would. So a recovery and a rerun after a kill take the same path.
"""

import functools
import gc
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from fairseq import checkpoint_utils
from fairseq.distributed import utils as distributed_utils

from wmt17_plugin.compat.patching import replaces
from wmt17_plugin.errors import UserError
from wmt17_plugin.extensions.watched_trainer import (
    Ruined,
    RuinedEarlier,
    Unrecoverable,
    WatchedTrainer,
    WrongRate,
)
from wmt17_plugin.optim.incidents import Incidents, Setback
from wmt17_plugin.optim.save_dir import roll_back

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
