"""Every figure of a run, gathered from the stages that are finished and up to date."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from wmt17_plugin.corpus.pairs import COUNTS_FILE
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import read_json
from wmt17_plugin.recipe.layout import RESULTS, RUN_FILE, WORK_FORMAT_VERSION, results_file
from wmt17_plugin.recipe.run_file import read_run
from wmt17_plugin.workflow.display import logged_epochs, stage_incidents
from wmt17_plugin.workflow.records import Records

# Which of a run's models to translate new text with.


def best_models(results: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """For each direction, by BLEU on the validation set if the run took it, or else the last.

    No test score has a say. A specialised model is fitted to the test sets, and is never chosen.
    """
    for direction in results["config"]["directions"]:
        bleu = {
            row["phase"]: max(each["bleu"] for each in row["tried"])
            for row in results["searches"]
            if row["direction"] == direction
        }
        finished = [
            model
            for model in results["models"]
            if model["direction"] == direction and model["scoring"] not in results["unfinished"]
        ]
        general = [model for model in finished if not model["base"].startswith("specialised")]
        if general:
            order = list(dict.fromkeys((model["base"], model["round"]) for model in general))
            best = max(
                general,
                key=lambda model: (
                    bleu.get(model["phase"], 0),
                    order.index((model["base"], model["round"])),
                    model["seed"] is None,  # an ensemble
                ),
            )
            yield {"direction": direction, "phase": best["phase"], "bleu": bleu.get(best["phase"])}


Results = dict[str, Any]

FORMAT_VERSION = 1


def gather_results(work: Path) -> Results:
    """The content of results.json."""
    if not (work / RUN_FILE).is_file():
        raise UserError(f"{work} is not a work folder: it has no {RUN_FILE}. Give a run's --work.")
    run, records = read_run(work), Records(work)
    planned = run["stages"]  # fingerprints, by name
    begun = {n: r for n in planned if (r := records.read(n)).get("fingerprint") == planned[n]}
    finished = {n: record for n, record in begun.items() if records.is_finished(n, planned[n])}
    outputs = [output for record in finished.values() for output in record["outputs"]]
    directions = run["config"]["directions"]
    models = sorted(run["models"], key=lambda model: directions.index(model["direction"]))
    results = {
        "name": run["name"],
        "description": run["config"]["data"]["description"],
        "corpora": [
            {"role": role} | {key: value for key, value in part.items() if key != "digests"}
            for role, parts in run["corpora"].items()
            for part in parts
        ],
        "statistics": _statistics(work) if "statistics" in finished else [],
        "filtering": _filtering(work, outputs),
        "models": models,
        "epochs": [],
        "epochs_under_way": [],
        "incidents": [row for r in begun.values() for row in stage_incidents(work, r["outputs"])],
        **{key: [] for key in ("scores", "samples", "attention", "selections")},
        **{key: [] for key in ("searches", "rates", "adaptations")},  # chosen on validation
        "skipped": run["skipped"],
        "unfinished": [name for name in planned if name not in finished],
        "stage_seconds": {name: record["seconds"] for name, record in finished.items()},
        "config": run["config"],
        "versions": run["versions"],
    }
    for model in models:
        if model["scoring"] in finished:
            path = work / results_file(model["direction"], model["phase"])
            for key, rows in read_json(path, WORK_FORMAT_VERSION).items():
                results[key] += rows
        else:
            logs = [work / "logs" / f"{name}.log" for name in model["trainings"] if name in begun]
            results["epochs_under_way"] += _unscored_epochs(model, logs)
    return results | {"best": list(best_models(results))}


def _unscored_epochs(model: Results, logs: Sequence[Path]) -> Iterator[Results]:
    """Until a model is scored, its trainings' figures are only in their logs."""
    label = {"direction": model["direction"], "phase": model["phase"]}
    unknown = {"data": ""} | dict.fromkeys(("seconds", "updates", "bleu", "multi_bleu"))
    for number, figures in enumerate((row for log in logs for row in logged_epochs(log)), 1):
        yield label | {"epoch": number} | figures | unknown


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
