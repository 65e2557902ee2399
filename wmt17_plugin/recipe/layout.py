"""Where the recipe's scripts are, and the names in a work folder that several modules share."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# Inside an installed package, and beside it in a checkout.
SCRIPTS = _PACKAGE / "scripts" if (_PACKAGE / "scripts").is_dir() else _PACKAGE.parent / "scripts"

WORK_FORMAT_VERSION = 1  # of every JSON file in a work folder that has no version of its own
RUN_FILE = "run.json"
EPOCHS_FILE = "epochs.json"  # beside a training's checkpoints
RATES_FILE = "rates.json"  # there too, if specialisation chose its rate
CORPUS = "corpus"
RESULTS = "results"
OWN_NAMES = (  # all that a run makes at the top of its folder, but for `data` if it downloads
    *("back-translated", "checkpoints", CORPUS, "data-bin", "drawn", "encoded", "logs", "models"),
    *("records", "report", RESULTS, "reverse-models", RUN_FILE, "settings", "slurm.json"),
    *("superseded", "text-model", "translations"),
)

PHASES = ("prepare", "parallel", "back-translate", "synthetic", "specialise")
