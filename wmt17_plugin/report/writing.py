"""Putting the sections together, as files and as the text that a command ends with."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tabulate import tabulate

from wmt17_plugin.io.outputs import OutputFolder
from wmt17_plugin.io.storage import is_our_json, read_json, write_json
from wmt17_plugin.recipe.results import FORMAT_VERSION, Results, gather_results
from wmt17_plugin.report import charts, examples, scores, settings, tables
from wmt17_plugin.report.gains import (
    Translations,
    gain_between,
    is_main_line,
    leading_sets,
    phase_gains,
)
from wmt17_plugin.report.page import (
    PICTURES,
    Block,
    Heading,
    Note,
    Picture,
    Table,
    as_html,
    as_markdown,
)
from wmt17_plugin.report.scores import GAIN_HEADERS, GAIN_NOTE, gain_cells, marked, seen_notes
from wmt17_plugin.report.settings import config_text, settings_of, stage_time

# Two runs side by side.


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


# The folder that a report is written into.


REPORT = "report"  # the folder's name in a work folder, and that of a run's pages
COMPARISON = "comparison"
RESULTS_FILE, CONFIG_FILE = "results.json", "config.toml"
RUN_FILES = (RESULTS_FILE, CONFIG_FILE, f"{REPORT}.md", f"{REPORT}.html")

_START_OF_OUR_PAGE = re.compile(
    rb"<!DOCTYPE html>.*Content-Security-Policy.*default-src 'none'", re.I | re.S
)
_SECONDS_BETWEEN_PAGES = 5


def report_folder(path: Path) -> OutputFolder:
    folder = OutputFolder(path)
    if not folder.has_ledger and (names := _written_by_version_1(path)):
        folder.claim(names)
    return folder


def _written_by_version_1(path: Path) -> list[str]:
    """The first release kept no ledger, so we recognise its files by their content."""
    names = [*_unedited_pages(path, REPORT), *_unedited_pages(path, COMPARISON)]
    if is_our_json(path / RESULTS_FILE, "stage_seconds"):
        names.append(RESULTS_FILE)
        config = config_text(read_json(path / RESULTS_FILE, FORMAT_VERSION)).encode()
        if (path / CONFIG_FILE).is_file() and (path / CONFIG_FILE).read_bytes() == config:
            names.append(CONFIG_FILE)
    pages = "".join((path / name).read_text("utf-8", "replace") for name in names if ".md" in name)
    pictures = (f"{PICTURES}/{picture.name}" for picture in path.glob(f"{PICTURES}/*.svg"))
    return names + [name for name in pictures if f"]({name})" in pages]


def _unedited_pages(folder: Path, name: str) -> list[str]:
    """The HTML and the Markdown were written together, so a newer one has been edited."""
    html, markdown = folder / f"{name}.html", folder / f"{name}.md"
    if not (html.is_file() and _START_OF_OUR_PAGE.match(html.read_bytes()[:1000])):
        return []
    times = {page.name: page.stat().st_mtime for page in (html, markdown) if page.is_file()}
    return [page for page in times if times[page] - min(times.values()) < _SECONDS_BETWEEN_PAGES]


_UNFINISHED_NAMED = 4


def write_report(work: Path, out: Path) -> tuple[str, list[str]]:
    """Returns the scores with a few translations, and the lines that name the models to use."""
    results = gather_results(work)
    results["gains"] = phase_gains(work, results)
    with report_folder(out).writing() as scratch:
        write_json(scratch / RESULTS_FILE, results, FORMAT_VERSION)
        (scratch / CONFIG_FILE).write_bytes(settings.config_text(results).encode())
        _write_pages(run_page(results), scratch, REPORT)

    incidents = ("{direction}, {training}: {message}".format(**row) for row in results["incidents"])
    blocks = [results["description"], "\n".join(incidents)]
    if results["scores"]:
        blocks += [_as_text(scores.every_score(results)), *scores.seen_notes(results)]
    samples = [sample for sample in results["samples"] if is_main_line(sample, results)]
    for direction, last in {sample["direction"]: sample for sample in samples}.items():
        shown = (s for s in samples if (s["direction"], s["phase"]) == (direction, last["phase"]))
        title = f"Translations: {direction}, {last['phase']}, {last['test_set']}:"
        blocks.append(
            "\n".join([title, *(f"  {s['source']}\n  → {s['translation']}" for s in shown)])
        )
    return "\n\n".join(filter(None, blocks)), list(_how_to_translate(work, results))


def _how_to_translate(work: Path, results: Results) -> Iterator[str]:
    plugin = results["config"]["model"].get("user_dir")
    for best in results["best"]:
        model = work / "models" / best["direction"] / best["phase"]
        words = ["wmt17", "translate", str(model), *(["--user-dir", plugin] if plugin else [])]
        source, _, target = best["direction"].partition("-")
        yield _model_to_use(best)
        yield f"  {shlex.join(words)} -i text.{source} -o text.{target}"


def _model_to_use(best: Results) -> str:
    why = ", which has the best BLEU on the validation set" if best["bleu"] else ""
    return f"For {best['direction']}, use the model {best['phase']}{why}."


def write_comparison(works: Sequence[Path], out: Path) -> str:
    """Returns the scores."""
    runs = list(map(gather_results, works))
    table = compared_scores(works, runs)
    with report_folder(out).writing() as scratch:
        _write_pages(comparison_page(works, runs, table), scratch, COMPARISON)
    legend = f"A is {works[0]}, and B is {works[1]}."
    return "\n\n".join([legend, _as_text(table), *scores.seen_notes(*runs)]) if table.rows else ""


def run_page(results: Results) -> Iterator[Block]:
    yield Heading(results["name"], 1)
    if results["description"]:
        yield results["description"]
    if left := results["unfinished"]:
        names = ", ".join([*left[:_UNFINISHED_NAMED], "…"] if left[_UNFINISHED_NAMED:] else left)
        total = len(left) + len(results["stage_seconds"])
        yield f"Not finished: {len(left)} of {total} stages are still to run ({names})."
    yield from map(_model_to_use, results["best"])
    yield from map(Note, results["skipped"])
    yield from scores.scores_section(results)
    yield from scores.gains_section(results)
    if curves := charts.curves("curves", {results["name"]: results}):
        yield Heading("Curves")
        yield from curves
    yield from scores.choices_section(results)
    yield from tables.data_section(results)
    yield from tables.epoch_sections(results)
    yield from examples.selection_section(results)
    yield from examples.translations_section(results)
    yield from examples.attention_section(results)
    yield from settings.repeating_section(results)


def _write_pages(page: Iterable[Block], out: Path, name: str) -> None:
    blocks = list(page)
    for picture in (block for block in blocks if isinstance(block, Picture)):
        (out / PICTURES).mkdir(exist_ok=True)
        (out / PICTURES / f"{picture.name}.svg").write_bytes(picture.svg)
    for suffix, text in (("md", as_markdown(blocks)), ("html", as_html(blocks))):
        (out / f"{name}.{suffix}").write_bytes(text.encode())


def _as_text(table: Table) -> str:
    return str(tabulate(table.rows, table.headers, disable_numparse=True))
