"""What went wrong in a stage's trainings, for the terminal and the report."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from wmt17_plugin.optim.incidents import Incidents

_TRIALS = "trials"  # a save folder for each rate that specialise.sh tries, until it has chosen
_PAST_TRIALS = "past-trials"


def stage_incidents(work: Path, outputs: Iterable[str]) -> list[dict[str, Any]]:
    rows = []
    for save_dir in (path for path in outputs if path.startswith("checkpoints/")):
        _, direction, training = save_dir.split("/")
        for trial, incidents in _by_trial(work / save_dir).items():
            for row in incidents.rows():
                if trial is not None:
                    row["message"] = f"In the trial of the rate {trial:g}: {row['message']}"
                rows.append({"direction": direction, "training": training, "trial": trial, **row})
    return rows


def reason_for_stopping(save_dir: Path) -> str | None:
    """With its cure, if it was the watch that stopped this training or one of its trials."""
    return next((each.stopped for each in _by_trial(save_dir).values() if each.stopped), None)


def keep_trials_incidents(trials: Path) -> None:
    """They outlive the trials' checkpoints."""
    for trial in trials.iterdir():
        Incidents.load(trial).save(trials.with_name(_PAST_TRIALS) / trial.name)


def _by_trial(save_dir: Path) -> dict[float | None, Incidents]:
    """Each trial's by its rate, and then those of the training itself."""
    found: dict[float | None, Incidents] = {}
    for name in (_TRIALS, _PAST_TRIALS):
        with suppress(FileNotFoundError):  # there are none, or the script is removing them
            for trial in sorted((save_dir / name).iterdir()):
                with suppress(ValueError):  # a stray file, such as .DS_Store
                    rate = float(trial.name)
                    found[rate] = Incidents.load(trial)
    return found | {None: Incidents.load(save_dir)}
