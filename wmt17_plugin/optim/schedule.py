"""The learning rate's formulas, which the schedulers, the recipe's plan and the report share."""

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


def warmed_up(rate: float, updates: int, warmup_updates: int, initial_rate: float = 0.0) -> float:
    """The learning rate of the update after `updates` others. The warm-up ends at `rate`."""
    if updates + 1 >= warmup_updates:
        return rate
    return initial_rate + (rate - initial_rate) * (updates + 1) / warmup_updates


def linear_rate(rate: float, updates: int, warmup_updates: int, total_updates: float) -> float:
    """The same for a learning rate that falls with every update, to zero after the last."""
    return warmed_up(rate * max(0.0, 1 - updates / total_updates), updates, warmup_updates)


def mean_rate(schedule: Mapping[str, Any], next_rate: float, updates: range) -> float:
    """An epoch's mean learning rate, from the scheduler's options and the rate at its end."""
    warmup, initial = schedule.get("warmup_updates", 0), schedule.get("warmup_init_lr", 0.0)
    if updates and (total := schedule.get("total_num_update")):
        return fmean(linear_rate(schedule["lr"][0], n, warmup, total) for n in updates)
    if not updates or updates.start >= warmup:
        return next_rate
    full_rate = initial + (next_rate - initial) / warmed_up(1, updates.stop, warmup)
    return fmean(warmed_up(full_rate, n, warmup, initial) for n in updates)
