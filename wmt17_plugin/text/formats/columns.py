"""Which of a table's columns holds a language."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from wmt17_plugin.errors import UserError
from wmt17_plugin.text.files import TextFile
from wmt17_plugin.text.formats.labels import Label, Role, label_of, pairs_in_name
from wmt17_plugin.text.formats.rows import Row, Table
from wmt17_plugin.text.formats.side import Side
from wmt17_plugin.text.identifier import could_be, identify, is_close
from wmt17_plugin.text.languages import distance

_LONGEST_TITLE = 50  # rows
_KEY = re.compile(r"(?=.*?(?:[\d_]|://))\S+|[\W\d_]+")  # an identifier, an address or a number
_CODE = re.compile(r"[a-z]{2,3}(-\w+)?")
_LONGEST_KEY = 2000  # characters that are looked at
_NAME_THEM = "Put each column's language code in a first row"


def find_header(rows: Sequence[Row], file: TextFile, side: Side) -> Row | None:
    """The first row that labels the columns. Whatever is above it is a title."""
    ours = [code for code in (side.lang, side.other_lang) if code]
    named = [code for pair in pairs_in_name(file.file_name, side) for code in pair]
    is_first, start = True, rows[:_LONGEST_TITLE]
    columns = zip_longest(*(row.cells for row in start), fillvalue="")
    of_codes = {place for place, cells in enumerate(columns) if _holds_codes(cells)}
    for row in start:
        cells = (cell for place, cell in enumerate(row.cells) if place not in of_codes)
        labels = {label_of(cell, side) for cell in cells} - {Label()}
        codes = [label.lang for label in labels if label.lang]
        found = [code for code in ours if any(distance(code, x) is not None for x in codes)]
        filled = sum(map(bool, map(str.strip, row.cells)))
        if len(labels) > 1:
            # In a glossary, "to" and "zu" are no codes. So the less expected, the more is asked.
            fits_the_name = any(distance(x, y) is not None for x in named for y in codes)
            is_expected = found or fits_the_name or not (codes and named)
            if (is_first and is_expected) or found == ours or not codes:
                return row
        elif is_first and len(codes) == 1 and found and _labels_one_column(row, rows, side):
            return row
        is_first &= filled < 2
    return None


def _labels_one_column(row: Row, rows: Sequence[Row], side: Side) -> bool:
    """As `key, German` does. But `German, Deutsch` is a pair, and `German` may be a title."""
    labelled = [n for n, cell in enumerate(row.cells) if label_of(cell, side) != Label()]
    below = [each.cells for each in rows if each.line > row.line]
    columns = zip_longest(*below, fillvalue="")
    texts = [place for place, cells in enumerate(columns) if _holds_text(cells)]
    return len(labelled) == 1 and (sum(map(bool, row.cells)) > 2 or texts in ([], labelled))


def choose_column(table: Table, file: TextFile, side: Side) -> int:
    """By the header, or else the file's name, or else the position. The text must bear it out."""
    labels = [label_of(heading, side) for heading in table.headings or [""] * table.width]
    texts = [place for place in range(table.width) if _holds_text(table.sample_of(place))]
    if side.lang and (places := side.closest([label.lang for label in labels])):
        column, basis = _one_of(places, labels, texts, table, file, side), "its header"
    else:
        position = _position_by_name(file, side)
        basis = "" if position is None else "its name"
        column = _by_position(position, labels, texts, table, file, side)
    if side.lang:
        _require_language(column, texts, basis, table, file, side.lang)
    return column


def _position_by_name(file: TextFile, side: Side) -> int | None:
    if side.lang is None:
        return None
    pairs = list(pairs_in_name(file.file_name, side))
    fitting = [(pair, places[0]) for pair in pairs if (places := side.closest(pair))]
    other = Side(side.other_lang, other_lang=side.lang)
    both = {place for pair, place in fitting if other.closest(pair) == [1 - place]}
    positions = both or {place for _, place in fitting}
    if not fitting and side.other_lang and (pair := next(filter(other.closest, pairs), None)):
        raise UserError(
            f"By its name, {file.name} holds {' and '.join(pair)}, not {side.lang}. "
            f"{_NAME_THEM}, or rename it."
        )
    return positions.pop() if len(positions) == 1 else None


