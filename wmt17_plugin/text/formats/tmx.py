"""TMX, in which translation memories are exchanged."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from wmt17_plugin.text.formats.guarded_xml import Event, content_of
from wmt17_plugin.text.formats.side import Side

INLINE_CODES = ("bpt", "ept", "it", "ph", "ut")  # they hold the original's own markup
_MARKUP = re.compile(r"\s*(<|\{?\\|$)|.*>\s*$", re.DOTALL)  # a tag or part of one, RTF, or nothing
_FORMATTING = "\0"  # holds a code's place; XML cannot spell it
# Formatting that ends before a comma, or starts inside a bracket, parts no words.
_BESIDE_PUNCTUATION = re.compile(r"(?<!\0)\0+(?=[.,;:!?…)\]”»]+(?:\0*\s|\0*$))|(?<=[(\[„¿¡])\0+")


def read_tmx(events: Iterator[Event], name: str, side: Side) -> Iterator[str | None]:
    """Each unit's segment in the closest language."""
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
    """A placeholder such as {0} stays as text, and so does a footnote. Markup becomes a space."""
    open_elements: list[list[str]] = [[]]  # the text of each so far
    footnotes: list[str] = []  # text within a code, which follows that code
    for event in events:
        if event.kind == "start":
            open_elements.append([])
        elif event.kind == "text":
            open_elements[-1].append(event.value)
        else:
            text = "".join(open_elements.pop())
            if event.value == "sub" and len(open_elements) > 1:
                footnotes.append(f" {text} ")
                continue
            if event.value == "ph":
                text = " " if _MARKUP.match(text) else text
            elif event.value in INLINE_CODES:
                text = _FORMATTING
            open_elements[-1] += [text, *footnotes]
            footnotes.clear()
    return _BESIDE_PUNCTUATION.sub("", "".join(open_elements[0])).replace(_FORMATTING, " ")
