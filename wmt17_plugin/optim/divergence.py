"""When a training has diverged, and by how much its learning rate is then lowered.

A `Monitor` judges the validation perplexity at the end of each epoch. If the model has diverged,
training goes back to the last good epoch and continues at a lower learning rate: a `Rollback`.

The monitor is saved in each checkpoint, so it goes back with the weights. The rollbacks must
outlive that, so they are among the `Incidents` in a file beside the checkpoints.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from wmt17_plugin.io.storage import read_json, write_json

INCIDENTS_FILE, INCIDENTS_VERSION = "incidents.json", 1
MONITOR_VERSION = 1  # of its state in a checkpoint
START_LR_SETTING = "training.start_lr"  # the setting of a training that fine-tunes a user's model

# An epoch has diverged if it multiplies the perplexity by more. Sound runs stay below 1.3.
LEAP = 3
# In the first updates of a sound training at the paper's learning rate, the perplexity swings
# between a tenth of chance and over a thousand times it. So the only limit there is chance cubed.
SETTLING_UPDATES, _SETTLING_POWER = 100, 3
# A model that learns next to nothing stays at chance, a little above or below.
_CHANCE_MARGIN = 1.1
# For each rollback to the same epoch. One failure may be bad luck, but more are not.
_LR_DIVISORS = (2, 5, 10)
MOST_SKIPPED_BATCHES = 5


@dataclass(frozen=True)
class Rollback:
    epoch: int  # that diverged
    cause: str
    back_to: int  # the last good epoch; 0 is the start
    lr: float  # the base learning rate, which the schedule then decays
    lowered_to: float | None  # None if the training gave up

    def describe(self) -> str:
        what = f"Epoch {self.epoch} diverged at a base learning rate of {self.lr:g}: {self.cause}."
        if self.lowered_to is None:
            return f"{what} Training gave up."
        state = f"the end of epoch {self.back_to}" if self.back_to else "its start"
        return f"{what} Training went back to {state}, at a learning rate of {self.lowered_to:g}."


@dataclass
class Incidents:
    """What went wrong in a training. A sound one has no such file."""

    rollbacks: list[Rollback] = field(default_factory=list)  # "setbacks" in the file
    inherited_factor: float = 1.0
    skipped_batches: int = 0
    stopped: str | None = None  # why the latest run stopped, with the cure

    @property
    def gave_up(self) -> bool:
        return bool(self.rollbacks) and self.rollbacks[-1].lowered_to is None

    @classmethod
    def load(cls, save_dir: Path) -> "Incidents":
        if not (save_dir / INCIDENTS_FILE).exists():
            return cls()
        saved = read_json(save_dir / INCIDENTS_FILE, INCIDENTS_VERSION)
        return cls([Rollback(**each) for each in saved.pop("setbacks")], **saved)

    def save(self, save_dir: Path) -> None:
        if self == Incidents():
            (save_dir / INCIDENTS_FILE).unlink(missing_ok=True)
        elif self != Incidents.load(save_dir):  # Slurm's jobs take a newer file for progress
            saved = asdict(self)
            saved["setbacks"] = saved.pop("rollbacks")
            write_json(save_dir / INCIDENTS_FILE, saved, INCIDENTS_VERSION)

    def rows(self) -> Iterator[dict[str, Any]]:
        """For `results.json`. Each has its `kind`, its figures, and a `message` for the user."""
        if (factor := self.inherited_factor) != 1:
            message = f"Training began at {factor:g} times its learning rate, after a divergence."
            yield {"kind": "inherited_rate", "factor": factor, "message": message}
        for rollback in self.rollbacks:
            yield {"kind": "setback", **asdict(rollback), "message": rollback.describe()}
        if count := self.skipped_batches:
            batches = "1 batch" if count == 1 else f"{count} batches"
            message = f"Training skipped {batches} for lack of memory."
            yield {"kind": "skipped_batches", "count": count, "message": message}


@dataclass
class Monitor:
    """What a training's next epoch is judged against. The fields are keys in its checkpoints."""

    rate_setting: str  # that the learning rate comes from, such as training.lr
    chance: float  # the perplexity of a model that knows nothing
    previous: float | None = None  # the last epoch's perplexity, once training has settled
    good_epoch: int = 0  # the one to go back to; 0 is the start
    inherited_factor: float = 1.0  # by which earlier trainings lowered the same setting
    factor: float = 1.0  # `inherited_factor`, lowered further by this training's own rollbacks
    skipped_batches: int = 0

    def divergence(self, perplexity: float, updates: int, is_last: bool = False) -> str | None:
        """Why this validation perplexity shows that the model has diverged, or None."""
        if not math.isfinite(perplexity):
            return "the validation perplexity is not finite"
        # However short it is, a training that was rolled back must end by showing it recovered.
        must_have_recovered = is_last and self.factor < self.inherited_factor
        is_settled = updates >= SETTLING_UPDATES or must_have_recovered
        limit = self.chance * _CHANCE_MARGIN if is_settled else self.chance**_SETTLING_POWER
        if perplexity > limit:
            chance = f"chance ({self.chance:.0f})"
            return f"the validation perplexity of {perplexity:.4g} is worse than {chance}"
        if self.previous is not None and perplexity > LEAP * self.previous:
            return f"the validation perplexity leapt from {self.previous:.4g} to {perplexity:.4g}"
        return None

    def accept(self, epoch: int, perplexity: float, updates: int) -> None:
        """Note an epoch that has not diverged. Training goes back only to one that beats chance."""
        if updates >= SETTLING_UPDATES:
            self.previous = perplexity
        if perplexity <= self.chance * _CHANCE_MARGIN:
            self.good_epoch = epoch

    def rollback(self, epoch: int, cause: str, lr: float, earlier: Sequence[Rollback]) -> Rollback:
        """What to do about an epoch that diverged at the base learning rate `lr`."""
        if len(earlier) >= len(_LR_DIVISORS):
            return Rollback(epoch, cause, self.good_epoch, lr, lowered_to=None)
        repeats = sum(each.back_to == self.good_epoch for each in earlier)
        return Rollback(epoch, cause, self.good_epoch, lr, lr / _LR_DIVISORS[repeats])

    def factor_in(self, epoch: int, rollbacks: Sequence[Rollback]) -> float:
        """The learning rate's factor in an epoch.

        The epochs before a rollback keep theirs, so any checkpoint leads to the same weights.
        """
        return self.inherited_factor * math.prod(
            each.lowered_to / each.lr
            for each in rollbacks
            if each.lowered_to is not None and epoch > each.back_to
        )
