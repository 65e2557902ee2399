"""Two runs side by side."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from wmt17_plugin.recipe.results import Results
from wmt17_plugin.report import charts
from wmt17_plugin.report.blocks import Block, Heading, Note, Table
from wmt17_plugin.report.gains import Translations, gain_between, leading_sets
from wmt17_plugin.report.scores import GAIN_HEADERS, GAIN_NOTE, gain_cells, marked, seen_notes
from wmt17_plugin.report.settings import settings_of, stage_time


def comparison_page(
    works: Sequence[Path], runs: Sequence[Results], scores: Table
) -> Iterator[Block]:
    names = [work.resolve().name for work in works]
    yield Heading(f"{names[0]} and {names[1]}", 1)
    rows = [
        [letter, name, run["description"], stage_time(run), "no" if run["unfinished"] else "yes"]
        for letter, name, run in zip("AB", names, runs, strict=True)
    ]
    yield Table(("Run", "Work folder", "Description", "Stage time", "Finished"), rows)
    if scores.rows:
        yield Heading("Scores")
        yield scores
        yield from map(Note, seen_notes(*runs))
        yield Note(f"A gain is B's over A, where both have the same test text. {GAIN_NOTE}")
    labels = (f"{letter}: {name}" for letter, name in zip("AB", names, strict=True))
    if curves := charts.curves("comparison-curves", dict(zip(labels, runs, strict=True))):
        yield Heading("Curves")
        yield from curves
        yield Note("Dotted lines part the phases. Perplexities compare only with one text model.")
    yield Heading("Settings that differ")
    first, second = (settings_of(run) | run["versions"] for run in runs)
    rows = [
        [key, first.get(key, ""), second.get(key, "")]
        for key in first | second
        if first.get(key) != second.get(key)
    ]
    yield Table(("Setting", "A", "B"), rows) if rows else "None."


def compared_scores(works: Sequence[Path], runs: Sequence[Results]) -> Table:
    translations = list(map(Translations, works, runs))
    first, second = (
        {(s["direction"], s["phase"], s["test_set"]): s for s in run["scores"]} for run in runs
    )
    sets, rows = {name for run in runs for name in leading_sets(run)}, []
    for key in (key for key in first | second if key[2] in sets):
        direction, phase, test_set = key
        pair, gain = (first.get(key), second.get(key)), None
        if all(score and score["seen_in_training"] != "reference" for score in pair):
            before, after = (each.resampled(*key) for each in translations)
            if before is not None and after is not None:
                texts = [each.text(test_set, direction.partition("-")[2]) for each in translations]
                gain = gain_between(before, after) if texts[0] == texts[1] else None
        rows.append([direction, test_set, phase, *map(marked, pair), *gain_cells(gain)])
    rows.sort(key=lambda row: row[:2])
    return Table(("Direction", "Test set", "Model", "BLEU, A", "BLEU, B", *GAIN_HEADERS), rows)
