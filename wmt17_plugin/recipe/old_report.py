"""The first release kept no ledger of a report's files, so they are recognised by their content."""

import re
from pathlib import Path

from wmt17_plugin.io.outputs import OutputFolder
from wmt17_plugin.io.storage import is_our_json, read_json
from wmt17_plugin.recipe.results import FORMAT_VERSION, config_text

_START_OF_OUR_PAGE = re.compile(
    rb"(?is)<!DOCTYPE html>.*Content-Security-Policy.*default-src 'none'"
)


def claim_report_of_version_1(path: Path) -> None:
    """Begin the folder's ledger with the files of the first release that are still unedited."""
    if OutputFolder(path).has_ledger:
        return
    ours = []
    for html in filter(Path.is_file, (path / "report.html", path / "comparison.html")):
        if _START_OF_OUR_PAGE.match(html.read_bytes()[:1000]):
            # The two pages were written together, so one that is seconds newer has been edited.
            times = {x: x.stat().st_mtime for x in (html, html.with_suffix(".md")) if x.is_file()}
            ours += [page for page in times if times[page] - min(times.values()) < 5]
    results, config = path / "results.json", path / "config.toml"
    if is_our_json(results, "stage_seconds"):
        text = config_text(read_json(results, FORMAT_VERSION)).encode()
        ours += [results, config] if config.is_file() and config.read_bytes() == text else [results]
    markdown = "".join(x.read_text("utf-8", "replace") for x in ours if x.suffix == ".md")
    ours += [x for x in path.glob("pictures/*.svg") if f"](pictures/{x.name})" in markdown]
    if ours:
        OutputFolder(path).claim(str(each.relative_to(path)) for each in ours)
