"""JSON Lines: a table whose headings are the objects' keys."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.files import TextFile
from wmt17_plugin.io.formats.labels import Label, label_of, loose_label_of
from wmt17_plugin.io.formats.side import Side
from wmt17_plugin.io.formats.table import SAMPLE_ROWS, Row, Table, take_sample


def open_jsonl(lines: Iterable[str], file: TextFile, side: Side) -> Table:
    columns: dict[str, None] = {}
    is_sampled = False

    def rows() -> Iterator[Row]:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            texts = _texts_of(line, f"{file.name}, line {number}")
            if not is_sampled:
                columns.update(dict.fromkeys(key for key in texts if _is_wanted(key, side)))
            cells = [texts.get(key, "") for key in columns]
            if texts and not texts.keys() & columns.keys():
                raise UserError(
                    f"{file.name}, line {number}: none of its keys ({', '.join(texts)}) holds the "
                    'text. Write each line as in {"en": "Hi.", "de": "Hallo."}.'
                )
            yield Row(number, cells, line)

    remaining = rows()
    answers_each_line = file.before_waiting and not file.never_waits
    sample = take_sample(remaining, 1 if answers_each_line else SAMPLE_ROWS)
    is_sampled, width = True, len(columns)
    sample = [row._replace(cells=[*row.cells, *[""] * (width - len(row.cells))]) for row in sample]
    if not columns:
        raise UserError(f"{file.name} holds no text. Give an object a line.")
    return Table((), list(columns), 1, width, sample, chain(sample, remaining))


def _is_wanted(key: str, side: Side) -> bool:
    return (
        key in ("lang", "language")
        or label_of(key, side) != Label()
        or loose_label_of(key, side) != Label()
    )


def _texts_of(line: str, place: str) -> dict[str, str]:
    try:
        content = json.loads(line, parse_int=str, parse_float=str)
        texts = dict(_flattened(content))
        "".join(texts.values()).encode()  # JSON can spell half a character
    except (ValueError, AttributeError, RecursionError):
        raise UserError(
            f"{place}: not a whole JSON object. We read JSON Lines, which is an object a line, as "
            'in {"en": "Hi.", "de": "Hallo."}.'
        ) from None
    return texts


def _flattened(content: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in content.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif isinstance(value, str):
            yield prefix + key, " ".join(value.splitlines())
