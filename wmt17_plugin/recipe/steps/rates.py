"""Choosing specialisation's rate among those that specialise.sh has tried."""

from pathlib import Path
from typing import Any

from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.storage import read_json, write_json
from wmt17_plugin.optim.divergence import Incidents
from wmt17_plugin.recipe.layout import CORPUS, WORK_FORMAT_VERSION
from wmt17_plugin.translation.manifest import Manifest
from wmt17_plugin.translation.tuning import UNCHANGED, best_rate, validation_bleu
from wmt17_plugin.workflow.display import keep_trials_incidents


def drop_if_ruined(trial: Path) -> bool:
    """After a trial's training has failed. If it was ruined, its rate just loses."""
    incidents = Incidents.load(trial)
    if not incidents.gave_up:
        return False
    incidents.stopped = None  # it is not why the stage stops, should that happen later
    incidents.save(trial)
    return True


def choose_rate(trials: Path, start: Path, out: Path) -> float:
    """Score each `trials`/RATE/model on the validation set, unless `out` has the scores.

    The rate is 0 if none of them beats `start`.
    """
    if out.exists():
        return float(read_json(out, WORK_FORMAT_VERSION)["lr"])
    manifest = Manifest.load(start)
    languages = (manifest.source_lang, manifest.target_lang)
    source, reference = (list(read_lines(Path(CORPUS, f"valid.{lang}"))) for lang in languages)
    tried: dict[float, dict[str, Any]] = {}
    for folder in sorted(trials.glob("[0-9]*"), key=lambda path: float(path.name)):
        incidents, lr = Incidents.load(folder), float(folder.name)
        tried[lr] = {"lr": lr, "bleu": None}
        if not incidents.gave_up:
            tried[lr]["bleu"] = validation_bleu(folder / "model", source, reference)
            if incidents.setbacks:
                tried[lr]["lowered_to"] = incidents.setbacks[-1].lowered_to
    scores = {lr: trial["bleu"] for lr, trial in tried.items() if trial["bleu"] is not None}
    before = validation_bleu(start, source, reference)
    best = best_rate(scores | {UNCHANGED: before})
    rate: float = tried.get(best, {}).get("lowered_to", best)
    keep_trials_incidents(trials)
    write_json(out, {"lr": rate, "before": before, "tried": [*tried.values()]}, WORK_FORMAT_VERSION)
    return rate