def _by_position(
    position: int | None,
    labels: Sequence[Label],
    texts: Sequence[int],
    table: Table,
    file: TextFile,
    side: Side,
) -> int:
    """`position` is 0 for the source, and 1 for the target."""
    languages = [label.lang for label in labels if label.lang]
    if side.lang:  # a column in another language is never ours
        free = [place for place, label in enumerate(labels) if label.role and not label.lang]
        if languages and not free:
            raise UserError(
                f"{file.name}, line {table.header_line}: the columns are "
                f"{' and '.join(languages)}, not {side.lang}. Check the file and the language."
            )
        if languages and len(free) == 1:  # as in `English, Translation`
            return free[0]
    if table.width == 1 or (len(texts) == 1 and position is None and not any(map(any, labels))):
        return texts[0] if texts else 0
    position = (side.column if side.lang else side.column or 0) if position is None else position
    if position is None:
        raise UserError(
            f"{file.name} does not say which column is {side.lang}. {_NAME_THEM}, or the two "
            "codes in its name, as in corpus.en-de.tsv."
        )
    if side.lang is None and len(languages) > 1:
        return [place for place, label in enumerate(labels) if label.lang][position]
    roles = [Role.SOURCE] if position == 0 else _target_roles(side)
    for role in roles:
        if places := [place for place, label in enumerate(labels) if label.role is role]:
            return _one_of(places, labels, texts, table, file, side)
    return texts[position] if len(texts) > 1 else position


def _target_roles(side: Side) -> list[Role]:
    roles = [Role.TARGET, Role.HYPOTHESIS]
    return roles[::-1] if side.is_hypothesis else roles


def _one_of(
    places: Sequence[int],
    labels: Sequence[Label],
    texts: Sequence[int],
    table: Table,
    file: TextFile,
    side: Side,
) -> int:
    places = [place for place in places if place in texts] or places
    role = Role.SOURCE if side.column == 0 else _target_roles(side)[0]
    places = [place for place in places if labels[place].role is role] or places
    if len(places) > 1:
        headings = " and ".join(repr(table.headings[place]) for place in places)
        raise UserError(
            f"{file.name}, line {table.header_line}: {headings} could each be the {side.lang} "
            f"text. Head the right one {side.lang}, and give the rest other headings."
        )
    return places[0]


def _holds_text(cells: Sequence[str]) -> bool:
    filled = [cell for cell in map(str.strip, cells) if cell]
    keys = sum(bool(_KEY.fullmatch(cell[:_LONGEST_KEY])) for cell in filled)
    return 2 * keys < len(filled) and not _holds_codes(filled)


def _holds_codes(cells: Sequence[str]) -> bool:
    """Each row's language, as in Tatoeba's exports."""
    filled = list(filter(None, cells))
    return 0 < 2 * len(set(filled)) <= len(filled) and all(map(_CODE.fullmatch, filled))


def _require_language(
    column: int, texts: Sequence[int], basis: str, table: Table, file: TextFile, lang: str
) -> None:
    """`basis` is what says that `column` is in `lang`, if anything does."""

    def is_in_lang(place: int) -> bool:
        found = identify(table.sample_of(place))
        return found is not None and is_close(found, lang)

    found = identify(table.sample_of(column))
    if found and could_be(found, lang):
        return
    if basis:
        right = next(filter(is_in_lang, texts), None) if found else None
        if right is not None:
            raise UserError(
                f"{file.name}: by {basis}, column {column + 1} is {lang}, but that column is in "
                f"{found}, and column {right + 1} in {lang}. Swap the languages in {basis}."
            )
    elif found:
        raise UserError(
            f"{file.name} does not name its languages. By position, column {column + 1} would be "
            f"{lang}, but it is in {found}. {_NAME_THEM}."
        )
