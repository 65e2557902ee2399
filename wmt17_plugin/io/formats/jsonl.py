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
    """The columns are those keys of the first objects that name a language or a role."""
    rows = (Row(number, (), line) for number, line in enumerate(lines, 1) if line.strip())
    answers_each_line = file.before_waiting and not file.never_waits
    sample = take_sample(rows, 1 if answers_each_line else SAMPLE_ROWS)
    keys = dict.fromkeys(key for row in sample for key in _texts_of(row, file))
    columns = [key for key in keys if _is_wanted(key, side)]

    def with_cells(row: Row) -> Row:
        texts = _texts_of(row, file)
        if texts and texts.keys().isdisjoint(columns):
            raise UserError(
                f"{file.name}, line {row.line}: none of its keys ({', '.join(texts)}) holds the "
                'text. Write each line as in {"en": "Hi.", "de": "Hallo."}.'
            )
        return Row(row.line, [texts.get(key, "") for key in columns], row.text)

    sample = list(map(with_cells, sample))
    if not columns:
        raise UserError(f"{file.name} holds no text. Give an object a line.")
    return Table((), columns, 1, len(columns), sample, chain(sample, map(with_cells, rows)))


def _is_wanted(key: str, side: Side) -> bool:
    labels = {label_of(key, side), loose_label_of(key, side)}
    return key in ("lang", "language") or labels != {Label()}


def _texts_of(row: Row, file: TextFile) -> dict[str, str]:
    try:
        texts = dict(_flattened(json.loads(row.text, parse_int=str, parse_float=str)))
        "".join(texts.values()).encode()  # fails on half a surrogate pair, which JSON can spell
    except (ValueError, AttributeError, RecursionError):
        raise UserError(
            f"{file.name}, line {row.line}: not a whole JSON object. We read JSON Lines, which is "
            'an object a line, as in {"en": "Hi.", "de": "Hallo."}.'
        ) from None
    return texts


def _flattened(content: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in content.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif isinstance(value, str):
            yield prefix + key, " ".join(value.splitlines())
