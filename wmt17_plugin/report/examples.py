"""The sections that show text: selected lines, translations and attention."""

from collections.abc import Iterator
from itertools import groupby

from wmt17_plugin.recipe.results import Results
from wmt17_plugin.report import charts
from wmt17_plugin.report.gains import model_of
from wmt17_plugin.report.page import Block, Heading, Note, Table, figure


def selection_section(results: Results) -> Iterator[Block]:
    if results["selections"]:
        yield Heading("Selection")
        yield "Moore-Lewis scores the source of every real pair (P) and synthetic pair (M)."
    for direction, group in groupby(results["selections"], lambda row: row["direction"]):
        selections = list(group)
        rows = [
            [each["data"], end, figure(line["score"]), line["text"]]
            for each in selections
            for end in ("best", "worst")
            for line in each[end]
        ]
        yield Heading(direction, 3)
        yield charts.histograms(direction, selections)
        yield Table(("Data", "End", "Score", "Source"), rows)


def translations_section(results: Results) -> Iterator[Block]:
    if results["samples"]:
        yield Heading("Translations")
    for direction, group in groupby(results["samples"], lambda row: row["direction"]):
        samples = [each for each in group if model_of(each, results)["seed"] in (1, None)]
        if samples:
            yield Heading(f"{direction}, from {samples[0]['test_set']}", 3)
        for source in dict.fromkeys(sample["source"] for sample in samples):
            found = {sample["phase"]: sample for sample in samples if sample["source"] == source}
            rows, previous = [], None
            for phase, sample in found.items():
                text = sample["translation"]
                rows.append([phase, "(the same)" if text == previous else text])
                previous = text
            if sample["reference"]:
                rows.append(["reference", sample["reference"]])
            yield Table(("source", source), rows)


def attention_section(results: Results) -> Iterator[Block]:
    latest = {row["direction"]: row for row in results["attention"]}
    if latest:
        yield Heading("Attention")
        yield from map(charts.attention, latest.values())
        models = " and ".join(f"{row['phase']} of {name}" for name, row in latest.items())
        yield Note(f"Each row is a piece of the translation, over the source's. Models: {models}.")
