"""Writing the files of a report, or of a comparison of several runs."""

from collections.abc import Sequence
from pathlib import Path

from wmt17_plugin.io.outputs import OutputFolder
from wmt17_plugin.io.storage import write_json
from wmt17_plugin.recipe.migrate import claim_report_of_version_1, results_of
from wmt17_plugin.recipe.results import FORMAT_VERSION, config_text
from wmt17_plugin.report.page import write_page

REPORT = "report"  # the folder's name in a work folder, and that of a run's pages
RUN_FILES = ("results.json", "config.toml", f"{REPORT}.md", f"{REPORT}.html")


def report_folder(path: Path) -> OutputFolder:
    claim_report_of_version_1(path)
    return OutputFolder(path)


def write_report(work: Path, out: Path) -> str:
    """Returns the text to print: the scores, a few translations, and the models to use."""
    from wmt17_plugin.report import gains, sections  # they load matplotlib and sacreBLEU

    results = results_of(work)
    results["gains"] = gains.phase_gains(work, results)
    with report_folder(out).writing() as scratch:
        write_json(scratch / "results.json", results, FORMAT_VERSION)
        (scratch / "config.toml").write_bytes(config_text(results).encode())
        write_page(results["name"], sections.run_page(results), scratch, REPORT)
    summary = "\n\n".join(sections.summary(results))
    lines = [f"\n{summary}\n"] if summary else []
    lines.append(f"Report: {out / f'{REPORT}.html'}")
    if (work / "models").is_dir():
        lines.append(f"Models: {work / 'models'}")
    if results["best"]:
        lines += ["", *sections.how_to_translate(work, results)]
    return "\n".join(lines)


def write_comparison(works: Sequence[Path], out: Path) -> str:
    """Returns the text to print, with the scores."""
    from wmt17_plugin.report import sections

    names = [work.resolve().name for work in works]
    if len(set(names)) < len(names):
        names = [f"{number}: {work}" for number, work in enumerate(works, 1)]
    runs = dict(zip(names, map(results_of, works), strict=True))
    scores = sections.compared_scores(works, runs)
    with report_folder(out).writing() as scratch:
        page = sections.comparison_page(runs, scores)
        write_page(" and ".join(names), page, scratch, "comparison")
    blocks = [str(scores), *sections.seen_notes(*runs.values())] if scores.rows else []
    return "\n\n".join([*blocks, f"Comparison: {out / 'comparison.html'}"])
