"""The one reader of users' corpora, in any format that we know, a segment at a time.

A file's format is told by its first line where that shows it, and otherwise by its suffix. `Side`
says which language is wanted from a file that has several. Tables are read by `tables` and
`columns`, XML corpora by `xml_corpora`, and documents by `documents`.
"""

import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from enum import Enum
from itertools import chain, islice
from pathlib import Path

from wmt17_plugin.documents.files import FORMATS, DocumentFile, document_format
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.columns import choose_column, label_of
from wmt17_plugin.io.lines import TextFile, lines_of, split_lines
from wmt17_plugin.io.storage import COMPRESSED_SUFFIXES, suffix_of
from wmt17_plugin.io.tables import Table, open_csv, open_jsonl, open_tsv, uneven
from wmt17_plugin.io.xml_corpora import in_declared_encoding, read_sgml, read_xml
from wmt17_plugin.languages.codes import Side as Side

READING_VERSION = 2  # raise it when some file comes to give other segments


class Format(Enum):
    """Each format's value is its suffixes."""

    PLAIN = ""
    SGML = ".sgm .sgml"
    XML = ".xml .tmx"
    TSV = ".tsv .tab"
    CSV = ".csv"
    JSONL = ".jsonl .ndjson .json"
    ZIP = ".zip"
    DOCUMENT = " ".join(x.suffixes for x in FORMATS.values() if not x.is_bilingual)
    CATALOGUE = " ".join(x.suffixes for x in FORMATS.values() if x.is_bilingual)


TABLES = {Format.TSV: open_tsv, Format.CSV: open_csv, Format.JSONL: open_jsonl}
BILINGUAL = (*TABLES, Format.XML, Format.ZIP, Format.CATALOGUE)

_BY_SUFFIX = {suffix: kind for kind in Format for suffix in kind.value.split()}
_BY_START = {
    Format.SGML: re.compile(r"\s*<(srcset|refset|tstset)[\s>]", re.IGNORECASE),
    Format.XML: re.compile(r"\s*(<\?xml\s|<(!DOCTYPE\s+)?(tmx|dataset|mteval)[\s>])"),
    Format.JSONL: re.compile(r'\s*\{\s*"[^"]*"\s*:.*\}\s*$'),
}
# These would be read as plain text, markup and all, or be refused for their encoding.
_UNREAD_SUFFIX = re.compile(
    r"\.(mo|sdlxliff|mqxliff|mxliff|tbx|sdltm|sdltb"  # translators' files
    r"|ass|ssa|conll|conllu|yaml|yml|properties|strings|resx"  # marked up
    r"|docx|doc|odt|rtf|pptx|ppt|odp|pdf|epub|xlsx|xlsm|xls|ods|numbers"  # office documents
    r"|tar|tgz|tbz2|txz|7z|rar|lz4|parquet|arrow|feather)"  # archives and binary tables
)
_FEWEST_TABBED_LINES, _LINES_LOOKED_AT, _MEMBERS_NAMED = 3, 100, 8


def read_segments(
    path: Path | None,
    side: Side,
    encoding: str = "utf-8",
    encoding_option: str | None = "--encoding",
    before_waiting: Callable[[], None] | None = None,
) -> Iterator[str]:
    """Stream one side of a file, or of stdin for None. The other arguments are `TextFile`'s."""
    file = locate(TextFile(path, encoding, encoding_option, before_waiting), side)
    if document := document_format(file.file_name, side.lang):
        yield from DocumentFile(file.in_memory(), document).lines(side)
        return
    rest = file.chunks()
    if not (first := next(rest, "")):
        return
    kind, chunks = format_of(file, side, first), chain([first], rest)
    lines = split_lines(chunks, file.name)
    if kind is Format.XML:  # which may be all on one line
        lines = read_xml(chunks, file.name, side)
    elif kind is Format.SGML:
        lines = read_sgml(lines, file.name)
    elif kind in TABLES:
        lines = _column(TABLES[kind](lines, file, side), file, side)
    elif side.lang and "\t" in first and file.never_waits:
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
        file = replace(file, member=_member(file, side))
    require_readable_format(file, side.lang)
    return file


