"""XLIFF 1.2 and 2.0. A segment is a <source> without a translation, which gets one to review."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from xml.sax.saxutils import escape, quoteattr

from wmt17_plugin.documents import segment
from wmt17_plugin.documents.segment import Broken, Document, Edit, Part, Piece, Role, Segment
from wmt17_plugin.io.xml_corpora import START, TEXT, xml_events

_START_TAG = re.compile(r"""<(?:[^>"']+|"[^"]*"|'[^']*')*>""")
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

_Attributes = dict[str, str]


@dataclass
class _Element:
    tag: str
    attributes: _Attributes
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

    def sentences(self) -> Iterator[tuple[str, "_Element"]]:
        for child in self.children():
            is_one = child.attributes.get("mtype") == "seg"
            yield from [(child.attributes.get("mid", "?"), child)] if is_one else child.sentences()

    def written(self, text: str) -> str:
        return text[self.inside : self.inside_end]

    def start_tag(self, changed: _Attributes) -> str:
        pairs = (f" {name}={quoteattr(x)}" for name, x in (self.attributes | changed).items())
        return f"<{self.tag}{''.join(pairs)}>"

    def changing(self, changed: _Attributes) -> Edit:
        is_empty = self.inside == self.end
        return self.start, self.inside, self.start_tag(changed) + f"</{self.tag}>" * is_empty


def _parse(text: str) -> _Element:
    """A tree that knows its places in the text. The parser counts bytes, and we characters."""
    data, opened, at, at_byte = text.encode(), [_Element("", {}, 0, 0)], 0, 0
    for kind, value, attributes, byte, _ in xml_events([text]):
        if kind == TEXT:
            opened[-1].content.append(value)
            continue
        at, at_byte = at + len(data[at_byte:byte].decode()), byte
        if kind == START:
            element = _Element(value, attributes, *next(_START_TAG.finditer(text, at)).span())
            opened[-1].content.append(element)
            opened.append(element)
        else:
            element = opened.pop()
            is_empty = text[element.inside - 2] == "/"
            element.inside_end = element.inside if is_empty else at
            element.end = element.inside if is_empty else text.index(">", at) + 1
    return opened[0].children()[0]


def _elements(element: _Element, above: _Attributes) -> Iterator[tuple[_Element, _Attributes]]:
    """The structure's elements, each with the attributes that it has or inherits."""
    yield element, (own := above | element.attributes)
    for child in element.children():
        if child.name in ("file", "body", "group", "unit", *_FOR_REVIEW):
            yield from _elements(child, own)


def read(text: str, target_lang: str = "") -> Document:
    if (root := _parse(text)).name != "xliff":
        problem = f"XLIFF begins with <xliff>, not <{root.tag}>. Check the file."
        raise Broken(text, root.start, problem)
    edits, pairs, languages = list[Edit](), list[tuple[str, str]](), list[tuple[str, str]]()
    for element, own in _elements(root, {}):
        source_key, target_key = _LANGUAGES.get(element.name, ("", ""))
        if source_key in element.attributes:
            languages.append((own[source_key], own.get(target_key, "")))
            edits += [] if own.get(target_key) else [element.changing({target_key: target_lang})]
        is_a_unit = element.name in _FOR_REVIEW and element.children("source")
        if is_a_unit and own.get("translate") != "no":
            edits += _unit(text, element, own, pairs)
    return Document(segment.spliced(text, edits), pairs, languages or [("", "")])


def _unit(text: str, unit: _Element, own: _Attributes, pairs: list[tuple[str, str]]) -> list[Edit]:
    """Add the unit's pairs, and give it a new target if a translation is missing."""
    source, target = unit.children("source")[0], next(iter(unit.children("target")), None)
    last = [source, *unit.children("seg-source")][-1]
    keeps_space = (own | source.attributes).get("xml:space") == "preserve"
    state = (own | (target.attributes if target else {})).get("state", "")
    # In 1.2 a CAT tool marks each sentence, in a <seg-source> and in the target.
    old = dict(target.sentences()) if target else {}
    if old or not _has_text(_pieces(text, target, keeps_space)):
        source = last
    content, is_new = list[Edit](), False
    for key, each in dict(source.sentences()).items() or [("", source)]:
        found = old.get(key) if key else target
        pieces, theirs = (_pieces(text, x, keeps_space) for x in (each, found))
        is_a_draft = state in _NOT_BEGUN or state.startswith("needs-") or not _has_text(theirs)
        original, translation = map(segment.plain_text, (pieces, theirs))
        pairs.append((original, "" if is_a_draft else translation))
        # Some tools copy the source into a target that is still to be translated.
        is_a_copy = state in _NOT_BEGUN and translation == original
        new: Part = Segment(pieces, partial(segment.rendered, escape=escape), each.written(text))
        if found and _has_text(theirs) and not is_a_copy:
            new = found.written(text)
        is_new |= isinstance(new, Segment) and _has_text(pieces)
        content.append((each.inside - source.inside, each.inside_end - source.inside, new))
    parts = segment.spliced(source.written(text), content)
    return list(_filled(text, unit, last, target, parts)) if is_new else []


def _has_text(pieces: Sequence[Piece]) -> bool:
    return any(x.text.strip() for x in pieces if x.role is Role.TEXT)


def _filled(
    text: str, unit: _Element, source: _Element, target: _Element | None, content: Sequence[Part]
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
    opening = target.start_tag({} if unit.name == "segment" else review)
    yield from ((target.start, target.start, part) for part in [opening, *content])
    yield target.start, target.end, f"</{target.tag}>"


def _pieces(text: str, element: _Element | None, keeps_space: bool) -> list[Piece]:
    """A placeholder is a word where it stands alone. One that touches a word is formatting."""
    pieces = list(_inline(text, element, keeps_space)) if element else []
    seen = [" ", *(x.text if x.role is Role.TEXT else "x" for x in pieces), " "]
    for n, piece in enumerate(pieces):
        is_apart = seen[n][-1] in " \n\t(\"'“„«‘" and not seen[n + 2][0].isalnum()
        if piece.role is Role.WORD and not is_apart:
            pieces[n] = piece._replace(role=Role.MARK, text=" ")
    return segment.paired(pieces)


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
