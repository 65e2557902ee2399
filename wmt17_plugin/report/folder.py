"""The folder that a report is written into."""

from pathlib import Path

from wmt17_plugin.outputs import OutputFolder
from wmt17_plugin.recipe.layout import RUN_FILE
from wmt17_plugin.recipe.results import FORMAT_VERSION
from wmt17_plugin.report.as_markdown import PICTURES
from wmt17_plugin.report.settings import config_text
from wmt17_plugin.storage import is_our_json, read_json

REPORT = "report"  # the folder's name in a work folder, and that of a run's pages
COMPARISON = "comparison"
RESULTS_FILE, CONFIG_FILE = "results.json", "config.toml"
RUN_FILES = (RESULTS_FILE, CONFIG_FILE, f"{REPORT}.md", f"{REPORT}.html")


def report_folder(path: Path) -> OutputFolder:
    folder = OutputFolder(path)
    if not folder.has_ledger and (names := _written_by_version_1(path)):
        folder.claim(names)
    return folder


def _written_by_version_1(path: Path) -> list[str]:
    """It kept no ledger. But a report is known by its results.json, from which all else follows."""
    names = []
    if is_our_json(path / RESULTS_FILE, "stage_seconds"):
        names += [RESULTS_FILE, f"{REPORT}.md", f"{REPORT}.html"]
        config = config_text(read_json(path / RESULTS_FILE, FORMAT_VERSION)).encode()
        if (path / CONFIG_FILE).is_file() and (path / CONFIG_FILE).read_bytes() == config:
            names.append(CONFIG_FILE)
    if names or (path.name == REPORT and is_our_json(path.parent / RUN_FILE, "stages")):
        names += [f"{COMPARISON}.md", f"{COMPARISON}.html"]
    names = [name for name in names if (path / name).is_file()]
    pages = "".join((path / name).read_text("utf-8", "replace") for name in names if ".md" in name)
    pictures = (f"{PICTURES}/{picture.name}" for picture in path.glob(f"{PICTURES}/*.svg"))
    return names + [name for name in pictures if f"]({name})" in pages]
