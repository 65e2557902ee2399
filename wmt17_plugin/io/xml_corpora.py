"""Corpora in markup: TMX, WMT's XML and WMT's SGML.

XML is parsed as a stream of events, within limits that keep memory small. XLIFF is read from those
too. Only a <seg> is built as a tree. A reader for each root element picks one language's segments.
"""

import codecs
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, dropwhile, islice, repeat
from typing import Any, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from wmt17_plugin.errors import UserError, warn_once
from wmt17_plugin.io.lines import LONGEST_LINE, TextFile, require_known_encoding, too_long
from wmt17_plugin.languages.codes import Side

START, TEXT, END = 1, 0, -1  # the kinds of event, as what each adds to the depth
# Its kind, its tag's name or its text, a start tag's attributes, its place in UTF-8, and its line.
Event = tuple[int, str, Any, int, int]

_LONGEST_ENTITY, _DEEPEST_NESTING, _FED_AT_ONCE = 100, 100, 1 << 16
XML_ENCODING = r"""\A\s*<\?xml\s[^>]{0,100}?encoding\s*=\s*["']([\w.-]+)["']"""
_FORBIDDEN = re.compile(
    r"[\x01-\x08\v\f\x0e-\x1f\ufffe\uffff]"
    r"|&#(?:x0*(?:1?[0-8BCEF]|1[9AD]|FFF[EF])|0*(?:[0-8]|1[124-9]|2\d|3[01]));",
    re.IGNORECASE,
)
_BREAK = re.compile(r"[\v\f]|&#(x0*[BC]|0*1[12]);", re.IGNORECASE)  # of a line or a page
_SETS = ("srcset", "refset", "tstset")

_INLINE_CODES = ("bpt", "ept", "it", "ph", "ut")  # in TMX, they hold the original's own markup
_MARKUP = re.compile(r"\s*(<|\{?\\|$)|.*>\s*$", re.DOTALL)  # a tag or part of one, RTF, or nothing
_PLACEHOLDER = re.compile(r"%(\d+\$)?[sd]\b|\$?\{\w+\}")
_BREAKS = ("lb", "pb", "cb")  # a code's type, for the end of a line, a page or a column
# A NUL, which XML cannot spell, holds a code's place. Just before a comma, or just after an opening
# bracket, it must leave no space.
_BESIDE_PUNCTUATION = re.compile(r"(?<!\0)\0+(?=[.,;:!?…)\]”»]+(?:\0*\s|\0*$))|(?<=[(\[„¿¡])\0+")

_SGML_TAG = re.compile(r"<(/?)(seg|doc|srcset|refset|tstset)(\s[^<>]{0,2000})?>", re.IGNORECASE)
_SYSTEM = re.compile(r"""sysid\s*=\s*["']?([^"'\s]*)""", re.IGNORECASE)
_ENTITIES = {"&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&apos;": "'"}
_ENTITY = re.compile("|".join(_ENTITIES))


def in_declared_encoding(file: TextFile, pattern: str = XML_ENCODING, lines: int = 1) -> TextFile:
    """Use the encoding that those first lines declare, but only if the file is not valid UTF-8.

    An editor that saves a file as UTF-8 leaves the old declaration in it.
    """
    if file.encoding != "utf-8" or not file.can_be_read_again:
        return file
    start = "".join(islice(replace(file, encoding="latin-1").chunks(), lines))
    declared = re.search(pattern, start)
    if not declared or declared[1].lower().startswith(("utf", "charset")):  # a template's
        return file
    try:
        deque(file.chunks(), maxlen=0)
    except UserError:  # a fault that is not the encoding's shows again in the reading itself
        require_known_encoding(declared[1])
        # Windows' tools declare Latin-1, and write its superset.
        is_latin_1 = codecs.lookup(declared[1]) == codecs.lookup("latin-1")
        return replace(file, encoding="cp1252" if is_latin_1 else declared[1])
    return file


def read_xml(chunks: Iterable[str], name: str, side: Side) -> Iterator[str]:
    """One side's segments. One that lacks the language is blank, which keeps the sides aligned."""
    elements = _elements(_without_control_characters(dropwhile(str.isspace, chunks), name), name)
    readers = {"tmx": _tmx, "dataset": _dataset, **dict.fromkeys(("mteval", *_SETS), _first_set)}
    if (root := next(elements).tag) not in readers:
        raise UserError(
            f"{name}: <{root}> starts neither TMX nor WMT's XML. Save the text a sentence a line."
        )
    missing, is_found = 0, False
    for segment in readers[root](elements, side):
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


