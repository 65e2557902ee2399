"""Putting the sections together, as files and as the text that a command ends with."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tabulate import tabulate

from wmt17_plugin.io.storage import write_json
from wmt17_plugin.recipe.results import FORMAT_VERSION, Results, gather_results
from wmt17_plugin.report import charts, examples, scores, settings, tables
from wmt17_plugin.report.as_html import as_html
from wmt17_plugin.report.as_markdown import PICTURES, as_markdown
from wmt17_plugin.report.blocks import Block, Heading, Note, Picture, Table
from wmt17_plugin.report.comparison import compared_scores, comparison_page
from wmt17_plugin.report.folder import COMPARISON, CONFIG_FILE, REPORT, RESULTS_FILE, report_folder
from wmt17_plugin.report.gains import phase_gains
from wmt17_plugin.report.models import is_main_line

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
