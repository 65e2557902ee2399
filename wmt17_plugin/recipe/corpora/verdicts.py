"""What the filters dropped before a work folder's training began.

A release may change a filter. If a corpus is then copied again, say because it was moved or a test
set was added, other lines would be dropped, which would cost the training. So the filters' earlier
verdicts are read back from WORK/dropped, and stand if they give the same copy.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from wmt17_plugin.corpus.cleaning import FILTERS
from wmt17_plugin.corpus.survey import Row
from wmt17_plugin.io.lines import read_verbatim
from wmt17_plugin.io.storage import is_our_json, read_json, write_json, write_lines
from wmt17_plugin.recipe.layout import (
    CORPUS,
    LAYOUT_VERSION,
    RUN_FILE,
    WORK_FORMAT_VERSION,
    has_begun_training,
)


@dataclass(frozen=True)
class Verdicts:
    """For one corpus."""

    name: str
    digests: dict[str, str]  # of the copy that they gave
    filters: set[str]
    dropped_file: Path

    def are_of(self, reasons: Collection[str]) -> bool:
        """Whether a cleaner with those reasons has the same filters."""
        return bool(self.filters) and self.filters == FILTERS.keys() & reasons

    def on(self, numbered: Iterable[tuple[int, Row]]) -> Iterator[str | None]:
        """For each row, the filter that dropped it. One that has been edited since has none."""
        rows = (line.split("\t") for line in read_verbatim(self.dropped_file))
        own = (r for r in rows if r[0] in self.filters and r[1:2] == [self.name])
        due = next(own, None)
        for number, row in numbered:
            is_due = due is not None and due[2:3] == [str(number)]
            yield due[0] if due and is_due and due[3:] == list(row) else None
            due = next(own, None) if is_due else due


def earlier_verdicts(work: Path, role: str, dropped_file: Path) -> dict[str, Verdicts]:
    """By corpus, and none until training has begun.

    They are set aside before the first new copy, so that they outlast a slip in a setting.
    """
    record, kept_file = (work / CORPUS / "verdicts" / f"{role}.{x}" for x in ("json", "tsv"))
    has_run = has_begun_training(work) and is_our_json(work / RUN_FILE, "corpora")
    if has_run and dropped_file.exists() and not record.exists():
        parts = read_json(work / RUN_FILE, LAYOUT_VERSION)["corpora"].get(role, [])
        if any(FILTERS.keys() & part["dropped"] for part in parts):
            write_lines(kept_file, read_verbatim(dropped_file))
            write_json(record, {"parts": parts}, WORK_FORMAT_VERSION)
    return {
        p["name"]: Verdicts(p["name"], p["digests"], FILTERS.keys() & p["dropped"], kept_file)
        for p in (read_json(record, WORK_FORMAT_VERSION)["parts"] if record.exists() else ())
    }