def _without_control_characters(chunks: Iterable[str], name: str) -> Iterator[str]:
    """XML forbids them, but memories get them from Word's hyphens and line breaks."""
    count = 0
    for chunk in chunks:
        text, found = _FORBIDDEN.subn(lambda x: " " if _BREAK.fullmatch(x[0]) else "", chunk)
        count += found
        yield text
    if count:
        warn_once(f"{name}: left out {count:,} control character(s), which XML does not allow.")


def xml_events(
    chunks: Iterable[str], name: str = "", has_entities: bool = False
) -> Iterator[Event]:
    """Parse XML that anyone may have written. No chunk may be empty.

    Nearly every TMX names an external DTD. expat has no handler for those, and so fetches nothing.
    With `has_entities`, the file may define those that are short plain text, like a company's name.
    """
    parser, events, depth, unparsed = expat.ParserCreate("utf-8"), list[Event](), 0, 0

    def refuse(problem: str) -> NoReturn:
        place = f"{name}, line" if name else "line"
        raise UserError(f"{place} {parser.CurrentLineNumber}: {problem}") from None

    def note(kind: int, value: str, attributes: Any = None) -> None:
        nonlocal depth
        if (depth := depth + kind) > _DEEPEST_NESTING:
            refuse(f"elements are nested over {_DEEPEST_NESTING} deep. Close them.")
        events.append((kind, value, attributes, parser.CurrentByteIndex, parser.CurrentLineNumber))

    def check_entity(entity: str, is_parameter: bool, text: str | None, *_: Any) -> None:
        if not has_entities:
            refuse(f"the entity {entity} is not XML's own. Write its text out.")
        if is_parameter or text is None or "&" in text or len(text) > _LONGEST_ENTITY:
            allowed = f"plain text of at most {_LONGEST_ENTITY} characters"
            refuse(f"the entity {entity} is not {allowed}. Write its text out.")

    def refuse_entity(entity: str, is_parameter: bool) -> None:
        refuse(f"the entity &{entity}; is not defined in the file. Write its text out.")

    parser.StartElementHandler, parser.EndElementHandler = partial(note, START), partial(note, END)
    parser.CharacterDataHandler, parser.buffer_text = partial(note, TEXT), True
    parser.EntityDeclHandler, parser.SkippedEntityHandler = check_entity, refuse_entity
    for chunk in chain(chunks, [""]):
        try:
            parser.Parse(chunk, not chunk)
        except expat.ExpatError as error:
            refuse(f"not valid XML ({expat.ErrorString(error.code)}). Fix it, or get a whole copy.")
        if (unparsed := 0 if events else unparsed + len(chunk)) > LONGEST_LINE:
            refuse(f"markup is over {LONGEST_LINE:,} characters. Close its tag.")
        yield from events
        events.clear()


def _elements(chunks: Iterable[str], name: str) -> Iterator[Element]:
    """Each <seg> whole, and any other tag as an empty element, such as `tu` and later `/tu`."""
    short = (x[n : n + _FED_AT_ONCE] for x in chunks for n in range(0, len(x), _FED_AT_ONCE))
    segment, depth, size = TreeBuilder(), 0, 0  # of the <seg> that is open
    for kind, value, attributes, _, line in xml_events(short, name, has_entities=True):
        if not depth and (kind, value) != (START, "seg"):
            if kind != TEXT:
                yield Element(value, attributes) if kind == START else Element(f"/{value}")
            continue
        depth += kind
        size += len(value) if kind == TEXT else depth > 1  # an inline tag counts as a character
        if size > LONGEST_LINE:
            raise too_long(name, line)
        if kind == START:
            segment.start(value, attributes)
        elif kind == TEXT:
            segment.data(value)
        else:
            segment.end(value)
        if not depth:
            yield segment.close()
            segment, size = TreeBuilder(), 0


