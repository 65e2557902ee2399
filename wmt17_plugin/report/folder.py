"""The folder that a report is written into."""

import re
from pathlib import Path

from wmt17_plugin.io.outputs import OutputFolder
from wmt17_plugin.io.storage import is_our_json, read_json
from wmt17_plugin.recipe.results import FORMAT_VERSION
from wmt17_plugin.report.as_markdown import PICTURES
from wmt17_plugin.report.settings import config_text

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
