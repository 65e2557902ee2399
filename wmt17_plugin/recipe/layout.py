"""The names and paths in a work folder."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import is_our_json, read_json
from wmt17_plugin.workflow.lock import LOCK_FILE

RECIPE_VERSION = 3  # the format version of run.json. When it rises, migrate.py gains a step
WORK_FORMAT_VERSION = 1  # of every JSON file in a work folder that has no version of its own
RUN_FILE = "run.json"
EPOCHS_FILE = "epochs.json"  # beside a training's checkpoints
RATES_FILE = "rates.json"  # there too, if specialisation chose its learning rate
ADAPTATION_FILE = "adaptation.json"  # in a model folder that the guarded training specialised
PINS_FILE = "pinned.json"  # defaults that this folder keeps, although the package's have changed
CORPUS = "corpus"
DROPPED = "dropped"
RESULTS = "results"
STUDENT = "student"  # the name of a distilled model
_OWN_NAMES = (  # all that a run makes at the top of its folder, but for `data` if it downloads
    "back-translated checkpoints corpus data-bin distilled dropped encoded logs models pinned.json "
    "records report results reverse-models run.json sampled settings slurm.json start-models "
    "superseded text-model translations"
)

# The values of --until. Each stage belongs to one.
PHASES = ("prepare", "parallel", "back-translate", "synthetic", "distill", "specialise")


@dataclass(frozen=True)
class RunId:
    """Which model or data a stage is about."""

    direction: str = ""  # empty for what both directions share
    base: str = ""  # of the model's name: parallel, polished, …
    round: int = 0  # of back-translation, if it is not the last
    seed: int | None = 1  # counted from 1; None for the ensemble of all seeds

    @property
    def source(self) -> str:
        return self.direction.partition("-")[0]

    @property
    def target(self) -> str:
        return self.direction.partition("-")[2]

    @property
    def suffix(self) -> str:
        """Such as -round1-seed2. The last round and the first seed go unnamed."""
        of_seed = {None: "-ensemble", 1: ""}.get(self.seed, f"-seed{self.seed}")
        return f"-round{self.round}{of_seed}" if self.round else of_seed

    @property
    def model_name(self) -> str:
        return self.base + self.suffix

    def path(self, top: str, name: str | None = None) -> str:
        """Such as models/de-en/parallel-seed2. A `name` takes the place of `base`."""
        return f"{top}/{self.direction}/{name or self.base}{self.suffix}"

    def directions_path(self, top: str) -> str:
        """For what a direction has once in each round, such as back-translated/de-en-round1."""
        return f"{top}/{self.direction}{self.suffix}"


def require_work_folder(work: Path, downloads: bool) -> None:
    """A run replaces what it finds under its own names, so it must not start among other files."""
    has_records = any(is_our_json(path, "fingerprint") for path in work.glob("records/*.json"))
    if has_records or (work / LOCK_FILE).exists():
        return
    for name in _OWN_NAMES.split() + (["data"] if downloads else []):
        if os.path.lexists(work / name):
            raise UserError(f"{work / name} is not from a run of ours. Give another --work folder.")


def has_begun_training(work: Path) -> bool:
    return (work / "checkpoints").exists()


def stored(path: Path, version: int = WORK_FORMAT_VERSION) -> dict[str, Any]:
    """The content of one of our JSON files, which is empty until the file has been written."""
    return read_json(path, version) if path.exists() else {}


def test_bins(run: RunId) -> str:
    """The folder with a data-bin for each role of test text."""
    return f"data-bin/{run.direction}"


def translations_folder(direction: str, model: str) -> str:
    return f"translations/{direction}/{model}"


def results_file(direction: str, model: str) -> str:
    return f"{RESULTS}/{direction}/{model}.json"
