"""WMT's SGML, which is not XML: a bare & or < in a segment is text."""

import re
from collections.abc import Iterable, Iterator

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.files import LONGEST_LINE
from wmt17_plugin.io.lines import too_long

_TAG = re.compile(r"<(/?)(seg|doc|srcset|refset|tstset)(\s[^<>]{0,2000})?>", re.IGNORECASE)
_SYSTEM = re.compile(r"""sysid\s*=\s*["']?([^"'\s]*)""", re.IGNORECASE)
_ENTITIES = {"&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&apos;": "'"}
_ENTITY = re.compile("|".join(_ENTITIES))


def read_sgml(lines: Iterable[str], name: str) -> Iterator[str]:
    """If the file holds several references or systems, only the first is read."""
    segment: str | None = None
    first_system = system = None
    is_closed, number = False, 0
    for number, line in enumerate(lines, 1):
        position = 0
        for tag in _TAG.finditer(line):
            closes, kind, attributes = bool(tag[1]), tag[2].lower(), tag[3] or ""
            if kind == "seg" and closes == (segment is None):
                raise UserError(f"{name}, line {number}: <seg> and </seg> do not pair. Fix it.")
            if segment is not None:
                if kind == "seg":
                    if system == first_system:
                        yield _unescape(segment + line[position : tag.start()]).strip()
                    segment = None
            elif kind == "seg":
                if not attributes.endswith("/"):
                    segment, position = "", tag.end()
                elif system == first_system:
                    yield ""
            elif kind != "doc":
                is_closed = closes
            elif not closes and (found := _SYSTEM.search(attributes)):
                system = found[1]
                first_system = system if first_system is None else first_system
        if segment is not None:
            segment += f"{line[position:]} "
            if len(segment) > LONGEST_LINE:
                raise too_long(name, number)
    if segment is not None or not is_closed:
        raise UserError(
            f"{name}, line {number}: the file ends without its </srcset>, </refset> or </tstset>. "
            "Get a whole copy."
        )


def _unescape(text: str) -> str:
    return _ENTITY.sub(lambda entity: _ENTITIES[entity[0]], text)
