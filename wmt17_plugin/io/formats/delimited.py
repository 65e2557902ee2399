"""TSV and CSV. In TSV a row is a line, so that a stray quote swallows nothing."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.files import LONGEST_LINE, TextFile
from wmt17_plugin.io.formats.header import Header, find_header
from wmt17_plugin.io.formats.side import Side
from wmt17_plugin.io.formats.table import Row, Table, filled, take_sample

_DELIMITERS = "\t;|,"  # the least likely in a sentence first
_STATED_DELIMITER = re.compile(r'"?sep=(.)"?')  # Excel's own first line
_ROWS_TO_JUDGE_BY = 200


def open_tsv(lines: Iterable[str], file: TextFile, side: Side) -> Table:
    rows = (Row(number, line.split("\t"), line) for number, line in enumerate(lines, 1))
    sample = take_sample(rows)
    header = find_header(sample, file, side)
    # R puts every cell in quotes. In a file of a line or two, quotes may just be speech.
    all_are_quoted = header.row.text.startswith('"') if header else _are_all_quoted(sample)

    def unquote(row: Row) -> Row:
        if '"' not in row.text:
            return row
        return row._replace(cells=[unquoted(cell, all_are_quoted) for cell in row.cells])

    return _table(list(map(unquote, sample)), map(unquote, rows), header, file)


def _are_all_quoted(rows: Sequence[Row]) -> bool:
    rows = [row for row in rows if row.text.strip()]
    cells = (cell for row in rows for cell in row.cells if any(map(str.isalpha, cell)))
    return len(rows) > 2 and all(unquoted(cell, True) != cell for cell in cells)


def unquoted(cell: str, all_are_quoted: bool) -> str:
    """Spreadsheets quote a cell that holds quotes, and double those. Other quotes are text."""
    inside = cell[1:-1]
    is_quoted = cell[:1] == cell[-1:] == '"' and (all_are_quoted or '""' in inside)
    return inside.replace('""', '"') if is_quoted and '"' not in inside.replace('""', "") else cell


def open_csv(lines: Iterable[str], file: TextFile, side: Side) -> Table:
    lines = iter(lines)
    start = [row.text for row in take_sample((Row(0, (), x) for x in lines), _ROWS_TO_JUDGE_BY)]
    stated = _STATED_DELIMITER.fullmatch(start[0]) if start else None
    delimiter = stated[1] if stated else max(_DELIMITERS, key=lambda x: _fit(start, x, file, side))
    rows = _csv_rows(chain(start, lines), delimiter, file.name)
    title = [next(rows).text] if stated else []
    sample = take_sample(rows)
    return _table(sample, rows, find_header(sample, file, side), file, title)


def _fit(lines: Sequence[str], delimiter: str, file: TextFile, side: Side) -> tuple[int, int]:
    """Score a delimiter: first by whether it gives a header, then by the rows of one width."""
    rows: list[Row] = []
    with suppress(UserError):  # the lines may end inside a cell
        rows += _csv_rows(lines, delimiter, file.name)
    header = find_header(rows, file, side)
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return bool(header and len(header.row.cells) > 1), max(widths.values(), default=0)


def _csv_rows(lines: Iterable[str], delimiter: str, name: str) -> Iterator[Row]:
    row_lines: list[str] = []

    def recorded() -> Iterator[str]:
        for line in lines:
            row_lines.append(line)
            yield line.replace("\r", " ").replace("\0", " ") + "\n"

    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    number = 1
    try:
        for cells in csv.reader(
            recorded(), delimiter=delimiter, skipinitialspace=True, strict=True
        ):
            yield Row(number, [cell.replace("\n", " ") for cell in cells], "\n".join(row_lines))
            number += len(row_lines)
            row_lines.clear()
    except csv.Error as error:
        raise UserError(
            f"{name}, line {number}: not valid CSV ({error}). A cell that starts with a quote must "
            f"end with one within {LONGEST_LINE:,} characters, and double those inside."
        ) from None


def _table(
    sample: list[Row],
    rest: Iterator[Row],
    header: Header | None,
    file: TextFile,
    stated: Sequence[str] = (),
) -> Table:
    """`stated` holds the line that named the delimiter, if the file began with one."""
    title: list[Row] = []
    if header and header.has_a_title:
        title = [row for row in sample if row.line < header.row.line]
    sample = sample[len(title) :]
    widths = Counter(len(row.cells) for row in sample if filled(row.cells))
    usual = max(widths, key=widths.__getitem__, default=2)
    width = len(header.row.cells) if header else usual
    if width < 2 and not header:
        raise UserError(
            f"{file.name} has one column. Put its language code in a first row, or end its name in "
            ".txt for a sentence a line, .tsv for tabs between columns, or .csv for commas or "
            "semicolons."
        )
    is_numbered = 2 * sum(row.text[:1].isdigit() for row in sample) > len(sample)

    def checked(rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            if header and row.text == header.row.text:  # also where files were joined
                continue
            if not any(map(str.strip, row.cells)):
                row = row._replace(cells=[""] * width)
            elif len(row.cells) != width and _may_be_shifted(row, width, usual, is_numbered):
                raise uneven(file, row, width)
            yield row

    sample = list(checked(sample))
    rows, preamble = chain(sample, checked(rest)), [*stated, *(row.text for row in title)]
    if header is None:
        return Table(preamble, (), 1, width, sample, rows)
    line, headings, text = header.row  # they may still be in quotes, which labels ignore
    return Table([*preamble, text], headings, line, width, sample, rows)


def _may_be_shifted(row: Row, width: int, usual: int, is_numbered: bool) -> bool:
    """Whether a row with too many or too few cells may have text in the wrong column.

    Many such rows are sound, because spreadsheets add and drop empty cells at the end.
    """
    if len(row.cells) > width:
        # Among three columns, a stray delimiter may have pushed out only an empty note.
        return bool(filled(row.cells[width:])) or (width > 2 and len(row.cells) > usual)
    is_cut_in_a_cell = row.cells[-1].startswith('"') and row.cells[-1].count('"') % 2 == 1
    lacks_its_number = is_numbered and not row.text[:1].isdigit()
    return len(row.cells) < 2 or is_cut_in_a_cell or lacks_its_number


def uneven(file: TextFile, row: Row, width: int) -> UserError:
    return UserError(
        f"{file.name}, line {row.line}: the table has {width} columns, and this row "
        f"{len(row.cells)}. Correct the row, or name every column in a header. A cell that holds a "
        "line break or the delimiter needs CSV's quotes."
    )
