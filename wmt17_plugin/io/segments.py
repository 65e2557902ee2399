"""The one reader of users' corpora, a segment at a time. `formats/` has a module for each kind."""

import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.files import TextFile
from wmt17_plugin.io.lines import lines_of, split_lines
from wmt17_plugin.io.names import (
    TABLES,
    Format,
    Side,
    format_by_name,
    label_of,
    require_readable_format,
)
from wmt17_plugin.io.tables import Table, choose_column, open_csv, open_jsonl, open_tsv, uneven
from wmt17_plugin.io.xml_corpora import in_declared_encoding, read_sgml, read_xml

# A zip archive with a file for each language, as OPUS has them, or with just one file.


_MEMBERS_NAMED = 8


def member_for(file: TextFile, side: Side) -> TextFile:
    """The file whose last suffix is the language, as in `Books.de-en.de`."""
    if not (file.path and file.can_be_read_again):
        raise UserError(f"{file.name} is a zip archive, which cannot be piped. Give its path.")
    try:
        with zipfile.ZipFile(file.path) as archive:
            members = [each for each in archive.infolist() if _is_a_users_file(each)]
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise UserError(f"{file.name} is not a whole zip archive. Get a whole copy.") from None
    if any(member.flag_bits & 1 for member in members):
        raise UserError(f"{file.name} has a password. Unpack it.")
    names = [member.filename for member in members]
    languages = [label_of(Path(name.removesuffix(".txt")).suffix[1:], side).lang for name in names]
    places = side.closest(languages)[: None if side.lang else 1]
    if len(names) == 1 and not any(languages):
        places = [0]
    if len(places) != 1:
        raise UserError(
            f"{file.name} holds {', '.join(names[:_MEMBERS_NAMED]) or 'nothing'}, and "
            f"{len(places)} of them end in .{side.lang or 'LANG'}. Unpack it, and name the file."
        )
    return replace(file, member=names[places[0]])


def _is_a_users_file(member: zipfile.ZipInfo) -> bool:
    """macOS adds a hidden file beside each of the user's."""
    return not member.is_dir() and not Path(member.filename).name.startswith(".")


READING_VERSION = 2  # raise it when some file comes to give other segments

_BY_START = {
    Format.SGML: re.compile(r"\s*<(srcset|refset|tstset)[\s>]", re.IGNORECASE),
    Format.XML: re.compile(r"\s*(<\?xml\s|<(!DOCTYPE\s+)?(tmx|dataset|mteval)[\s>])"),
    Format.JSONL: re.compile(r'\s*\{\s*"[^"]*"\s*:.*\}\s*$'),
}
_OPENERS = {Format.TSV: open_tsv, Format.CSV: open_csv, Format.JSONL: open_jsonl}
_FEWEST_TABBED_LINES, _LINES_LOOKED_AT = 3, 100


def read_segments(
    path: Path | None,
    side: Side,
    encoding: str = "utf-8",
    encoding_option: str | None = "--encoding",
    before_waiting: Callable[[], None] | None = None,
) -> Iterator[str]:
    """Stream one side of a file, or of stdin for None. The other arguments are `TextFile`'s."""
    file = locate(TextFile(path, encoding, encoding_option, before_waiting), side)
    rest = file.chunks()
    first = next(rest, "")
    if not first:
        return
    kind, chunks = _format(file, first, side), chain([first], rest)
    if kind is Format.XML:
        yield from read_xml(chunks, file.name, side)
        return
    lines = split_lines(chunks, file.name)
    if kind is Format.SGML:
        yield from read_sgml(lines, file.name)
    elif kind in TABLES:
        yield from _column(_OPENERS[kind](lines, file, side), file, side)
    else:
        if side.lang and "\t" in first and file.never_waits:
            start = list(islice(lines, _LINES_LOOKED_AT))
            _require_no_table(start, file.name)
            yield from start
        yield from lines


def locate(file: TextFile, side: Side) -> TextFile:
    """Find the text to read: inside the file if it is a zip, and in the encoding it declares."""
    return in_declared_encoding(unzipped(file, side))


def unzipped(file: TextFile, side: Side) -> TextFile:
    """An archive's member, or else the file itself. It must be in a format that we read."""
    if format_by_name(file.file_name, side.lang) is Format.ZIP:
        file = member_for(file, side)
    require_readable_format(file, side.lang)
    return file


def format_of(file: TextFile, side: Side) -> Format:
    """The format of a file that `locate` has returned."""
    return _format(file, next(file.chunks(), ""), side)


def reading_of(path: Path, side: Side, encoding: str) -> list[int]:
    """The reader's version, for a fingerprint. Plain text needs none: it has never changed."""
    is_plain = format_of(locate(TextFile(path, encoding), side), side) is Format.PLAIN
    return [] if is_plain else [READING_VERSION]


def format_by_start(first_line: str) -> Format | None:
    return next((kind for kind, start in _BY_START.items() if start.match(first_line)), None)


def open_table(file: TextFile, side: Side) -> Table | None:
    """All the columns of a located file, if it is a table."""
    opener = _OPENERS.get(format_of(file, side))
    return opener(lines_of(file), file, side) if opener else None


def _format(file: TextFile, first_line: str, side: Side) -> Format:
    return format_by_start(first_line) or format_by_name(file.file_name, side.lang)


def _column(table: Table, file: TextFile, side: Side) -> Iterator[str]:
    column = choose_column(table, file, side)
    for row in table.rows:
        if column >= len(row.cells):
            raise uneven(file, row, table.width)
        yield row.cells[column]


def _holds_words(cell: str) -> bool:
    """Whether it is more than a speaker's name or a list's letter, such as `Anna:` or `a)`."""
    return any(map(str.isalpha, cell)) and (" " in cell or not cell.endswith((":", ")")))


def _require_no_table(lines: Iterable[str], name: str) -> None:
    """Spreadsheets and Tatoeba give their tables the suffix .txt."""
    rows = [line.split("\t") for line in lines if line.strip()]
    with_words = (sum(map(_holds_words, cells)) for cells in rows)
    if len(rows) >= _FEWEST_TABBED_LINES and min(with_words) > 1:
        raise UserError(
            f"{name} has tabs between the words of every line, as a table does. End its name in "
            ".tsv, or if each line is one text, make the tabs spaces."
        )
