"""The one reader of users' corpora: plain text, SGML, XML, TMX or TSV, a segment at a time."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, dropwhile
from pathlib import Path

from wmt17_plugin.text.files import COMPRESSED_SUFFIXES, name_of, read_stretches
from wmt17_plugin.text.formats.sgml import read_sgml
from wmt17_plugin.text.formats.side import Side
from wmt17_plugin.text.formats.tsv import read_tsv
from wmt17_plugin.text.formats.xml_corpora import read_xml
from wmt17_plugin.text.lines import split_lines

__all__ = ["Side", "format_of", "names_a_format", "read_segments", "stem_of"]

_BY_SUFFIX = {".sgm": "sgml", ".sgml": "sgml", ".xml": "xml", ".tmx": "xml", ".tsv": "tsv"}
_BY_START = {
    "sgml": re.compile(r"\s*<(srcset|refset|tstset)[\s>]", re.IGNORECASE),
    "xml": re.compile(r"\s*(<\?xml\s|<(!DOCTYPE\s+)?(tmx|dataset|mteval)[\s>])"),
}


def read_segments(
    path: Path | None,
    side: Side,
    encoding: str = "utf-8",
    encoding_option: str | None = "--encoding",
    before_waiting: Callable[[], None] | None = None,
) -> Iterator[str]:
    """Stream one side of a file, or of stdin for None. The rest is as for `read_stretches`."""
    name, rest = name_of(path), read_stretches(path, encoding, encoding_option, before_waiting)
    first = next(rest, "")
    if not first:
        return
    kind, stretches = _format(path, first), chain([first], rest)
    if kind == "xml":
        yield from read_xml(dropwhile(str.isspace, stretches), name, side)
    elif kind == "sgml":
        yield from read_sgml(split_lines(stretches, name), name)
    elif kind == "tsv" and path:
        yield from read_tsv(split_lines(stretches, name), path, side)
    else:
        yield from split_lines(stretches, name)


def format_of(path: Path, encoding: str = "utf-8") -> str:
    """plain, sgml, xml or tsv."""
    return _format(path, next(read_stretches(path, encoding), ""))


def stem_of(name: str) -> str:
    """A file's name, less what says how it is compressed and its format."""
    for suffixes in (COMPRESSED_SUFFIXES, _BY_SUFFIX):
        if Path(name).suffix.lower() in suffixes:
            name = Path(name).stem
    return name


def names_a_format(name: str) -> str | None:
    suffixes = [s for s in map(str.lower, Path(name).suffixes) if s not in COMPRESSED_SUFFIXES]
    return _BY_SUFFIX.get(suffixes[-1]) if suffixes else None


def _format(path: Path | None, first_line: str) -> str:
    found = next((kind for kind, start in _BY_START.items() if start.match(first_line)), None)
    return found or (path and names_a_format(path.name)) or "plain"