def format_of(file: TextFile, side: Side, first_line: str = "") -> Format:
    """The format of a file that `locate` has returned. Of a pipe, pass the first line."""
    if document_format(file.file_name, side.lang):
        return format_by_name(file.file_name)
    first_line = first_line or next(file.chunks(), "")
    by_start = (kind for kind, start in _BY_START.items() if start.match(first_line))
    return next(by_start, format_by_name(file.file_name, side.lang))


def format_by_name(name: str, lang: str | None = None) -> Format:
    return _BY_SUFFIX.get(suffix_of(name, lang), Format.PLAIN)


def stem_of(name: str) -> str:
    """The name without the suffixes of its format and compression: a.en for a.en.tsv.gz."""
    for suffixes in (COMPRESSED_SUFFIXES, _BY_SUFFIX):
        if Path(name).suffix.lower() in suffixes:
            name = Path(name).stem
    return name


def require_readable_format(file: TextFile, lang: str | None) -> None:
    if _UNREAD_SUFFIX.fullmatch(suffix := suffix_of(file.file_name, lang)):
        raise UserError(
            f"{file.name}: we do not read {suffix} files. Convert or unpack it to plain text, TSV, "
            "CSV, JSONL, TMX, XLIFF, PO, HTML or another format that docs/text.md lists."
        )


def reading_of(path: Path, side: Side, encoding: str) -> list[int]:
    """The reader's version, for a fingerprint. Plain text needs none."""
    is_plain = format_of(locate(TextFile(path, encoding), side), side) is Format.PLAIN
    return [] if is_plain else [READING_VERSION]


def open_table(file: TextFile, side: Side) -> Table | None:
    """All the columns of a file that `locate` has returned, if it is a table."""
    opener = TABLES.get(format_of(file, side))
    return opener(lines_of(file), file, side) if opener else None


def _column(table: Table, file: TextFile, side: Side) -> Iterator[str]:
    column = choose_column(table.headings, table.columns, file, side)
    for row in table.rows:
        if column >= len(row.cells):
            raise uneven(file, row, len(table.columns))
        yield row.cells[column]


def _member(file: TextFile, side: Side) -> str:
    """The archive's file that ends in the language, as OPUS's `Books.de-en.de`, or its only one."""
    if not (file.path and file.can_be_read_again):
        raise UserError(f"{file.name} is a zip archive, which cannot be piped. Give its path.")
    try:
        with zipfile.ZipFile(file.path) as archive:
            members = [each for each in archive.infolist() if not each.is_dir()]
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise UserError(f"{file.name} is not a whole zip archive. Get a whole copy.") from None
    if any(member.flag_bits & 1 for member in members):
        raise UserError(f"{file.name} has a password. Unpack it.")
    # macOS adds a hidden file beside each of the user's.
    names = [each.filename for each in members if not Path(each.filename).name.startswith(".")]
    languages = [label_of(Path(name.removesuffix(".txt")).suffix[1:], side).lang for name in names]
    places = [0] if languages == [None] else side.closest(languages)
    if not places or (side.lang and len(places) > 1):
        raise UserError(
            f"{file.name} holds {', '.join(names[:_MEMBERS_NAMED]) or 'nothing'}, and "
            f"{len(places)} of them end in .{side.lang or 'LANG'}. Unpack it, and name the file."
        )
    return names[places[0]]


def _require_no_table(lines: Iterable[str], name: str) -> None:
    """Spreadsheets and Tatoeba give their tables the suffix .txt."""

    def holds_words(cell: str) -> bool:
        """More than a speaker's name or a list's letter, such as `Anna:` or `a)`."""
        return any(map(str.isalpha, cell)) and (" " in cell or not cell.endswith((":", ")")))

    counts = [sum(map(holds_words, line.split("\t"))) for line in lines if line.strip()]
    if len(counts) >= _FEWEST_TABBED_LINES and min(counts) > 1:
        raise UserError(
            f"{name} has tabs between the words of every line, as a table does. End its name in "
            ".tsv, or if each line is one text, make the tabs spaces."
        )
