"""TSV, CSV and JSON Lines, as a stream of rows. `columns` says which cell of a row to read.

In TSV a row is always one line, so that a stray quote swallows nothing. JSON Lines are a table
whose headings are the objects' keys.
"""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.columns import Label, filled, find_header, loose_label_of
from wmt17_plugin.io.lines import LONGEST_LINE, TextFile
from wmt17_plugin.languages.codes import Side

# A corpus that is sorted by length has few sentences in its first thousand rows.
_SAMPLE_ROWS, _SAMPLE_CHARACTERS, _ROWS_FOR_DELIMITER = 3000, 300_000, 200
_DELIMITERS = "\t;|,"  # the least likely in a sentence first
_STATED_DELIMITER = re.compile(r'"?sep=(.)"?')  # Excel's own first line
_JSON_EXAMPLE = '{"en": "Hi.", "de": "Hallo."}'


class Row(NamedTuple):
    line: int  # on which it starts
    cells: Sequence[str]
    text: str  # as in the file


class Table(NamedTuple):
    preamble: Sequence[str]  # the title and the header, as in the file
    headings: Sequence[str]  # none without a header
    columns: Sequence[Sequence[str]]  # each one's cells in the first rows, to judge it by
    rows: Iterator[Row]


def open_tsv(lines: Iterable[str], file: TextFile, side: Side) -> Table:
    rows = (Row(number, line.split("\t"), line) for number, line in enumerate(lines, 1))
    sample = _sample(rows)
    header = _header(sample, file, side)
    # R puts every cell in quotes. In a file of a line or two, quotes may just be speech.
    words = (cell for row in sample for cell in row.cells if any(map(str.isalpha, cell)))
    has_rows = sum(bool(row.text.strip()) for row in sample) > 2
    are_words_quoted = has_rows and all(_unquoted(cell) != cell for cell in words)
    all_quoted = header.text.startswith('"') if header else are_words_quoted

    def unquote(row: Row) -> Row:
        """Spreadsheets quote a cell that holds quotes, and double those. Other quotes are text."""
        if '"' not in row.text:
            return row
        cells = [_unquoted(x) if all_quoted or '""' in x[1:-1] else x for x in row.cells]
        return row._replace(cells=cells)

    return _table(list(map(unquote, sample)), map(unquote, rows), header, file)


def _unquoted(cell: str) -> str:
    is_quoted = cell[:1] == cell[-1:] == '"' and '"' not in cell[1:-1].replace('""', "")
    return cell[1:-1].replace('""', '"') if is_quoted else cell


def open_csv(lines: Iterable[str], file: TextFile, side: Side) -> Table:
    lines = iter(lines)
    start = [row.text for row in _sample((Row(0, (), x) for x in lines), _ROWS_FOR_DELIMITER)]

    def fit(delimiter: str) -> tuple[bool, int]:
        """Score a delimiter: first by whether it gives a header, then by the rows of one width."""
        rows: list[Row] = []
        with suppress(UserError):  # the lines may end inside a cell
            rows += _csv_rows(start, delimiter, file.name)
        header = _header(rows, file, side)
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        return bool(header and len(header.cells) > 1), max(widths.values(), default=0)

    stated = _STATED_DELIMITER.fullmatch(start[0]) if start else None
    delimiter = stated[1] if stated else max(_DELIMITERS, key=fit)
    rows = _csv_rows(chain(start, lines), delimiter, file.name)
    title = [next(rows).text] if stated else []
    sample = _sample(rows)
    table = _table(sample, rows, _header(sample, file, side), file)
    return table._replace(preamble=[*title, *table.preamble])


