"""The corpora that are XML. A segment that lacks the language is a blank line."""

import codecs
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import dropwhile, repeat
from typing import Any, NamedTuple
from xml.sax import SAXParseException
from xml.sax.handler import ContentHandler

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.files import LONGEST_LINE, EncodingError, TextFile, require_known_encoding
from wmt17_plugin.io.lines import too_long
from wmt17_plugin.io.names import Side

# XML as a stream of events, within limits that keep memory small. Nothing is ever fetched.


LONGEST_ENTITY = 100  # characters
DEEPEST_NESTING = 100
_FED_AT_ONCE = 1 << 16


class Event(NamedTuple):
    kind: str  # start, end or text
    value: str  # the element's name, or the text
    attributes: dict[str, str]
    line: int


def xml_events(chunks: Iterable[str], name: str) -> Iterator[Event]:
    from defusedxml.expatreader import create_parser  # here, so that the model loads without it

    # Nearly every TMX names an external DTD, so we cannot forbid those. The parser skips them.
    parser: Any = create_parser(forbid_external=False)
    handler, unparsed = _Handler(parser, name), 0
    parser.defused_entity_decl = handler.allow_plain_entity
    parser.setContentHandler(handler)
    try:
        for chunk in chunks:
            for start in range(0, len(chunk), _FED_AT_ONCE):
                parser.feed(text := chunk[start : start + _FED_AT_ONCE])
                unparsed = 0 if handler.events else unparsed + len(text)
                if unparsed > LONGEST_LINE:
                    problem = f"a tag or comment is over {LONGEST_LINE:,} characters. Close it."
                    raise handler.refusal(problem)
                yield from handler.events
                handler.events.clear()
        parser.feed("")  # or an empty document would pass
        parser.close()
    except SAXParseException as error:
        raise UserError(
            f"{name}, line {error.getLineNumber()}: not valid XML ({error.getMessage()}). "
            "Fix it, or get a whole copy."
        ) from None
    except ValueError as error:  # defusedxml's
        raise handler.refusal(f"{error} is not read. Remove that declaration.") from None
    yield from handler.events


class _Handler(ContentHandler):
    def __init__(self, parser: Any, name: str) -> None:
        super().__init__()
        self.events: list[Event] = []
        self._parser, self._name, self._depth = parser, name, 0

    def refusal(self, problem: str) -> UserError:
        return UserError(f"{self._name}, line {self._parser.getLineNumber()}: {problem}")

    def startElement(self, name: str, attrs: Any) -> None:
        self._depth += 1
        if self._depth > DEEPEST_NESTING:
            raise self.refusal(f"elements are nested over {DEEPEST_NESTING} deep. Close them.")
        self.events.append(Event("start", name, dict(attrs.items()), self._parser.getLineNumber()))

    def endElement(self, name: str) -> None:
        self._depth -= 1
        self.events.append(Event("end", name, {}, self._parser.getLineNumber()))

    def characters(self, content: str) -> None:
        self.events.append(Event("text", content, {}, self._parser.getLineNumber()))

    def skippedEntity(self, name: str) -> None:
        raise self.refusal(f"the entity &{name}; is not defined in the file. Write its text out.")

    def allow_plain_entity(self, name: str, is_parameter: bool, value: str | None, *_: Any) -> None:
        """defusedxml refuses every entity. We allow short plain text, such as a company's name."""
        if is_parameter or value is None or "&" in value or len(value) > LONGEST_ENTITY:
            raise self.refusal(
                f"the entity {name} is not plain text of at most {LONGEST_ENTITY} characters. "
                "Write its text out."
            )


def content_of(events: Iterator[Event], name: str) -> Iterator[Event]:
    """The events inside the element that has just started. Its text has a line's length limit."""
    depth = size = 0
    for event in events:
        depth += {"start": 1, "end": -1}.get(event.kind, 0)
        if depth < 0:
            return
        size += len(event.value) if event.kind == "text" else 1
        if size > LONGEST_LINE:
            raise too_long(name, event.line)
        yield event


# TMX, in which translation memories are exchanged.


INLINE_CODES = ("bpt", "ept", "it", "ph", "ut")  # they hold the original's own markup
_MARKUP = re.compile(r"\s*(<|\{?\\|$)|.*>\s*$", re.DOTALL)  # a tag or part of one, RTF, or nothing
_PLACEHOLDER = re.compile(r"%(\d+\$)?[sd]\b|\$?\{\w+\}")
_BREAKS = ("lb", "pb", "cb")  # a code's type, for the end of a line, a page or a column
_FORMATTING = "\0"  # holds a code's place; XML cannot spell it
# Formatting just before a comma, or just after an opening bracket, must leave no space.
_BESIDE_PUNCTUATION = re.compile(r"(?<!\0)\0+(?=[.,;:!?…)\]”»]+(?:\0*\s|\0*$))|(?<=[(\[„¿¡])\0+")


