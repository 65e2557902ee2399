"""A config as its user will read it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from wmt17_plugin.io.storage import text_digest
from wmt17_plugin.recipe.config_file import as_toml

_COMMENTS = {
    "jobs": "trainings side by side",
    "data.check": "a broken corpus is not refused",
    "data.hold_out_test": "to score on. A validation set is held out too, unless you add one",
    "text.merges": "more text can teach more pieces",
    "text.uppercase": "so that text in capitals is translated too",
    "text.filters": "what they drop goes to WORK/dropped",
    "model.hidden_size": "as wide as the text and the time can train",
    "model.dropout": "more, the more often a pair is met",
    "training.max_tokens": "the batch",
    "training.precision": "bf16 where the hardware has it",
    "training.seeds": "several make an ensemble",
    "training.processes": "one for each GPU",
    "parallel.schedule": "the rate falls to zero over these epochs",
    "parallel.epochs": "change this for a longer or a shorter run",
    "back_translation.shards": "each as large as the parallel text",
    "polish.epochs": "training ends on the real pairs",
    "decoding.tune_length_penalty": "chosen on the validation set",
}
_LONGEST = 10**6  # characters
_SHARE_COMMENT = "# The run needs only that share of the lines, taken from all along the file."


def config_text(table: Mapping[str, Any], introduction: Sequence[str]) -> str:
    lines = [f"# {line}" for line in introduction]
    lines += _assignments({k: v for k, v in table.items() if not isinstance(v, dict)}, "")
    for name, section in table.items():
        if isinstance(section, dict):
            lines += ["", f"[{name}]", *_assignments(section, f"{name}.")]
    text = "\n".join([*lines, ""])
    return _first_line(text) + text


def is_unedited(path: Path) -> bool:
    """Whether it is empty, or a config that is still as we wrote it."""
    with path.open(encoding="utf-8", errors="replace") as stream:
        first = stream.readline(100)
        return not first or first == _first_line(stream.read(_LONGEST))


def _first_line(rest: str) -> str:
    return f"# Written by wmt17 init ({text_digest([rest])[:8]}), and yours to edit.\n"


def _assignments(section: Mapping[str, Any], prefix: str) -> Iterator[str]:
    for key, value in section.items():
        comment = _COMMENTS.get(prefix + key)
        line = f"{key} = {as_toml(value)}"
        yield f"{line} # {comment}" if comment else line
        if re.search(r", share = [\d.e-]+\}", line):
            yield _SHARE_COMMENT
