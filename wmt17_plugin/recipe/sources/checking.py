"""Checking each corpus that a config names, before anything is made of it."""

import logging
from functools import partial
from itertools import islice
from pathlib import Path

from wmt17_plugin.corpus.checks import fault_in, warn_of_repeats
from wmt17_plugin.corpus.survey import Survey, survey
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import read_json, value_digest, write_json
from wmt17_plugin.io.streaming import with_progress
from wmt17_plugin.recipe.layout import CORPUS, WORK_FORMAT_VERSION, has_begun_training
from wmt17_plugin.recipe.sources.locating import Source, Sources

logger = logging.getLogger(__name__)

_RECORD = "checked.json"
_QUICK_LINES = 200_000


def check_new_sources(sources: Sources, work: Path, encoding: str, is_dry_run: bool) -> None:
    """Those that have not passed as they are now. A dry run must stay quick, and write nothing."""
    record = work / CORPUS / _RECORD
    passed = read_json(record, WORK_FORMAT_VERSION)["passed"] if record.exists() else []
    began_unchecked = has_begun_training(work) and not record.exists()
    digests = []
    for role, source in ((role, each) for role, found in sources.items() for each in found):
        digests.append(value_digest([encoding, source.signature()]))
        if digests[-1] in passed:
            continue
        is_read_whole = len(source.files) > 1 and not is_dry_run
        found = survey_of(source, encoding, None if is_read_whole else _QUICK_LINES)
        fault = fault_of(role, source, found, encoding)
        if fault and not began_unchecked:
            raise UserError(f"{fault} If the text is right as it is, set data.check = false.")
        if fault:  # a stored run must go on
            logger.warning("%s", fault)
    if digests != passed and not is_dry_run:
        write_json(record, {"passed": digests}, WORK_FORMAT_VERSION)


def survey_of(source: Source, encoding: str, most_lines: int | None = None) -> Survey:
    rows = islice(source.rows(encoding), most_lines)
    return survey(with_progress(rows, f"checking {source.name}", most_lines or source.lines))


def fault_of(role: str, source: Source, found: Survey, encoding: str) -> str | None:
    files = {lang: str(path) for lang, path in source.files.items()}
    if role == "parallel":
        warn_of_repeats(found, files)
    return fault_in(found, files, partial(source.rows, encoding))