def read_tmx(events: Iterator[Event], name: str, side: Side) -> Iterator[str | None]:
    """Each unit's segment in the language closest to ours, or None if it has none."""
    found, best, distance = None, None, None
    for event in events:
        if event[:2] == ("start", "tuv"):
            side = side if side.lang else replace(side, lang=language_in(event))
            distance = side.distance_to(language_in(event))
        elif event[:2] == ("start", "seg") and distance is not None:
            if best is None or distance < best:
                found, best = _segment(content_of(events, name)), distance
        elif event[:2] == ("end", "tu"):
            yield found
            found, best, distance = None, None, None


def language_in(variant: Event) -> str:
    return variant.attributes.get("xml:lang") or variant.attributes.get("lang", "")


def _segment(events: Iterable[Event]) -> str:
    open_elements: list[tuple[dict[str, str], list[str]]] = [({}, [])]  # attributes, text so far
    footnotes: list[str] = []  # the text of a <sub> inside a code goes after that code
    for event in events:
        if event.kind == "start":
            open_elements.append((event.attributes, []))
        elif event.kind == "text":
            open_elements[-1][1].append(event.value)
        else:
            attributes, parts = open_elements.pop()
            text = "".join(parts)
            if event.value == "sub" and len(open_elements) > 1:
                footnotes.append(f" {text} ")
                continue
            if event.value in INLINE_CODES:
                text = _code_as_text(event.value, attributes, text)
            open_elements[-1][1].extend([text, *footnotes])
            footnotes.clear()
    return _BESIDE_PUNCTUATION.sub("", "".join(open_elements[0][1])).replace(_FORMATTING, " ")


def _code_as_text(element: str, attributes: dict[str, str], content: str) -> str:
    """A placeholder such as {0} stays, even inside a tool's own tag. Markup becomes a space."""
    if element == "ph" and not _MARKUP.match(content):
        return content
    if element == "ph" and not content and attributes.get("type") not in _BREAKS:
        content = f"{{{attributes.get('x', '')}}}"  # Trados gives only its number
    found = _PLACEHOLDER.search(content)
    return f"{_FORMATTING}{found[0]}{_FORMATTING}" if found else _FORMATTING


# WMT's XML, in both its forms.


SETS = ("srcset", "refset", "tstset")


def read_dataset(
    events: Iterator[Event], name: str, side: Side, with_test_suites: bool = False
) -> Iterator[str | None]:
    """Each document holds a source, then references and outputs, whose segments share its ids."""
    kinds = ("hyp",) if side.is_hypothesis else ("src", "ref")
    source_ids: list[str | None] = []
    found: dict[str | None, list[str]] = {}
    kind, is_wanted, is_test_suite, best = "", False, False, 0
    for event in events:
        if event[:2] == ("start", "doc"):
            is_test_suite = "testsuite" in event.attributes  # no part of the official test set
        elif event.kind == "start" and event.value in ("src", "ref", "hyp", "supplemental"):
            kind, is_wanted = event.value, False
            code = event.attributes.get("lang") or event.attributes.get("language", "")
            distance = side.distance_to(code) if kind in kinds else None
            if distance is not None and (not found or distance < best):
                found, best, is_wanted = {}, distance, True
        elif event[:2] == ("start", "seg"):
            if kind == "src":
                source_ids.append(event.attributes.get("id"))
            if is_wanted:
                found.setdefault(event.attributes.get("id"), []).append(_text(events, name))
        elif event[:2] == ("end", "doc"):
            texts = {key: iter(each) for key, each in found.items()}
            ids = source_ids or [key for key, each in found.items() for _ in each]
            if with_test_suites or not is_test_suite:
                yield from (next(texts[key], None) if key in texts else None for key in ids)
            source_ids, found, kind, is_wanted = [], {}, "", False


def read_first_set(events: Iterator[Event], name: str, _: Side) -> Iterator[str | None]:
    """The older form, which is WMT's SGML made well-formed. Only its first set is read."""
    is_over = False
    for event in events:
        is_over |= event.kind == "end" and event.value in SETS
        if event[:2] == ("start", "seg") and not is_over:
            yield _text(events, name)


def _text(events: Iterator[Event], name: str) -> str:
    return "".join(event.value for event in content_of(events, name) if event.kind == "text")


# WMT's SGML, which is not XML: a bare & or < in a segment is text.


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
