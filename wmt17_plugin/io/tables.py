"""TSV and CSV. In TSV a row is a line, so that a stray quote swallows nothing."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.files import LONGEST_LINE, TextFile
from wmt17_plugin.io.names import (
    Label,
    Role,
    Side,
    label_of,
    labels_of,
    loose_label_of,
    pairs_in_name,
)
from wmt17_plugin.languages.codes import distance, is_own_name
from wmt17_plugin.languages.identifier import could_be, identify, is_close, is_sentence

# A table as a stream of rows, with a sample of the first ones to judge its columns by.


# A corpus that is sorted by length has few sentences in its first thousand rows.
SAMPLE_ROWS, _SAMPLE_CHARACTERS = 3000, 300_000
_KEY = re.compile(r"(?=.*?(?:[\d_]|://|[a-z]\.[a-z]))\S+|[\W\d_]+")  # menu.open, an address, 12
_LONGEST_KEY = 2000  # characters that are looked at
_CATEGORY = re.compile(r"[\w-]+( [\w-]+){0,2}")  # such as eng, News or New York Times
_FEWEST_ROWS_PER_CATEGORY = 5


class Row(NamedTuple):
    line: int  # on which it starts
    cells: Sequence[str]
    text: str  # as in the file


@dataclass(frozen=True)
class Table:
    preamble: Sequence[str]  # the title and the header, as in the file
    headings: Sequence[str]  # none without a header
    header_line: int
    width: int
    sample: Sequence[Row]  # the first of `rows`
    rows: Iterator[Row]

    def sample_of(self, column: int) -> list[str]:
        return [row.cells[column] for row in self.sample if column < len(row.cells)]


def take_sample(rows: Iterator[Row], count: int = SAMPLE_ROWS) -> list[Row]:
    sample, size = [], 0
    for row in rows:
        sample.append(row)
        size += len(row.text)
        if len(sample) >= count or size >= _SAMPLE_CHARACTERS:
            break
    return sample


def filled(cells: Iterable[str]) -> list[str]:
    return [cell for cell in map(str.strip, cells) if cell]


def holds_text(column: Iterable[str], may_be_a_category: bool) -> bool:
    """Whether a column holds text to translate, and not numbers, keys or a few categories."""
    cells = filled(column)
    keys = sum(bool(_KEY.fullmatch(cell[:_LONGEST_KEY])) for cell in cells)
    values = set(cells)
    are_few = len(cells) > 1 and len(values) <= max(1, len(cells) // _FEWEST_ROWS_PER_CATEGORY)
    is_a_category = may_be_a_category and are_few and all(map(_CATEGORY.fullmatch, values))
    return 2 * keys < len(cells) and not is_a_category


# Finding a table's header. In a glossary or a program's menus, text can look just like one.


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


# Which of a table's columns holds a language.


_MOST_LANGUAGES = 300
_NAME_THEM = "Put each column's language code in a first row"


def choose_column(table: Table, file: TextFile, side: Side) -> int:
    """Choose by the header, or else by the file's name, or else by position.

    The choice is refused if the column's text is plainly in another language.
    """
    columns = _Columns(table, file, side)
    if (column := columns.by_language()) is not None:
        basis = "its header"
    elif (position := _position_by_name(file, side)) is not None:
        column, basis = columns.at(position), "its name"
    else:
        column, basis = columns.without_a_language(), None
    if side.lang:
        columns.require_unmixed(column)
        columns.require_language(column, side.lang, basis)
    return column


def _position_by_name(file: TextFile, side: Side) -> int | None:
    """0 for the source, and 1 for the target."""
    if side.lang is None:
        return None
    pairs = list(pairs_in_name(file.file_name, side))
    if side.other_lang:
        other = Side(side.other_lang, other_lang=side.lang)
        ours = [pair for pair in pairs if side.closest(pair) and other.closest(pair)]
        # A pair that is not ours counts only with a hyphen: my_en.tsv need not hold Burmese.
        pairs = ours or [x for x in pairs if "-".join(x).lower() in file.file_name.lower()]
        if not any(map(side.closest, pairs)) and (pair := next(filter(other.closest, pairs), None)):
            raise UserError(
                f"By its name, {file.name} holds {' and '.join(pair)}, not {side.lang}. "
                f"{_NAME_THEM}, or rename it."
            )
    positions = {place for pair in pairs for place in side.closest(pair)}
    return positions.pop() if len(positions) == 1 else None


class _Columns:
    def __init__(self, table: Table, file: TextFile, side: Side) -> None:
        self._table, self._name, self._side = table, file.name, side
        self._labels = labels_of(table.headings, side) or [Label()] * table.width
        self._texts = [place for place in range(table.width) if self._holds_text(place)]
        # A column that holds no text loses its label: `No` above numbers is not Norwegian.
        labels = (self._labels[place] for place in self._texts)
        if len(self._texts) > 1 or any(label.role for label in labels):
            for place in set(range(table.width)) - set(self._texts):
                if filled(table.sample_of(place)):
                    self._labels[place] = Label()

    def by_language(self) -> int | None:
        """Our language's column, or None if the header names no language."""
        codes = [label.lang for label in self._labels]
        if self._side.lang is None or not any(codes):
            return None
        if places := self._side.closest(codes):
            return self._one_of(places)
        unnamed = [place for place, code in enumerate(codes) if not code]
        free = [place for place in unnamed if self._labels[place].role or len(codes) == 2]
        if free := [place for place in free if place in self._texts]:
            return self._one_of(free)  # as in `English, Translation` or `CZ, EN`
        raise UserError(
            f"{self._name}, line {self._table.header_line}: the columns are "
            f"{' and '.join(filter(None, codes))}, not {self._side.lang}. Check the file and the "
            "language."
        )

    def without_a_language(self) -> int:
        """The column to read when neither the header nor the file's name gives our language."""
        labelled = [place for place, label in enumerate(self._labels) if label != Label()]
        for places in (range(self._table.width), labelled or self._texts):
            if len(places) == 1:
                return places[0]
        if self._side.lang and self._side.column is None:
            raise UserError(
                f"{self._name} does not say which column is {self._side.lang}. {_NAME_THEM}, or "
                "the two codes in its name, as in corpus.en-de.tsv."
            )
        return self.at(self._side.column or 0)

    def at(self, position: int) -> int:
        """The source's column for position 0, and the target's for 1."""
        languages = [place for place, label in enumerate(self._labels) if label.lang]
        if len(languages) > 1:
            return languages[position]
        for role in self._roles(position):
            if places := self._with(role):
                return self._one_of(places)
        headed = self._with(Role.TEXT)
        if len(headed) == 1 and any(label.role not in (None, Role.TEXT) for label in self._labels):
            return headed[0]  # as in `text, translation`
        choices = (headed, self._texts, range(self._table.width), (0, 0))
        return next(places for places in choices if len(places) > 1)[position]

    def require_unmixed(self, column: int) -> None:
        """Refuse a table in which a column of language codes shows that the rows are mixed."""
        if self._labels[column].lang or (self._table.width == 2 and not self._table.headings):
            return
        for place in set(range(self._table.width)) - {column}:
            values = sorted(set(filled(self._table.sample_of(place))))
            if not 1 < len(values) <= _MOST_LANGUAGES:
                continue
            codes = [label_of(value, self._side).lang for value in values]
            if all(codes) and 0 < len(self._side.closest(codes)) < len(codes):
                raise UserError(
                    f"{self._name}: column {place + 1} says that its rows are in several "
                    f"languages ({', '.join(values)}). Give each language a column of its own."
                )

    def require_language(self, column: int, lang: str, basis: str | None) -> None:
        """`basis` is what says that `column` is in `lang`, if anything does."""
        found = identify(self._table.sample_of(column))
        if found is None or could_be(found, lang):
            return
        if basis is None:
            raise UserError(
                f"{self._name} does not name its languages. By position, column {column + 1} would "
                f"be {lang}, but it is in {found}. {_NAME_THEM}."
            )
        for place in self._texts:
            if (other := identify(self._table.sample_of(place))) and is_close(other, lang):
                raise UserError(
                    f"{self._name}: by {basis}, column {column + 1} is {lang}, but that column is "
                    f"in {found}, and column {place + 1} in {lang}. Swap the languages in {basis}."
                )

    def _holds_text(self, place: int) -> bool:
        cells = self._table.sample_of(place)
        # Beside `text`, a `source` of single words is where the text came from.
        is_origin = self._labels[place].role is Role.SOURCE and self._with(Role.TEXT)
        if is_origin and not any(" " in cell for cell in filled(cells)):
            return False
        return holds_text(cells, may_be_a_category=self._table.width > 2 or bool(is_origin))

    def _roles(self, position: int | None) -> list[Role]:
        if position == 0:
            return [Role.SOURCE]
        roles = [Role.TARGET, Role.HYPOTHESIS]
        return roles[::-1] if self._side.is_hypothesis else roles

    def _with(self, role: Role) -> list[int]:
        return [place for place, label in enumerate(self._labels) if label.role is role]

    def _one_of(self, places: Sequence[int]) -> int:
        """Prefer a column of text, then one with an exact label, then one in our side's role."""
        exact = [place for place, label in enumerate(self._labels) if label.is_exact]
        in_role = self._with(self._roles(self._side.column)[0])
        for preferred in (self._texts, exact, in_role):
            places = [place for place in places if place in preferred] or places
        if len(places) > 1:
            headings = " and ".join(repr(self._table.headings[place]) for place in places)
            raise UserError(
                f"{self._name}, line {self._table.header_line}: {headings} could each be the "
                f"{self._side.lang} text. Head the right one {self._side.lang}, and give the rest "
                "other headings."
            )
        return places[0]


# JSON Lines: a table whose headings are the objects' keys.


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
