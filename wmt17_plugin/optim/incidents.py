"""What went wrong in a training, in a file beside its checkpoints. A sound one has no such file."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from wmt17_plugin.io.storage import read_json, write_json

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
