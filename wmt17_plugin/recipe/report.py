"""results.json as text: report.md, and the summary that a run ends with."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from tabulate import tabulate

from wmt17_plugin.recipe.cleaning import REASONS
from wmt17_plugin.recipe.display import duration
from wmt17_plugin.recipe.pairs import OUTCOMES
from wmt17_plugin.recipe.results import FORMAT_VERSION, gather_results
from wmt17_plugin.storage import write_json, write_text

Results = dict[str, Any]

_SCORE_HEADERS = (
    *("Direction", "Phase", "Test set", "BLEU", "BLEU lc", "chrF"),
    *("multi-bleu", "multi-bleu lc", "Seen in training"),
)
_SEEN_NOTE = (
    "A set seen as `source` was in-domain text for selection, or was trained on with the model's "
    "own translation. A set seen as `reference` was trained on with its references, so its scores "
    "mean nothing."
)
_TABLE_TITLES = {
    "parallel": "Training on parallel data (the paper's Table 2)",
    "synthetic": "Training on parallel and synthetic data (the paper's Table 3)",
    "specialised": "Hyper-specialisation (the paper's Table 4)",
}


def write_report(work: Path) -> Results:
    results = gather_results(work)
    write_json(work / "report" / "results.json", results, FORMAT_VERSION)
    with write_text(work / "report" / "report.md") as stream:
        stream.write(markdown(results))
    return results


def summary(results: Results) -> str:
    """The scores, and a few translations by each direction's last full model."""
    blocks = [results["description"]]
    if results["scores"]:
        table = tabulate(_score_rows(results), _SCORE_HEADERS, disable_numparse=True)
        blocks += [table, _SEEN_NOTE]
    for title, samples in _samples(results):
        lines = [f"  {s['source']}\n  → {s['translation']}" for s in samples]
        blocks.append("\n".join([f"{title}:", *lines]))
    return "\n\n".join(filter(None, blocks))


def markdown(results: Results) -> str:
    blocks = [f"# {_escaped(results['name'])}", _escaped(results["description"])]
    if results["unfinished"]:
        blocks.append(f"Not finished: {', '.join(results['unfinished'])}.")
    blocks.append("\n".join(f"- {line}" for line in results["skipped"]))
    if results["scores"]:
        blocks += [
            "## Scores",
            _table(_SCORE_HEADERS, _score_rows(results)),
            _SEEN_NOTE,
            f"BLEU is sacreBLEU `{results['scores'][0]['signature']}`; lc is lowercased.",
        ]
    blocks += _data_section(results)
    for phase, title in _TABLE_TITLES.items():
        if rows := [row for row in results["epochs"] if row["phase"].startswith(phase)]:
            blocks += [f"## {title}", _epoch_table(rows, results)]
    if results["epochs"]:
        blocks.append(
            "Perplexity is for each piece of the validation set. An epoch's BLEU is the mean over "
            "the earlier test sets, and picks no model; after specialisation it means nothing."
        )
    for title, samples in _samples(results):
        columns = ("source", "translation", "reference")
        rows = [[sample[column] or "" for column in columns] for sample in samples]
        blocks += [f"## {_escaped(title)}", _table([c.capitalize() for c in columns], rows)]
    times = [(name, duration(seconds)) for name, seconds in results["stage_seconds"].items()]
    blocks += ["## Stages", _table(("Stage", "Time"), times)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _data_section(results: Results) -> list[str]:
    corpora = [
        [each["role"], each["name"], f"{each['lines']:,}"]
        + [_figure(each["dropped"].get(reason), ",") for reason in REASONS]
        for each in results["corpora"]
    ]
    blocks = [
        "## Data (the paper's Table 1)",
        _table(("Role", "Corpus", "Lines kept", *map(_heading, REASONS)), corpora),
    ]
    if later := sum(each["later_test_copies"] for each in results["corpora"]):
        blocks.append(f"{later:,} kept lines are in test sets that came after training began.")
    if results["statistics"]:
        headers = ("Corpus", "Language", "Sentences", "Words", "Vocabulary", "Mean length")
        rows = [
            [row["corpus"], row["lang"]]
            + [f"{row[key]:,}" for key in ("sentences", "words", "vocabulary")]
            + [f"{row['mean_length']:.1f}"]
            for row in results["statistics"]
        ]
        blocks.append(_table(headers, rows))
    if results["filtering"]:
        keys = (*OUTCOMES, "not_drawn")
        rows = [[r["data"], *(f"{r.get(key, 0):,}" for key in keys)] for r in results["filtering"]]
        blocks.append(_table(["Data", *map(_heading, keys)], rows))
    return blocks


def _heading(key: str) -> str:
    return key.replace("_", " ").capitalize()


def _score_rows(results: Results) -> list[list[str]]:
    figures = ("bleu", "bleu_lc", "chrf", "multi_bleu", "multi_bleu_lc")
    return [
        [row["direction"], row["phase"], row["test_set"]]
        + [_figure(row[key]) for key in figures]
        + [row["seen_in_training"]]
        for row in results["scores"]
    ]


def _epoch_table(epochs: Sequence[Results], results: Results) -> str:
    headers = ["Direction", "Epoch", "Data", "Time", "Rate", "Perplexity", "BLEU", "multi-bleu"]
    rows = [
        [
            row["direction"],
            row["epoch"],
            row["data"],
            duration(row["seconds"]) if row["seconds"] else "",
            _figure(row["lr"], ".4g"),
        ]
        + [_figure(row[key]) for key in ("ppl", "bleu", "multi_bleu")]
        for row in epochs
    ]
    final = [each["name"] for each in results["corpora"] if each["role"] == "final"]
    final_bleu = {
        (score["direction"], score["phase"]): score["bleu"]
        for score in results["scores"]
        if score["test_set"] in final
    }
    if final_bleu:  # only a phase's last model translates the final test
        headers.append(f"BLEU, {final[0]}")
        last = {(row["direction"], row["phase"]): index for index, row in enumerate(epochs)}
        ends = {index: final_bleu.get(model) for model, index in last.items()}
        rows = [[*row, _figure(ends.get(index))] for index, row in enumerate(rows)]
    return _table(headers, rows)


def _samples(results: Results) -> list[tuple[str, list[Results]]]:
    latest = {}
    shown = (s for s in results["samples"] if s["phase"] != "specialised-without-final")
    for (direction, phase, test), samples in groupby(
        shown, lambda s: (s["direction"], s["phase"], s["test_set"])
    ):
        latest[direction] = (f"Translations: {direction}, {phase}, {test}", list(samples))
    return list(latest.values())


def _figure(value: float | None, style: str = ".2f") -> str:
    return "" if value is None else format(value, style)


def _table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join(f"| {' | '.join(_escaped(str(cell)) for cell in line)} |" for line in lines)


def _escaped(text: str) -> str:
    """Users' text must stay text. An underscore inside a word is no markup, and is left."""
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
