"""Writing the files of a report, or of a comparison of two runs."""

from collections.abc import Sequence
from pathlib import Path

from wmt17_plugin.io.outputs import OutputFolder
from wmt17_plugin.io.storage import write_json
from wmt17_plugin.recipe.old_report import claim_report_of_version_1
from wmt17_plugin.recipe.results import FORMAT_VERSION, config_text, gather_results
from wmt17_plugin.report.page import write_page

REPORT = "report"  # the folder's name in a work folder, and that of a run's pages
RUN_FILES = ("results.json", "config.toml", f"{REPORT}.md", f"{REPORT}.html")


def report_folder(path: Path) -> OutputFolder:
    claim_report_of_version_1(path)
    return OutputFolder(path)


def write_report(work: Path, out: Path) -> tuple[str, list[str]]:
    """Returns the scores with a few translations, and the lines that name the models to use."""
    from wmt17_plugin.report import gains, sections  # they load matplotlib and sacreBLEU

    results = gather_results(work)
    results["gains"] = gains.phase_gains(work, results)
    with report_folder(out).writing() as scratch:
        write_json(scratch / "results.json", results, FORMAT_VERSION)
        (scratch / "config.toml").write_bytes(config_text(results).encode())
        write_page(list(sections.run_page(results)), scratch, REPORT)
    return "\n\n".join(sections.summary(results)), list(sections.how_to_translate(work, results))


def write_comparison(works: Sequence[Path], out: Path) -> str:
    """Returns the scores."""
    from wmt17_plugin.report import sections

    runs = list(map(gather_results, works))
    scores = sections.compared_scores(works, runs)
    with report_folder(out).writing() as scratch:
        write_page(list(sections.comparison_page(works, runs, scores)), scratch, "comparison")
    blocks = [f"A is {works[0]}, and B is {works[1]}.", str(scores), *sections.seen_notes(*runs)]
    return "\n\n".join(blocks) if scores.rows else ""
