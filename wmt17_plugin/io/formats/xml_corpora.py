"""The corpora that are XML. A segment that lacks the language is a blank line."""

import codecs
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import dropwhile, repeat

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.files import EncodingError, TextFile, require_known_encoding
from wmt17_plugin.io.formats.guarded_xml import Event, xml_events
from wmt17_plugin.io.formats.side import Side
from wmt17_plugin.io.formats.tmx import read_tmx
from wmt17_plugin.io.formats.wmt_xml import SETS, read_dataset, read_first_set

Reader = Callable[[Iterator[Event], str, Side], Iterator[str | None]]

READERS: Mapping[str, Reader] = {  # by the root element
    "tmx": read_tmx,
    "dataset": read_dataset,
    **dict.fromkeys(("mteval", *SETS), read_first_set),
}
_DECLARED_ENCODING = re.compile(r"""\s*<\?xml\s[^>]{0,100}?encoding\s*=\s*["']([\w.-]+)["']""")


def in_declared_encoding(file: TextFile) -> TextFile:
    """Use the encoding that the XML declares, but only if the file is not valid UTF-8.

    An editor that saves a file as UTF-8 leaves the old declaration in it.
    """
    if file.encoding != "utf-8" or not file.can_be_read_again:
        return file
    declared = _DECLARED_ENCODING.match(next(replace(file, encoding="latin-1").chunks(), ""))
    if not declared or declared[1].lower().startswith("utf"):
        return file
    try:
        deque(file.chunks(), maxlen=0)
    except EncodingError:
        require_known_encoding(declared[1])
        # Windows' tools declare Latin-1, and write its superset.
        is_latin_1 = codecs.lookup(declared[1]) == codecs.lookup("latin-1")
        return replace(file, encoding="cp1252" if is_latin_1 else declared[1])
    return file


def read_xml(
    chunks: Iterable[str], name: str, side: Side, readers: Mapping[str, Reader] = READERS
) -> Iterator[str]:
    events = xml_events(dropwhile(str.isspace, chunks), name)
    root = next(events)
    if root.value not in readers:
        raise UserError(
            f"{name}, line {root.line}: <{root.value}> starts neither TMX nor WMT's XML. "
            "Save the text a sentence a line."
        )
    missing, is_found = 0, False
    for segment in readers[root.value](events, name, side):
        if segment is None:
            missing += 1  # held back, so that a wrong language is an error and not a blank file
        else:
            yield from repeat("", missing)
            yield " ".join(segment.split())
            missing, is_found = 0, True
    if missing and not is_found:
        wanted = "system's output" if side.is_hypothesis else "text"
        raise UserError(f"{name} has no {wanted} in {side.lang}. Check the file and the language.")
    yield from repeat("", missing)
