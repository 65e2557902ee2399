"""Kept scores, so that another cut costs nothing.

The file has a score a line. Beside it, NAME.json says what they were computed from.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.outputs import require_our_json, require_writable
from wmt17_plugin.io.storage import (
    file_digest,
    read_json,
    value_digest,
    write_json,
    write_lines,
)
from wmt17_plugin.selection.moore_lewis import Scores

FORMAT_VERSION = 1


def record_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.json")


def kept_scores(path: Path, inputs: object, compute: Callable[[], Scores]) -> Scores:
    """The scores in `path` if they came from the same `inputs`; otherwise new ones, kept there."""
    record = record_of(path)
    require_our_json(record, "scores")

    def description() -> dict[str, str]:
        return {"inputs": value_digest(inputs), "scores": file_digest(path)}

    if path.is_file() and record.is_file() and read_json(record, FORMAT_VERSION) == description():
        return np.fromiter(map(float, read_lines(path)), np.float32)
    require_writable(record)
    scores = compute()
    write_lines(path, (f"{score:.9g}" for score in scores))  # nine digits hold any float32
    if path.is_file():
        write_json(record, description(), FORMAT_VERSION)
    return scores
