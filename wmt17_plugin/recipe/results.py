"""Every figure of a run, gathered from the stages that are finished and up to date."""

import json
import platform
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any

from wmt17_plugin.corpus.pairs import COUNTS_FILE
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import read_json
from wmt17_plugin.recipe.engines.logs import logged_epochs
from wmt17_plugin.recipe.incidents import stage_incidents
from wmt17_plugin.recipe.layout import RESULTS, RUN_FILE, WORK_FORMAT_VERSION
from wmt17_plugin.recipe.records import Records

Results = dict[str, Any]

FORMAT_VERSION = 1
_PACKAGES = ("wmt17_plugin", "fairseq", "torch", "sacrebleu", "sacremoses", "subword-nmt", "kenlm")


def current_versions() -> dict[str, str]:
    return {"Python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def gather_results(work: Path) -> Results:
    """The content of results.json."""
    if not (work / RUN_FILE).is_file():
        raise UserError(f"{work} is not a work folder: it has no {RUN_FILE}. Give a run's --work.")
    run = read_json(work / RUN_FILE, WORK_FORMAT_VERSION)
    records = Records(work)
    finished = {
        name: records.read(name)
        for name, fingerprint in run["stages"].items()
        if records.is_finished(name, fingerprint)
    }
    results = {
        "name": run["name"],
        "description": run["config"]["data"]["description"],
        "corpora": [
            {"role": role} | {key: value for key, value in part.items() if key != "digests"}
            for role, parts in run["corpora"].items()
            for part in parts
        ],
        "statistics": _statistics(work) if "statistics" in finished else [],
        "filtering": _filtering(
            work, [out for each in finished.values() for out in each["outputs"]]
        ),
        "epochs": [],
        "epochs_under_way": [],
        "incidents": [],
        "scores": [],
        **{key: [] for key in ("samples", "attention", "selections", "searches", "rates")},
        "skipped": run["skipped"],
        "unfinished": [name for name in run["stages"] if name not in finished],
        "stage_seconds": {name: record["seconds"] for name, record in finished.items()},
        "config": run["config"],
        "versions": run.get("versions", {}),
    }
    for direction in run["config"]["directions"]:
        for name in finished:
            if name.startswith(f"score.{direction}."):
                path = work / RESULTS / direction / f"{name.split('.')[2]}.json"
                for key, rows in read_json(path, WORK_FORMAT_VERSION).items():
                    results[key] += rows
    for name, fingerprint in run["stages"].items():
        if (record := records.read(name)).get("fingerprint") == fingerprint:
            _add_unscored_epochs(results, work / "logs" / f"{name}.log", record["outputs"])
            results["incidents"] += stage_incidents(work, record["outputs"])
    return results


def _add_unscored_epochs(results: Results, log: Path, outputs: list[str]) -> None:
    """Until its phase is scored, a training's figures are only in its log."""
    for save_dir in (path for path in outputs if path.startswith("checkpoints/")):
        _, direction, run = save_dir.split("/")
        phase, rows = re.sub("shards|selected", "synthetic", run), results["epochs_under_way"]
        label = {"direction": direction, "phase": phase}
        if f"score.{direction}.{phase}" in results["unfinished"]:
            first = 1 + sum(label.items() <= row.items() for row in rows)
            unknown = {"data": ""} | dict.fromkeys(("seconds", "updates", "bleu", "multi_bleu"))
            for number, figures in enumerate(logged_epochs(log), first):
                rows.append(label | {"epoch": number} | figures | unknown)


def _statistics(work: Path) -> list[dict[str, Any]]:
    rows = []
    for path in sorted((work / RESULTS / "statistics").glob("*.json")):
        role, lang = path.stem.split(".")
        (counts,) = json.loads(path.read_text(encoding="utf-8"))
        del counts["file"]
        corpus = "parallel" if role == "parallel" else "monolingual"
        rows.append({"corpus": corpus, "lang": lang, **counts})
    return sorted(rows, key=lambda row: row["corpus"] != "parallel")


def _filtering(work: Path, outputs: list[str]) -> list[dict[str, Any]]:
    """What was left out of each training set, and why."""
    return [
        {"data": output.removeprefix("encoded/"), **read_json(path, WORK_FORMAT_VERSION)}
        for output in outputs
        if (path := work / output / COUNTS_FILE).is_file()
    ]
