"""What a file's name says of its format."""

from enum import Enum
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.files import TextFile
from wmt17_plugin.io.storage import COMPRESSED_SUFFIXES


class Format(Enum):
    PLAIN = ""
    SGML = ".sgm .sgml"
    XML = ".xml .tmx"
    TSV = ".tsv .tab"
    CSV = ".csv"
    JSONL = ".jsonl .ndjson .json"
    ZIP = ".zip"


TABLES = (Format.TSV, Format.CSV, Format.JSONL)
BILINGUAL = (*TABLES, Format.XML, Format.ZIP)

_BY_SUFFIX = {suffix: kind for kind in Format for suffix in kind.value.split()}
_UNREAD = {
    "a gettext catalogue": ".po .pot .mo",
    "XLIFF": ".xlf .xliff .sdlxliff .mqxliff .mxliff",
    "a termbase or a tool's own memory": ".tbx .sdltm .sdltb",
    "a file of subtitles": ".srt .vtt .ass .ssa",
    "a tar archive": ".tar .tgz .tbz2 .txz",
    "a 7-Zip, RAR or LZ4 archive": ".7z .rar .lz4",
    "a Word or other office document": ".docx .doc .odt .rtf .pptx .ppt .odp",
    "an Excel or other spreadsheet workbook": ".xlsx .xlsm .xls .ods .numbers",
    "a PDF": ".pdf",
    "an e-book": ".epub",
    "an HTML page": ".html .htm .xhtml",
    "a Parquet or Arrow table": ".parquet .arrow .feather",
    "a file of program settings or messages": ".yaml .yml .properties .strings .resx",
    "CoNLL": ".conll .conllu",
}


def suffix_of(name: str) -> str:
    """The last suffix that is not about compression: .tsv for a.tsv.gz."""
    suffixes = [s for s in map(str.lower, Path(name).suffixes) if s not in COMPRESSED_SUFFIXES]
    return suffixes[-1] if suffixes else ""


def format_by_name(name: str, lang: str | None = None) -> Format:
    """In `train.tab` and `train.tar`, the suffix may well be the language."""
    suffix = suffix_of(name)
    return Format.PLAIN if suffix == f".{lang}" else _BY_SUFFIX.get(suffix, Format.PLAIN)


def stem_of(name: str) -> str:
    """The name without the suffixes of its format and compression: a.en for a.en.tsv.gz."""
    for suffixes in (COMPRESSED_SUFFIXES, _BY_SUFFIX):
        if Path(name).suffix.lower() in suffixes:
            name = Path(name).stem
    return name


def require_readable_format(file: TextFile, lang: str | None) -> None:
    suffix = suffix_of(file.file_name)
    for what, suffixes in _UNREAD.items():
        if suffix in suffixes.split() and suffix != f".{lang}":
            raise UserError(
                f"{file.name} is {what} ({suffix}), which we do not read. Convert or unpack it to "
                "plain text, TSV, CSV, JSONL, TMX, WMT's XML or SGML, or a zip of aligned files."
            )
