"""Two columns with a tab between them."""

import locale
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.text.formats.side import Side

_LANGUAGES = {name[:2] for name in locale.locale_alias if name[2:3] == "_"}
_ROLES = (["source", "target"], ["src", "tgt"], ["src", "trg"])
_PAIR_IN_NAME = re.compile(r"(?<![a-z])(?=([a-z]{2,3})[-_]([a-z]{2,3})(?![a-z]))")


def is_header(line: str) -> bool:
    """Two different language codes, or `source` and `target`."""
    names = _names(line)
    codes = {re.sub("[-_][a-z]{2}$", "", name) for name in names}
    return names in _ROLES or (len(set(names)) == len(names) == 2 and codes <= _LANGUAGES)


def read_tsv(lines: Iterable[str], path: Path, side: Side) -> Iterator[str]:
    """The header row says which column is which language, or else the file's name, or `side`."""
    rows = enumerate(lines, 1)
    first = next(rows, None)
    if first is None:
        return
    _two_fields(path, *first)  # a title or a third column is a likelier fault than a missing header
    header = _names(first[1]) if is_header(first[1]) else None
    column = _column(path, None if header in _ROLES else header, side)
    all_are_quoted = bool(header) and first[1].startswith('"')  # as R writes tables
    for number, line in rows if header else chain([first], rows):
        yield _unquoted(_two_fields(path, number, line)[column], all_are_quoted)


def _names(line: str) -> list[str]:
    return [field.strip(' "').lower() for field in line.rstrip().split("\t")]


def _two_fields(path: Path, number: int, line: str) -> list[str]:
    fields = line.split("\t") if line.strip() else ["", ""]
    if len(fields) < 2 or any(map(str.strip, fields[2:])):  # spreadsheets add empty columns
        raise UserError(
            f"{path}, line {number}: {len(fields) - 1} tabs, where a TSV file needs one. "
            "Mend the line, or for plain text drop the .tsv from the name."
        )
    return fields


def _column(path: Path, header: Sequence[str] | None, side: Side) -> int:
    if side.lang is None:
        return side.column or 0
    named = (p for p in _PAIR_IN_NAME.findall(path.name.lower()) if set(p) <= _LANGUAGES)
    for pair in [header] if header else named:
        if True in (matches := list(map(side.is_in, pair))):
            return matches.index(True)
    if header:
        raise UserError(f"{path}, line 1: the columns are {' and '.join(header)}, not {side.lang}.")
    if side.column is None:
        raise UserError(
            f"{path} does not say which column is {side.lang}. Put the two language codes in a "
            "first row, or in its name, as in corpus.en-de.tsv."
        )
    return side.column


def _unquoted(field: str, all_are_quoted: bool) -> str:
    """Spreadsheets quote a field that holds quotes, and double those. Other quotes are text."""
    inside = field[1:-1]
    is_quoted = field[:1] == field[-1:] == '"' and (all_are_quoted or '""' in inside)
    return inside.replace('""', '"') if is_quoted and '"' not in inside.replace('""', "") else field