def _tmx(elements: Iterable[Element], side: Side) -> Iterator[str | None]:
    """Each translation unit's segment in the language closest to ours, or None if it has none."""
    by_distance: dict[int, Element] = {}
    distance = None
    for element in elements:
        if element.tag == "tuv":
            code = element.get("xml:lang") or element.get("lang", "")
            side = side if side.lang else side._replace(lang=code)
            distance = side.distance_to(code)
        elif element.tag == "seg" and distance is not None:
            by_distance.setdefault(distance, element)
        elif element.tag == "/tu":
            text = _tmx_text(by_distance[min(by_distance)]) if by_distance else None
            yield text and _BESIDE_PUNCTUATION.sub("", text).replace("\0", " ")
            by_distance, distance = {}, None


def _tmx_text(element: Element) -> str:
    """An element's text, with a NUL for markup. A placeholder such as {0} stays."""
    parts, footnotes = [element.text or ""], []
    for child in element:
        if child.tag == "sub" and element.tag != "seg":  # its text goes after the code that has it
            footnotes.append(f" {_tmx_text(child)} ")
        else:
            parts.append(_tmx_text(child))
        parts.append(child.tail or "")
    text = "".join(parts)
    if element.tag in _INLINE_CODES and (element.tag != "ph" or _MARKUP.match(text)):
        if element.tag == "ph" and not text and element.get("type") not in _BREAKS:
            text = f"{{{element.get('x', '')}}}"  # Trados gives only the placeholder's number
        text = f"\0{found[0]}\0" if (found := _PLACEHOLDER.search(text)) else "\0"
    return "".join([text, *footnotes])


def _dataset(elements: Iterable[Element], side: Side) -> Iterator[str | None]:
    """Each document holds a source, then references and outputs, whose segments share its ids."""
    kinds = ("hyp",) if side.is_hypothesis else ("src", "ref")
    source_ids: list[str | None] = []
    found: dict[str | None, deque[str]] = {}
    kind, is_wanted, is_test_suite, best = "", False, False, 0
    for element in elements:
        if element.tag == "doc":
            is_test_suite = "testsuite" in element.attrib  # no part of the official test set
        elif element.tag in ("src", "ref", "hyp", "supplemental"):
            kind, is_wanted = element.tag, False
            distance = side.distance_to(element.get("lang") or element.get("language", ""))
            if kind in kinds and distance is not None and (not found or distance < best):
                found, best, is_wanted = {}, distance, True
        elif element.tag == "seg":
            if kind == "src":
                source_ids.append(element.get("id"))
            if is_wanted:
                found.setdefault(element.get("id"), deque()).append("".join(element.itertext()))
        elif element.tag == "/doc":
            ids = source_ids or [key for key, texts in found.items() for _ in texts]
            if not is_test_suite:
                yield from (found[key].popleft() if found.get(key) else None for key in ids)
            source_ids, found, kind, is_wanted = [], {}, "", False


def _first_set(elements: Iterable[Element], side: Side) -> Iterator[str | None]:
    """The older form, which is WMT's SGML made well-formed. Only its first set is read."""
    is_over = False
    for element in elements:
        is_over |= element.tag[0] == "/" and element.tag[1:] in _SETS
        if element.tag == "seg" and not is_over:
            yield "".join(element.itertext())


def read_sgml(lines: Iterable[str], name: str) -> Iterator[str]:
    """SGML is not XML: a bare & or < is text. Of several references, only the first is read."""
    segment: str | None = None  # the text so far of the <seg> that is open
    first_system = system = None
    is_closed, number = False, 0
    for number, line in enumerate(lines, 1):
        position = 0
        for tag in _SGML_TAG.finditer(line):
            closes, kind, attributes = bool(tag[1]), tag[2].lower(), tag[3] or ""
            if kind == "seg" and closes == (segment is None):
                raise UserError(f"{name}, line {number}: <seg> and </seg> do not pair. Fix it.")
            if kind == "seg" and not (closes or attributes.endswith("/")):
                segment, position = "", tag.end()
            elif kind == "seg":
                text = "" if segment is None else segment + line[position : tag.start()]
                if system == first_system:
                    yield _ENTITY.sub(lambda entity: _ENTITIES[entity[0]], text).strip()
                segment = None
            elif segment is None and kind != "doc":
                is_closed = closes
            elif segment is None and not closes and (found := _SYSTEM.search(attributes)):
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
