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

PHASES = ("prepare", "parallel", "back-translate", "synthetic", "specialise")
