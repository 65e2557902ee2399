"""WORK/run.json and WORK/settings: the plan, as the report and the scripts read it."""

import platform
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from wmt17_plugin.io.storage import read_json, write_json, write_text
from wmt17_plugin.recipe import fairseq_flags
from wmt17_plugin.recipe.config import Config
from wmt17_plugin.recipe.corpora.parts import Corpora
from wmt17_plugin.recipe.corpora.version_1 import KEPT_COPIES, kept_copies
from wmt17_plugin.recipe.layout import LAYOUT_VERSION, RUN_FILE, SETTINGS_VERSION, model_name
from wmt17_plugin.recipe.plan import Plan
from wmt17_plugin.recipe.revisions import Revisions
from wmt17_plugin.recipe.user_models import ReverseModel
from wmt17_plugin.workflow.stage import ModelStage

_PACKAGES = ("wmt17_plugin", "fairseq", "torch", "sacrebleu", "sacremoses", "subword-nmt", "kenlm")


def write_run(work: Path, name: str, config: Config, plan: Plan) -> None:
    content = {
        "name": name,
        "config": config.model_dump(),
        "corpora": {role: list(map(asdict, parts)) for role, parts in plan.corpora.items()},
        "stages": {stage.name: stage.fingerprint for stage in plan.stages},
        "models": _scored_models(plan),
        KEPT_COPIES: kept_copies(work),
        "skipped": plan.skipped,
        "versions": {"Python": platform.python_version()} | {x: version(x) for x in _PACKAGES},
    }
    plan.revisions.save(work)
    write_json(work / RUN_FILE, content, plan.layout.version)
    _write_settings(work, config, plan)


def read_run(work: Path) -> dict[str, Any]:
    run = read_json(work / RUN_FILE, LAYOUT_VERSION)
    if "models" not in run:  # as in version 1
        run["models"] = _scored_models(_plan_of_version_1(run)[1])
    return run


def upgrade_settings(work: Path) -> None:
    """So that a script can be run by hand in a folder that no run has entered since version 1."""
    run = read_json(work / RUN_FILE, LAYOUT_VERSION)
    _write_settings(work, *_plan_of_version_1(run), keep_stored=True)


def _plan_of_version_1(run: dict[str, Any]) -> tuple[Config, Plan]:
    """Its names and paths are right. Its digests are not, where the user brought a model."""
    config = Config.model_validate(run["config"])
    reverse = {each: ReverseModel(each, Path(), [], "") for each in config.data.reverse_model}
    return config, Plan(
        config, Corpora.from_json(run["corpora"]), reverse, Revisions(layout_version=1)
    )


def _write_settings(work: Path, config: Config, plan: Plan, keep_stored: bool = False) -> None:
    for stage in plan.stages:
        text = fairseq_flags.variables({**stage.paths, **plan.findings.located(stage.settings)})
        if keep_stored:  # the later of two assignments holds
            text += (work / "settings" / f"{stage.name}.sh").read_text(encoding="utf-8")
        with write_text(work / "settings" / f"{stage.call}.sh") as stream:
            stream.write(text)
    with write_text(work / "settings" / "common.sh") as stream:
        plugin = {"plugin_dir": plan.findings.user_dir}
        stream.write(fairseq_flags.variables(_common_settings(config) | plugin))


def _common_settings(config: Config) -> dict[str, object]:
    """Those in no stage's record, which can change in mid-run."""
    training = config.training
    averaged = training.average if training.average > 1 else 0  # needed again if it trains on
    return {
        "settings_version": SETTINGS_VERSION,
        "save_interval_updates": training.save_interval_updates,
        "keep_checkpoints": max(training.keep_checkpoints, averaged),
        "scored_directions": " ".join(config.directions),
        # These change which pairs meet in a batch, but not its size.
        "processes": training.processes,
        "nodes": training.nodes,
        # A runaway back-translation is cut off by the longest source in its batch.
        "decoding_batch_size": config.decoding.batch_size,
    }


def _scored_models(plan: Plan) -> list[dict[str, Any]]:
    """All that the report needs to know of the phases."""
    return [
        {
            "direction": model.run.direction,
            "phase": model_name(model.run),
            "base": model.run.phase,
            "seed": model.run.seed,
            "round": model.run.round,
            "title": model.title,
            "start": model.start and model_name(model.start.run),
            "trainings": [training.name for training in model.trainings],
            "scoring": stage.name,
        }
        for stage in plan.stages
        if stage.script == "score" and isinstance(model := stage.needs[0], ModelStage)
    ]
