"""Every figure of a run, gathered into the one dictionary that becomes results.json.

This is the only place where the report learns of `run.json` and the stages' records. A stage's
figures count only while it is finished and up to date. docs/recipe.md lists the keys.
"""

import json
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any

from wmt17_plugin.corpus.pairs import COUNTS_FILE
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import read_json
from wmt17_plugin.recipe import layout
from wmt17_plugin.recipe.config import as_toml, by_key
from wmt17_plugin.recipe.corpora.parts import SCORED_ROLES
from wmt17_plugin.recipe.layout import RUN_FILE, WORK_FORMAT_VERSION
from wmt17_plugin.recipe.stages import stage_incidents
from wmt17_plugin.recipe.training_logs import logged_epochs
from wmt17_plugin.workflow.records import Records

FORMAT_VERSION = 1  # of results.json
_AS_FAST = 0.75  # of the highest speed. Within this, timings differ by chance
Results = dict[str, Any]
Row = dict[str, Any]  # of one of its lists. A row about a model has its `direction` and `phase`


def gather_results(work: Path) -> Results:
    if not (work / RUN_FILE).is_file():
        raise UserError(f"{work} is not a work folder: it has no {RUN_FILE}. Give a run's --work.")
    run, records = read_json(work / RUN_FILE, layout.RECIPE_VERSION), Records(work)
    planned = run["stages"]  # cache keys, by name
    begun = {n: r for n in planned if (r := records.read(n)).get("fingerprint") == planned[n]}
    finished = {n: record for n, record in begun.items() if records.is_finished(n, planned[n])}
    directions = run["config"]["directions"]
    results = {
        "name": run["name"],
        "description": run["config"]["data"]["description"],
        "corpora": [
            {"role": role} | {key: value for key, value in part.items() if key != "digests"}
            for role, parts in run["corpora"].items()
            for part in parts
        ],
        "statistics": list(_statistics(work)) if "statistics" in finished else [],
        "filtering": [
            {"data": output.removeprefix("encoded/"), **read_json(path, WORK_FORMAT_VERSION)}
            for record in finished.values()
            for output in record["outputs"]
            if (path := work / output / COUNTS_FILE).is_file()
        ],
        "models": sorted(run["models"], key=lambda model: directions.index(model["direction"])),
        "epochs": [],
        "epochs_under_way": [],
        "incidents": [row for r in begun.values() for row in stage_incidents(work, r["outputs"])],
        **{key: [] for key in ("scores", "samples", "attention", "selections", "speeds")},
        **{key: [] for key in ("searches", "rates", "adaptations")},  # chosen on validation
        "skipped": run["skipped"],
        "unfinished": [name for name in planned if name not in finished],
        "stage_seconds": {name: record["seconds"] for name, record in finished.items()},
        "config": run["config"],
        "versions": run["versions"],
    }
    if user_dir := run["user_dir"]:
        results["user_dir"] = user_dir
    for model in results["models"]:
        label = {"direction": model["direction"], "phase": model["phase"]}
        if model["scoring"] in finished:
            path = work / layout.results_file(model["direction"], model["phase"])
            for key, rows in read_json(path, WORK_FORMAT_VERSION).items():
                results[key] += rows
            continue
        # Until a model is scored, the figures of its epochs are only in the logs.
        logs = (work / "logs" / f"{name}.log" for name in model["trainings"] if name in begun)
        unknown = {"data": ""} | dict.fromkeys(("seconds", "updates", "bleu", "multi_bleu"))
        for number, figures in enumerate((row for log in logs for row in logged_epochs(log)), 1):
            results["epochs_under_way"].append(label | {"epoch": number} | figures | unknown)
    tests = {x["name"]: x for x in results["corpora"] if x["role"] in SCORED_ROLES}
    for score in results["scores"]:
        test, is_specialised = tests[score["test_set"]], score["phase"].startswith("specialised")
        lines = (is_specialised and test.get("overlap_if_specialised")) or test.get("overlap", 0)
        score["overlap"] = lines / test["lines"]
    fastest = list(best_models(results, of_the_fastest=True))
    return results | {"best": list(best_models(results)), "fastest": fastest}


def _statistics(work: Path) -> Iterator[Row]:
    for corpus, pattern in (("parallel", "parallel.*.json"), ("monolingual", "mono-*.json")):
        for path in sorted((work / layout.RESULTS / "statistics").glob(pattern)):
            (counts,) = json.loads(path.read_text(encoding="utf-8"))
            del counts["file"]
            yield {"corpus": corpus, "lang": path.stem.split(".")[1], **counts}


def best_models(results: Results, of_the_fastest: bool = False) -> Iterator[Row]:
    """The model of each direction to translate new text with.

    It has the best BLEU on the validation set if the run took that, and is otherwise the last, or
    its ensemble. No test score has a say, and a specialised model is left out. A student can only
    be the best `of_the_fastest`.
    """
    for direction in results["config"]["directions"]:
        searches = (row for row in results["searches"] if row["direction"] == direction)
        bleu = {row["phase"]: max(each["bleu"] for each in row["tried"]) for row in searches}
        models = [
            model
            for model in results["models"]
            if model["direction"] == direction and model["scoring"] not in results["unfinished"]
            if not model["base"].startswith("specialised")
            if of_the_fastest or model["base"] != layout.STUDENT
        ]
        if of_the_fastest:
            speeds = {m["phase"]: speed_of(m, results) for m in models}
            least = _AS_FAST * max(speeds.values(), default=0)
            models = [model for model in models if speeds[model["phase"]] > least]
        place = [(model["base"], model["round"]) for model in models].index
        ranks = {
            m["phase"]: (bleu.get(m["phase"], 0), place((m["base"], m["round"])), m["seed"] is None)
            for m in models
        }
        if best := max(ranks, key=ranks.__getitem__, default=None):
            yield {"direction": direction, "phase": best, "bleu": bleu.get(best)}


def speed_of(row: Row, results: Results) -> float:
    """In words a second, of the row's model. It is 0 if that was not timed."""
    key = itemgetter("direction", "phase")
    return next((x["words_per_second"] for x in results["speeds"] if key(x) == key(row)), 0)


def settings_of(results: Results) -> dict[str, str]:
    """Each config key that is set, such as `training.lr`, with its value as TOML."""
    return {key: as_toml(x) for key, x in by_key(results["config"]).items() if x is not None}


def config_text(results: Results) -> str:
    """The run's whole config, as a file that would repeat it."""
    return "".join(f"{key} = {value}\n" for key, value in settings_of(results).items())
