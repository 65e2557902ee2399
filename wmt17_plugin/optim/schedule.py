"""The paper's learning rate: constant until validation stops improving, then shrunk every epoch."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any


def share_of_rate(decays: int, shrink: float, linear_epochs: int | None) -> float:
    """The rate's factor in the `decays`th epoch of decay. Linear over 4: 7/8, 5/8, 3/8, 1/8."""
    if decays and linear_epochs:
        return max(0.0, 1 - (decays - 0.5) / linear_epochs)
    return shrink**decays


def warmed_up(rate: float, updates: int, warmup_updates: int, initial_rate: float = 0.0) -> float:
    """The rate of the update that follows `updates` others. The warm-up's last has `rate`."""
    if updates + 1 >= warmup_updates:
        return rate
    return initial_rate + (rate - initial_rate) * (updates + 1) / warmup_updates


def linear_rate(rate: float, updates: int, warmup_updates: int, total_updates: float) -> float:
    """Likewise, where the rate falls from the first update on, and is zero after the last."""
    return warmed_up(rate * max(0.0, 1 - updates / total_updates), updates, warmup_updates)


def mean_rate(schedule: Mapping[str, Any], next_rate: float, updates: range) -> float:
    """Over an epoch's `updates`, from a scheduler's options and the rate at the epoch's end."""
    warmup, initial = schedule.get("warmup_updates", 0), schedule.get("warmup_init_lr", 0.0)
    if updates and (total := schedule.get("total_num_update")):
        return fmean(linear_rate(schedule["lr"][0], n, warmup, total) for n in updates)
    if not updates or updates.start >= warmup:
        return next_rate
    full_rate = initial + (next_rate - initial) / warmed_up(1, updates.stop, warmup)
    return fmean(warmed_up(full_rate, n, warmup, initial) for n in updates)


@dataclass
class PlateauState:
    """All that a resumed run needs."""

    epoch: int | None = None  # the epoch that `decays` is for
    decays: int = 0
    best: float | None = None
    bad_epochs: int = 0


@dataclass(frozen=True)
class PlateauRule:
    initial_rate: float
    shrink: float
    threshold: float
    patience: int
    force_anneal: int | None
    maximise: bool
    linear_epochs: int | None = None

    def rate(self, state: PlateauState) -> float:
        return self.initial_rate * share_of_rate(state.decays, self.shrink, self.linear_epochs)

    def begin_epoch(self, state: PlateauState, epoch: int) -> None:
        """Decide an epoch's rate. Only the first call for an epoch counts."""
        is_new = state.epoch is None or epoch > state.epoch
        forced = self.force_anneal is not None and epoch >= self.force_anneal
        if is_new and (state.decays or forced or state.bad_epochs > self.patience):
            state.decays += 1
        state.epoch = epoch

    def end_epoch(self, state: PlateauState, value: float | None) -> None:
        """Judge the validation value at an epoch's end, if there is one, and go on to the next."""
        if state.epoch is None:
            return
        if state.best is None:
            state.best = value
        elif value is not None:
            gain = value - state.best if self.maximise else state.best - value
            improved = gain > self.threshold * abs(state.best) or gain == float("inf")
            state.bad_epochs = 0 if improved else state.bad_epochs + 1
            if gain > 0:
                state.best = value
        self.begin_epoch(state, state.epoch + 1)
