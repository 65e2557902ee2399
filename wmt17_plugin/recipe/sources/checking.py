"""Checking each corpus that a config names, before anything is made of it."""

from functools import partial
from itertools import islice
from pathlib import Path

from wmt17_plugin.corpus.checks import fault_in, warn_of_repeats
from wmt17_plugin.corpus.survey import Survey, survey
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import read_json, value_digest, write_json
from wmt17_plugin.io.streaming import with_progress
from wmt17_plugin.recipe.layout import WORK_FORMAT_VERSION
from wmt17_plugin.recipe.sources.locating import Source, Sources

_RECORD = "checked.json"
_QUICK_LINES = 200_000
_OVERRIDE = "If the text is right as it is, set data.check = false."


def check_new_sources(sources: Sources, folder: Path, encoding: str) -> None:
    """Those that have not passed as they are now. Only pairs need reading to the end."""
    record = folder / _RECORD
    passed = read_json(record, WORK_FORMAT_VERSION)["passed"] if record.exists() else []
    digests = []
    for role, found in sources.items():
        for source in found:
            digests.append(value_digest([encoding, source.signature()]))
            if digests[-1] not in passed:
                _check(role, source, encoding, None if len(source.files) > 1 else _QUICK_LINES)
    if digests != passed:
        write_json(record, {"passed": digests}, WORK_FORMAT_VERSION)


def check_starts(sources: Sources, encoding: str) -> None:
    """For a dry run, which must stay quick."""
    for role, found in sources.items():
        for source in found:
            _check(role, source, encoding, _QUICK_LINES)


def survey_of(source: Source, encoding: str, most_lines: int | None = None) -> Survey:
    rows = islice(source.rows(encoding), most_lines)
    return survey(with_progress(rows, f"checking {source.name}", most_lines or source.lines))


def require_sound(role: str, source: Source, found: Survey, encoding: str, override: str) -> None:
    files = {lang: str(path) for lang, path in source.files.items()}
    if fault := fault_in(found, files, partial(source.rows, encoding)):
        raise UserError(f"{fault} {override}")
    if role == "parallel":
        warn_of_repeats(found, files)


def _check(role: str, source: Source, encoding: str, most_lines: int | None) -> None:
    require_sound(role, source, survey_of(source, encoding, most_lines), encoding, _OVERRIDE)
