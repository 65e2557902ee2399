"""Where the recipe's scripts are, and the names and paths in a work folder."""

from dataclasses import dataclass
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# Inside an installed package, and beside it in a checkout.
SCRIPTS = _PACKAGE / "scripts" if (_PACKAGE / "scripts").is_dir() else _PACKAGE.parent / "scripts"

LAYOUT_VERSION = 2  # run.json's format version
WORK_FORMAT_VERSION = 1  # of every JSON file in a work folder that has no version of its own
SETTINGS_VERSION = 2  # of the scripts' variables, which common.sh checks. Version 1 had no paths
RUN_FILE = "run.json"
EPOCHS_FILE = "epochs.json"  # beside a training's checkpoints
RATES_FILE = "rates.json"  # there too, if specialisation chose its rate
ADAPTATION_FILE = "adaptation.json"  # in a model folder that the guarded training specialised
CORPUS = "corpus"
DROPPED = "dropped"
RESULTS = "results"
OWN_NAMES = (  # all that a run makes at the top of its folder, but for `data` if it downloads
    *("back-translated", "checkpoints", CORPUS, "data-bin", DROPPED, "encoded", "logs", "models"),
    *("records", "report", RESULTS, "reverse-models", RUN_FILE, "sampled", "settings"),
    *("slurm.json", "start-models", "superseded", "text-model", "translations"),
)

# The values of --until. Each stage belongs to one.
MILESTONES = ("prepare", "parallel", "back-translate", "synthetic", "specialise")

# A work folder of version 1 keeps these names, since its records are worth weeks of training.
_VERSION_1_NAMES = {
    "script": {"sample": "draw", "synthetic": "select"},
    "folder": {"sampled": "drawn", "synthetic": "selected"},
    "setting": {"has_own_search": "is_tuned"},
}


@dataclass(frozen=True)
class RunId:
    """Which model or data a stage is about."""

    direction: str = ""  # empty for what both directions share
    phase: str = ""  # as it names the model: parallel, polished, …
    round: int = 0  # of back-translation, if it is not the last
    seed: int | None = 1  # counted from 1; None for the ensemble of all seeds

    @property
    def source(self) -> str:
        return self.direction.partition("-")[0]

    @property
    def target(self) -> str:
        return self.direction.partition("-")[2]


def has_begun_training(work: Path) -> bool:
    return (work / "checkpoints").exists()


def suffix(run: RunId) -> str:
    """Such as -round1-seed2. The last round and the first seed go unnamed."""
    of_round = f"-round{run.round}" if run.round else ""
    if run.seed is None:
        return f"{of_round}-ensemble"
    return f"{of_round}-seed{run.seed}" if run.seed > 1 else of_round


def model_name(run: RunId) -> str:
    return run.phase + suffix(run)


def path(top: str, run: RunId, name: str | None = None) -> str:
    """Such as models/de-en/parallel-seed2. A `name` stands in for the phase."""
    return f"{top}/{run.direction}/{name or run.phase}{suffix(run)}"


def directions_path(top: str, run: RunId) -> str:
    """For what a direction has once in each round, such as back-translated/de-en-round1."""
    return f"{top}/{run.direction}{suffix(run)}"


def test_bins(run: RunId) -> str:
    """The folder with a data-bin for each role of test text."""
    return f"data-bin/{run.direction}"


def translations_folder(direction: str, model: str) -> str:
    return f"translations/{direction}/{model}"


def results_file(direction: str, model: str) -> str:
    return f"{RESULTS}/{direction}/{model}.json"


def script_call(stage_name: str) -> tuple[str, list[str]]:
    """The script, and its arguments after the work folder."""
    script, *arguments = stage_name.split(".")
    todays = {old: new for new, old in _VERSION_1_NAMES["script"].items()}
    return todays.get(script, script), arguments


@dataclass(frozen=True)
class Layout:
    """The names that depend on which release began the work folder."""

    version: int = LAYOUT_VERSION

    def stored(self, kind: str, name: str) -> str:
        return _VERSION_1_NAMES[kind].get(name, name) if self.version == 1 else name

    def save_dir(self, run: RunId) -> str:
        return path("checkpoints", run, self.stored("folder", run.phase))

    def sampled(self, run: RunId) -> str:
        return directions_path(self.stored("folder", "sampled"), run)
