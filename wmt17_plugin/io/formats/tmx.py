"""TMX, in which translation memories are exchanged."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from wmt17_plugin.io.formats.guarded_xml import Event, content_of
from wmt17_plugin.io.formats.side import Side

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
