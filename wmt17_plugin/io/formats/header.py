"""Finding a table's header. In a glossary or a program's menus, text can look just like one."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from wmt17_plugin.io.files import TextFile
from wmt17_plugin.io.formats.labels import Label, Role, labels_of, pairs_in_name
from wmt17_plugin.io.formats.side import Side
from wmt17_plugin.io.formats.table import Row, filled, holds_text
from wmt17_plugin.languages.codes import distance, is_own_name
from wmt17_plugin.languages.identifier import is_sentence

_ROWS_SEARCHED = 50
_MOST_FULL_ROWS_IN_A_TITLE = 5


class Header(NamedTuple):
    row: Row
    has_a_title: bool  # if not, the rows above it are data, as where two files were joined


def find_header(rows: Sequence[Row], file: TextFile, side: Side) -> Header | None:
    rows = rows[:_ROWS_SEARCHED]
    named = [code for pair in pairs_in_name(file.file_name, side) for code in pair]
    found = None
    for place, row in enumerate(rows):
        above, below = rows[:place], rows[place + 1 :]
        labels = _labels(row, rows, side)
        full = [each for each in above if _is_as_full(each, row)]
        has_a_title = len(full) <= _MOST_FULL_ROWS_IN_A_TITLE and not any(map(_is_text, full))
        starts_the_table = not full or (has_a_title and not filled(above[-1].cells))
        if _names_our_languages(labels, side) and (
            starts_the_table or not _lists_languages(row, labels)
        ):
            return Header(row, has_a_title)
        if found:  # a header of roles may have a second row, of languages
            break
        if starts_the_table and _reads_as_headings(row, labels, below, named, side):
            found = Header(row, has_a_title=True)
    return found


def _labels(row: Row, rows: Sequence[Row], side: Side) -> list[Label]:
    """The labels that the row would give its columns, if it were the header."""
    others = [each.cells for each in rows if each.text != row.text]
    if any(map(str.isdigit, filled(row.cells))) or _is_a_property(row):
        return []

    def is_common(place: int) -> bool:
        """A value that many rows share, such as `eng`, is data and not a heading."""
        repeats = sum(row.cells[place] in cells[place : place + 1] for cells in others)
        return repeats > 0 and 4 * repeats >= len(others)

    labels = enumerate(labels_of(row.cells, side))
    return [label for place, label in labels if label != Label() and not is_common(place)]


def _names_our_languages(labels: Sequence[Label], side: Side) -> bool:
    codes = {label.lang for label in labels if label.lang}
    return len(codes) > 1 and bool(side.codes) and all(_is_among(c, codes) for c in side.codes)


def _reads_as_headings(
    row: Row, labels: Sequence[Label], below: Sequence[Row], named: Sequence[str], side: Side
) -> bool:
    """Whether a table's first row is its header. `named` are the codes in the file's name."""
    cells, codes = filled(row.cells), {label.lang for label in labels if label.lang}
    if len(cells) > 1 and cells == list(map(str, range(len(cells)))):  # as pandas heads them
        return True
    columns = list(zip_longest(*(each.cells for each in below), fillvalue=""))
    if not labels or len(cells) < min(2, len(list(filter(filled, columns)))):
        return False
    has_our_language = any(_is_among(code, codes) for code in side.codes)
    if len(set(labels)) > 1:  # but in a.en-de.tsv, `to, zu` is not Tongan and Zulu
        fits_the_name = any(_is_among(code, codes) for code in named)
        return has_our_language or fits_the_name or not (codes and named)
    if len(labels) > 1:  # `sentence1, sentence2`, but not `German, Deutsch` or `text, Text`
        return labels[0].role is Role.TEXT and len(set(map(str.lower, cells))) == len(cells)
    texts = sum(holds_text(column, may_be_a_category=True) for column in columns)
    is_a_pair = len(cells) == 2 and texts != 1  # such as `input, Eingabe`
    return has_our_language or not (is_a_pair or any(map(is_sentence, cells)))


def _is_among(code: str, codes: set[str]) -> bool:
    return any(distance(code, each) is not None for each in codes)


def _is_as_full(row: Row, header: Row) -> bool:
    """Whether it could be a row of the table. A title's rows have fewer cells, as a rule."""
    fewest = 3 if len(filled(header.cells)) > 2 else 2
    return len(filled(row.cells)) >= fewest and not _is_a_property(row)


def _is_a_property(row: Row) -> bool:
    """Whether it is a name and its value, such as the cells `Source:` and `en-US`."""
    cells = filled(row.cells)
    return len(cells) == 2 and cells[0].endswith(":") and not cells[1].endswith(":")


def _is_text(row: Row) -> bool:
    return sum(map(is_sentence, row.cells)) > 1


def _lists_languages(row: Row, labels: Sequence[Label]) -> bool:
    """Whether each language has its own name, as in `English, Deutsch` from a program's menu."""
    return sum(map(is_own_name, filled(row.cells))) >= len(labels)