def _csv_rows(lines: Iterable[str], delimiter: str, name: str) -> Iterator[Row]:
    row_lines: list[str] = []

    def recorded(line: str) -> str:
        row_lines.append(line)
        return line.replace("\r", " ").replace("\0", " ") + "\n"

    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    rows = csv.reader(map(recorded, lines), delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in rows:
            yield Row(number, [cell.replace("\n", " ") for cell in cells], "\n".join(row_lines))
            number += len(row_lines)
            row_lines.clear()
    except csv.Error as error:
        raise UserError(
            f"{name}, line {number}: not valid CSV ({error}). A cell that starts with a quote must "
            f"end with one within {LONGEST_LINE:,} characters, and double those inside."
        ) from None


def open_jsonl(lines: Iterable[str], file: TextFile, side: Side) -> Table:
    """The columns are those keys of the first objects that name a language or a role."""
    rows = (Row(number, (), line) for number, line in enumerate(lines, 1) if line.strip())
    answers_each_line = file.before_waiting and not file.never_waits
    sample = _sample(rows, 1 if answers_each_line else _SAMPLE_ROWS)
    found = dict.fromkeys(key for row in sample for key in _texts_of(row, file))
    keys = [x for x in found if x in ("lang", "language") or loose_label_of(x, side) != Label()]

    def with_cells(row: Row) -> Row:
        texts = _texts_of(row, file)
        if texts and texts.keys().isdisjoint(keys):
            raise UserError(
                f"{file.name}, line {row.line}: none of its keys ({', '.join(texts)}) holds the "
                f"text. Write each line as in {_JSON_EXAMPLE}."
            )
        return Row(row.line, [texts.get(key, "") for key in keys], row.text)

    sample = list(map(with_cells, sample))
    if not keys:
        raise UserError(f"{file.name} holds no text. Give an object a line.")
    return Table((), keys, _columns(sample, len(keys)), chain(sample, map(with_cells, rows)))


def _texts_of(row: Row, file: TextFile) -> dict[str, str]:
    try:
        texts = dict(_flattened(json.loads(row.text, parse_int=str, parse_float=str)))
        "".join(texts.values()).encode()  # fails on half a surrogate pair, which JSON can spell
    except (ValueError, AttributeError, RecursionError):
        raise UserError(
            f"{file.name}, line {row.line}: not a whole JSON object. We read JSON Lines, which is "
            f"an object a line, as in {_JSON_EXAMPLE}."
        ) from None
    return texts


def _flattened(content: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in content.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif isinstance(value, str):
            yield prefix + key, " ".join(value.splitlines())


def _sample(rows: Iterator[Row], count: int = _SAMPLE_ROWS) -> list[Row]:
    sample, size = [], 0
    for row in rows:
        sample.append(row)
        size += len(row.text)
        if len(sample) >= count or size >= _SAMPLE_CHARACTERS:
            break
    return sample


def _header(sample: Sequence[Row], file: TextFile, side: Side) -> Row | None:
    place = find_header([row.cells for row in sample], file, side)
    return None if place is None else sample[place]


def _columns(sample: Sequence[Row], width: int) -> list[list[str]]:
    return [[row.cells[n] for row in sample if n < len(row.cells)] for n in range(width)]


def _table(sample: list[Row], rest: Iterator[Row], header: Row | None, file: TextFile) -> Table:
    """Take the title and the header off, and check each row's width as it is read."""
    preamble = [row.text for row in sample if header and row.line <= header.line]
    sample = sample[max(0, len(preamble) - 1) :]  # the header counts towards the usual width
    widths = Counter(len(row.cells) for row in sample if filled(row.cells))
    usual = max(widths, key=widths.__getitem__, default=2)
    width = len(header.cells) if header else usual
    if width < 2 and not header:
        raise UserError(
            f"{file.name} has one column. Put its language code in a first row, or end its name in "
            ".txt for a sentence a line, .tsv for tabs between columns, or .csv for commas or "
            "semicolons."
        )
    is_numbered = 2 * sum(row.text[:1].isdigit() for row in sample) > len(sample)

    def may_be_shifted(row: Row) -> bool:
        """Spreadsheets add and drop empty cells at a row's end, so not every uneven row is."""
        if len(row.cells) > width:
            # Among three columns, a stray delimiter may have pushed out only an empty note.
            return bool(filled(row.cells[width:])) or (width > 2 and len(row.cells) > usual)
        is_cut_in_a_cell = row.cells[-1].startswith('"') and row.cells[-1].count('"') % 2 == 1
        return len(row.cells) < 2 or is_cut_in_a_cell or (is_numbered and not row.text[0].isdigit())

    def checked(rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            if header and row.text == header.text:  # also where files were joined
                continue
            if not any(map(str.strip, row.cells)):
                row = row._replace(cells=[""] * width)
            elif len(row.cells) != width and may_be_shifted(row):
                raise uneven(file, row, width)
            yield row

    sample, headings = list(checked(sample)), header.cells if header else ()
    return Table(preamble, headings, _columns(sample, width), chain(sample, checked(rest)))


def uneven(file: TextFile, row: Row, width: int) -> UserError:
    return UserError(
        f"{file.name}, line {row.line}: the table has {width} columns, and this row "
        f"{len(row.cells)}. Correct the row, or name every column in a header. A cell that holds a "
        "line break or the delimiter needs CSV's quotes."
    )
