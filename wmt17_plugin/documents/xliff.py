"""XLIFF 1.2 and 2.0. A segment is a <source> without a translation, which gets one to review."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr

from wmt17_plugin.documents.segment import (
    Broken,
    Document,
    Edit,
    Piece,
    Role,
    Segment,
    paired,
    plain_text,
    rendered,
    spliced,
)

_START_TAG = re.compile(r"""<(?:[^>"']+|"[^"]*"|'[^']*')*>""")
_DEEPEST_NESTING = 100
# The elements that name the two languages, and their attributes for them.
_LANGUAGES = {"file": ("source-language", "target-language"), "xliff": ("srcLang", "trgLang")}
_ROLES = {
    **dict.fromkeys(("bpt", "bx", "sc", "sm"), Role.OPEN),
    **dict.fromkeys(("ept", "ex", "ec", "em"), Role.CLOSE),
    **dict.fromkeys(("ph", "x"), Role.WORD),
}
_NOT_BEGUN = ("new", "needs-translation", "initial")
_FOR_REVIEW = {
    "trans-unit": {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"},
    "segment": {"state": "initial", "subState": "wmt17:needs-review"},
}


@dataclass
class _Element:
    tag: str
    attributes: dict[str, str]
    start: int
    inside: int  # where its content begins
    inside_end: int = 0
    end: int = 0
    content: list["_Element | str"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.tag.rpartition(":")[2]

    def children(self, name: str = "") -> list["_Element"]:
        return [x for x in self.content if isinstance(x, _Element) and name in ("", x.name)]

    def start_tag(self, changed: dict[str, str]) -> str:
        pairs = (f" {name}={quoteattr(x)}" for name, x in (self.attributes | changed).items())
        return f"<{self.tag}{''.join(pairs)}>"

    def changing(self, changed: dict[str, str]) -> Edit:
        is_empty = self.inside == self.end
        return self.start, self.inside, self.start_tag(changed) + f"</{self.tag}>" * is_empty


def _parse(text: str) -> _Element:
    """A tree that knows its places in the text. Nothing is fetched, and no entity is expanded."""
    data, parser, opened = text.encode(), expat.ParserCreate("utf-8"), [_Element("", {}, 0, 0)]
    at_byte = at = 0

    def place() -> int:
        nonlocal at_byte, at
        at += len(data[at_byte : parser.CurrentByteIndex].decode(errors="ignore"))
        at_byte = max(at_byte, parser.CurrentByteIndex)
        return at

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(opened) > _DEEPEST_NESTING or not (found := _START_TAG.match(text, place())):
            raise Broken(text, at, f"elements are nested over {_DEEPEST_NESTING} deep. Close them.")
        opened[-1].content.append(element := _Element(tag, attributes, *found.span()))
        opened.append(element)

    def end(tag: str) -> None:
        element = opened.pop()
        is_empty = text[element.inside - 2] == "/"
        element.inside_end = element.inside if is_empty else place()
        element.end = element.inside if is_empty else text.index(">", at) + 1

    def refuse_entity(name: str, *_: Any) -> None:
        raise Broken(text, place(), f"the entity {name} is not XML's own. Write its text out.")

    parser.StartElementHandler, parser.EndElementHandler, parser.buffer_text = start, end, True
    parser.CharacterDataHandler = lambda data: opened[-1].content.append(data)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        problem = f"not valid XML ({expat.ErrorString(error.code)}). Fix it, or get a whole copy."
        raise Broken(text, place(), problem) from None
    return opened[0].children()[0]


def _elements(
    element: _Element, above: dict[str, str]
) -> Iterator[tuple[_Element, dict[str, str]]]:
    """The structure's elements, each with the attributes that it has or inherits."""
    yield element, (own := above | element.attributes)
    for child in element.children():
        if child.name in ("file", "body", "group", "unit", *_FOR_REVIEW):
            yield from _elements(child, own)


def read(text: str, target_lang: str = "") -> Document:
    if (root := _parse(text)).name != "xliff":
        raise Broken(
            text, root.start, f"XLIFF begins with <xliff>, not <{root.tag}>. Check the file."
        )
    edits, pairs, languages = list[Edit](), list[tuple[str, str]](), list[tuple[str, str]]()
    for element, own in _elements(root, {}):
        source_key, target_key = _LANGUAGES.get(element.name, ("", ""))
        if source_key in element.attributes:
            languages.append((own[source_key], own.get(target_key, "")))
            edits += [] if own.get(target_key) else [element.changing({target_key: target_lang})]
        sources = element.children("seg-source") or element.children("source")
        if element.name not in _FOR_REVIEW or not sources or own.get("translate") == "no":
            continue
        target = next(iter(element.children("target")), None)
        keeps_space = (own | sources[0].attributes).get("xml:space") == "preserve"
        pieces, old = (_pieces(text, each, keeps_space) for each in (sources[0], target))
        state = (own | (target.attributes if target else {})).get("state", "")
        is_a_draft = state in _NOT_BEGUN or state.startswith("needs-")
        pairs.append((plain_text(pieces), "" if is_a_draft else plain_text(old)))
        # Some tools copy the source into a target that is still to be translated.
        is_a_copy = state in _NOT_BEGUN and plain_text(old) == plain_text(pieces)
        if plain_text(pieces) and (is_a_copy or not plain_text(old)):
            edits += _filled(text, element, sources[0], target, pieces)
    return Document(spliced(text, edits), pairs, languages or [("", "")])


def _filled(
    text: str, unit: _Element, source: _Element, target: _Element | None, pieces: Sequence[Piece]
) -> Iterator[Edit]:
    review = _FOR_REVIEW[unit.name]
    if unit.name == "segment" or "approved" in unit.attributes:
        yield unit.changing(review if unit.name == "segment" else {"approved": "no"})
    if not target:
        tag = source.tag.removesuffix(source.name) + "target"
        space = {name: x for name, x in source.attributes.items() if name == "xml:space"}
        target = _Element(tag, space, source.end, source.end, source.end, source.end)
        before = text[unit.inside : source.start]
        yield source.end, source.end, before[len(before.rstrip()) :]
    start = target.start
    yield start, start, target.start_tag({} if unit.name == "segment" else review)
    as_it_is = text[source.inside : source.inside_end]
    yield start, start, Segment(pieces, partial(rendered, escape=escape), as_it_is)
    yield start, target.end, f"</{target.tag}>"


def _pieces(text: str, element: _Element | None, keeps_space: bool) -> list[Piece]:
    """A placeholder is a word where it stands alone. One that touches a word is formatting."""
    pieces = list(_inline(text, element, keeps_space)) if element else []
    seen = [" ", *(x.text if x.role is Role.TEXT else "x" for x in pieces), " "]
    for n, piece in enumerate(pieces):
        is_apart = seen[n][-1] in " \n\t(\"'“„«‘" and not seen[n + 2][0].isalnum()
        if piece.role is Role.WORD and not is_apart:
            pieces[n] = piece._replace(role=Role.MARK, text=" ")
    return paired(pieces)


def _inline(text: str, element: _Element, keeps_space: bool) -> Iterator[Piece]:
    for child in element.content:
        if isinstance(child, str):
            own = child if keeps_space else re.sub(r"[ \t\r\n]+", " ", child)
            yield Piece(Role.TEXT, escape(child), own)
            continue
        given = child.attributes
        is_verbatim = given.get("translate") == "no" or given.get("mtype") == "protected"
        if child.name in ("g", "pc", "mrk") and child.inside < child.end:
            yield Piece(Role.OPEN, text[child.start : child.inside], "", "<", is_verbatim)
            yield from _inline(text, child, keeps_space)
            yield Piece(Role.CLOSE, text[child.inside_end : child.end], "", "<")
        else:
            name = given.get("startRef") or given.get("rid") or given.get("id", "")
            role = _ROLES.get(child.name, Role.MARK)
            shown = f"{{{name}}}" * (role is Role.WORD)
            yield Piece(role, text[child.start : child.end], shown, name, is_verbatim)
