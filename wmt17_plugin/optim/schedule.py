"""The paper's learning rate: constant until validation stops improving, then shrunk every epoch."""

from dataclasses import dataclass


def share_of_rate(decays: int, shrink: float, linear_epochs: int | None) -> float:
    """The rate's factor in the `decays`th epoch of decay. Linear over 4: 7/8, 5/8, 3/8, 1/8."""
    if decays and linear_epochs:
        return max(0.0, 1 - (decays - 0.5) / linear_epochs)
    return shrink**decays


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
