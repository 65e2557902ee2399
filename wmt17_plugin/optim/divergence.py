"""When a training counts as ruined, and by how much its rate is then lowered."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from wmt17_plugin.io.storage import read_json, write_json

# What went wrong in a training, in a file beside its checkpoints. A sound one has no such file.


INCIDENTS_FILE = "incidents.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Setback:
    epoch: int
    cause: str
    back_to: int  # the last good epoch; 0 is the start
    lr: float  # the base rate, which the schedule then decays
    lowered_to: float | None  # None if the training gave up

    def describe(self) -> str:
        ruin = f"Epoch {self.epoch} was ruined at a base rate of {self.lr:g}: {self.cause}."
        if self.lowered_to is None:
            return f"{ruin} Training gave up."
        state = f"the end of epoch {self.back_to}" if self.back_to else "its start"
        return f"{ruin} Training went back to {state}, and lowered the rate to {self.lowered_to:g}."


@dataclass
class Incidents:
    setbacks: list[Setback] = field(default_factory=list)
    inherited_factor: float = 1.0
    skipped_batches: int = 0
    stopped: str | None = None  # why the latest run stopped, with the cure

    @property
    def gave_up(self) -> bool:
        return bool(self.setbacks) and self.setbacks[-1].lowered_to is None

    @classmethod
    def load(cls, save_dir: Path) -> "Incidents":
        try:
            saved = read_json(save_dir / INCIDENTS_FILE, FORMAT_VERSION)
        except FileNotFoundError:
            return cls()
        saved["setbacks"] = [Setback(**each) for each in saved["setbacks"]]
        return cls(**saved)

    def save(self, save_dir: Path) -> None:
        if self == Incidents():
            (save_dir / INCIDENTS_FILE).unlink(missing_ok=True)
        elif self != Incidents.load(save_dir):  # Slurm's jobs take a newer file for progress
            write_json(save_dir / INCIDENTS_FILE, asdict(self), FORMAT_VERSION)

    def rows(self) -> Iterator[dict[str, Any]]:
        """Each has its `kind`, its figures, and a `message` that says it all."""
        if (factor := self.inherited_factor) != 1:
            message = f"Training began at {factor:g} times its rate, as an earlier one lowered it."
            yield {"kind": "inherited_rate", "factor": factor, "message": message}
        for setback in self.setbacks:
            yield {"kind": "setback", **asdict(setback), "message": setback.describe()}
        if count := self.skipped_batches:
            batches = "1 batch" if count == 1 else f"{count} batches"
            message = f"Training skipped {batches} for lack of memory."
            yield {"kind": "skipped_batches", "count": count, "message": message}


FORMAT_VERSION = 1  # of `Watch`, in a checkpoint
START_RATE = "training.start_lr"  # the rate's setting, where a run goes on from a user's model

# An epoch is ruined if it multiplies the perplexity by more. Sound runs stay below 1.3.
LEAP = 3
# In the first updates of a sound training at the paper's rate, the perplexity swings between a
# tenth of chance and over a thousand times it. So only the cube of chance counts as ruin there.
SETTLING_UPDATES = 100
_SETTLING_POWER = 3
# A model that learns next to nothing stays at chance, a little above or below.
_CHANCE_MARGIN = 1.1

# What the rate is divided by. One failure may be bad luck; more from the same state are not.
_RATE_DIVISORS = (2, 5, 10)
MOST_SETBACKS = len(_RATE_DIVISORS)
MOST_SKIPPED_BATCHES = 5


@dataclass
class Watch:
    """What a training is judged against. Each checkpoint holds it, so it goes back with them."""

    rate_setting: str  # such as training.lr
    chance: float  # the perplexity of a model that knows nothing
    previous: float | None = None  # the last epoch's perplexity, once training has settled
    good_epoch: int = 0  # the one to go back to; 0 is the start
    inherited_factor: float = 1.0  # by which earlier trainings lowered the same setting's rate
    factor: float = 1.0  # `inherited_factor`, lowered further by this training's own setbacks
    skipped_batches: int = 0

    def cause_of_ruin(
        self, perplexity: float, updates: int, is_last_epoch: bool = False
    ) -> str | None:
        """Why this validation perplexity shows a ruined model, if it does."""
        if not math.isfinite(perplexity):
            return "the validation perplexity is not finite"
        # However short it is, a training that has had a setback must show that it recovered.
        had_a_setback = self.factor < self.inherited_factor
        if updates >= SETTLING_UPDATES or (had_a_setback and is_last_epoch):
            limit = self.chance * _CHANCE_MARGIN
        else:
            limit = self.chance**_SETTLING_POWER
        if perplexity > limit:
            return (
                f"the validation perplexity of {perplexity:.4g} is worse than chance "
                f"({self.chance:.0f})"
            )
        if self.previous is not None and perplexity > LEAP * self.previous:
            return f"the validation perplexity leapt from {self.previous:.4g} to {perplexity:.4g}"
        return None

    def accept(self, epoch: int, perplexity: float, updates: int) -> None:
        """Note an epoch that is not ruined. One that only passed as unsettled is not good yet."""
        if updates >= SETTLING_UPDATES:
            self.previous = perplexity
        if perplexity <= self.chance * _CHANCE_MARGIN:
            self.good_epoch = epoch

    def setback(self, epoch: int, cause: str, lr: float, earlier: Sequence[Setback]) -> Setback:
        """What to do about a ruined epoch that had the base rate `lr`."""
        if len(earlier) >= MOST_SETBACKS:
            return Setback(epoch, cause, self.good_epoch, lr, lowered_to=None)
        repeats = sum(each.back_to == self.good_epoch for each in earlier)
        return Setback(epoch, cause, self.good_epoch, lr, lr / _RATE_DIVISORS[repeats])

    def factor_in(self, epoch: int, setbacks: Sequence[Setback]) -> float:
        """Epochs before a setback keep their rate, so any checkpoint leads to the same weights."""
        return self.inherited_factor * math.prod(
            each.lowered_to / each.lr
            for each in setbacks
            if each.lowered_to is not None and epoch > each.back_to
        )
