"""The learning rate's formulas, which the schedulers, the recipe's plan and the report share.

The paper's schedule itself, which decides when the decay begins, is in `plugin.plateau_decay`.
"""

from collections.abc import Mapping
from statistics import fmean
from typing import Any


def decay_factor(decays: int, shrink: float, linear_epochs: int | None) -> float:
    """The learning rate's factor in the `decays`th epoch of decay.

    With `linear_epochs` it falls to zero instead: over 4 epochs it is 7/8, 5/8, 3/8 and 1/8.
    """
    if decays and linear_epochs:
        return max(0.0, 1 - (decays - 0.5) / linear_epochs)
    return shrink**decays


def warmed_up(lr: float, updates: int, warmup_updates: int, initial_lr: float = 0.0) -> float:
    """The learning rate of the update after `updates` others. The warm-up ends at `lr`."""
    if updates + 1 >= warmup_updates:
        return lr
    return initial_lr + (lr - initial_lr) * (updates + 1) / warmup_updates


def linear_rate(
    lr: float, updates: int, warmup_updates: int, total_updates: float, decay_from: int = 0
) -> float:
    """As `warmed_up`, for a learning rate that falls with every update, to zero after the last."""
    fallen = max(0, updates - decay_from) / max(1, total_updates - decay_from)
    return warmed_up(lr * max(0.0, 1 - fallen), updates, warmup_updates)


def mean_rate(schedule: Mapping[str, Any], next_lr: float, updates: range) -> float:
    """An epoch's mean learning rate, from the scheduler's options and its value at the end."""
    warmup, initial = schedule.get("warmup_updates", 0), schedule.get("warmup_init_lr", 0.0)
    if updates and (total := schedule.get("total_num_update")):
        lr, decay_from = schedule["lr"][0], schedule.get("decay_from", 0)
        return fmean(linear_rate(lr, n, warmup, total, decay_from) for n in updates)
    if not updates or updates.start >= warmup:
        return next_lr
    full_lr = initial + (next_lr - initial) / warmed_up(1, updates.stop, warmup)
    return fmean(warmed_up(full_lr, n, warmup, initial) for n in updates)
