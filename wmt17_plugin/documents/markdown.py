"""Markdown, as CommonMark with GitHub's tables. A segment is a paragraph, a heading or a cell.

Whether a character is markup depends on its neighbours. So a translation is parsed again, and is
escaped only if it would otherwise come out as something else. Common extensions are hidden from the
parser, which would take them for text.

A heading's anchor is made of its words, so at the end the links to each heading get its new one.
"""

import re
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import count, pairwise
from typing import Any
from urllib.parse import unquote

import regex
from markdown_it import MarkdownIt, rules_inline
from markdown_it.helpers import parseLinkLabel
from markdown_it.token import Token

from wmt17_plugin.documents import html, segment
from wmt17_plugin.documents.segment import Broken, Document, Edit, Part, Piece, Role, Segment

# Front matter, a displayed formula, and Jekyll's block of code. The parser sees blank lines.
_HIDDEN = re.compile(
    r"(?sm)\A(---|\+\+\+) *\n(?=\S|\s*[\w-]+ ?[:=]).*?^(?:\1|\.\.\.) *$|^ *\$\$ *$[^`]*?\$\$ *$"
    r"|^\{% highlight .*?^\{% endhighlight %\}"
)
# A directive, an alert or a template's tag. The parser sees an empty item, which has no text.
_DIRECTIVE = re.compile(r"(?m)^([ >]*)(?::::|!!! |\?\?\?\+? |\[!\w+\]|\{(?:%.*%|\{.*\})\} *$).*")
_FOOTNOTE = re.compile(r"(?m)^(?:\[\^[^\]\s]+\]: *|: +)")  # or a definition. Each is an item too
_EXTENSION = re.compile(
    # A footnote's number, a task's box, an emoji and a list of attributes.
    r"(?P<mark>\[\^[^\]\s]{1,99}\]|\A\[[ xX]\](?= )|(?<!\w):[a-z_+][\w+-]{1,40}:"
    r"|\{[:#.][^{}]{1,200}\})"
    # Formulas, a wiki's link and a template's tags.
    r"|\$\$[^$]{1,9999}\$\$|\$(?!\s)[^$\n]{1,500}(?<!\s)\$(?!\w)|\[\[[^\[\]]{1,200}\]\](?![(\[])"
    r"|\{\{[^{}]{1,500}\}\}|\{%[^{}]{1,500}%\}"
)
# What may be markup, except in an address: GitHub makes a link of that, with any backslash in it.
_SYNTAX = re.compile(r"(?:https?://|www\.)[^\s<*`\[\]]+|([\\`*_\[\]<>&~#=+!${:-]|(?<=\d)[.)])")
# In a link, in a reference's definition or in an <a>.
_BEFORE_AN_ANCHOR = r"(?:\][(:]\s*<?|href=[\"']?)#"
# Inline code is passed over.
_LINK_TO_ANCHOR = re.compile(
    r"(?s)\\.|(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)"
    rf"|(?P<start>{_BEFORE_AN_ANCHOR})(?P<anchor>[^\s\"'<>()]+)"
)

Rule = Callable[[Any, bool], bool]


def _noting_source(rule: Rule) -> Rule:
    """The inline rule, made to note its source in its last token. The parser keeps no places."""

    def noting(state: Any, is_silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        if (matches := rule(state, is_silent)) and len(state.tokens) > count:
            written = state.src[start : state.pos]
            if rule is rules_inline.link:
                label = state.src[start + 1 : parseLinkLabel(state, start)]
                written = written[len(label) + 1 :]
                # The text of [a link] is also its reference, and is about to change.
                written = f"][{label}]" if written in ("]", "][]") else written
            state.tokens[-1].meta["written"] = written
        return matches

    return noting


def _extension(state: Any, is_silent: bool) -> bool:
    if found := _EXTENSION.match(state.src, state.pos, state.posMax):
        state.pos = found.end()
        if not is_silent:
            token = state.push("mark" if found["mark"] else "word", "", 0)
            token.content = token.meta["written"] = found[0]
    return bool(found)


_PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable("text_join")
_PARSER.validateLink = lambda url: True  # type: ignore[method-assign]
_PARSER.inline.ruler.before("link", "extension", _extension)
for _name in ("link", "image", "autolink", "backticks"):
    _PARSER.inline.ruler.at(_name, _noting_source(getattr(rules_inline, _name.removesuffix("s"))))


def read(text: str, target_lang: str = "") -> Document:
    reader = _Reader(text)
    finish = partial(_with_links_to_headings, reader)
    return Document(segment.spliced(text, reader.edits()), finish=finish)


def _with_links_to_headings(source: "_Reader", translation: str) -> str:
    if not re.search(_BEFORE_AN_ANCHOR, translation):
        return translation
    reader = _Reader(translation)
    pairs = zip(source.anchors(), reader.anchors(), strict=False)
    moved = {old: new for old, new in pairs if old != new}

    def follow(link: re.Match[str]) -> str:
        new = moved.get(unquote(link["anchor"] or "").lower())
        return link["start"] + new if new else link[0]

    edits = ((a, b, _LINK_TO_ANCHOR.sub(follow, translation[a:b])) for a, b in reader.prose())
    return "".join(map(str, segment.spliced(translation, edits)))


class _Reader:
    def __init__(self, text: str) -> None:
        self._text, self._elements = text, html.Elements()
        # Where each line begins.
        self._starts = [0, *(end.end() for end in segment.LINE_END.finditer(text)), len(text)]
        self._found: dict[str, Any] = {"references": {}}
        seen = segment.LINE_END.sub("\n", self._text)
        seen = _HIDDEN.sub(lambda x: "\n" * x[0].count("\n"), seen)
        seen = _FOOTNOTE.sub("- ", _DIRECTIVE.sub(r"\1- #", seen))
        self._tokens = _PARSER.parse(seen, self._found)

    def anchors(self) -> list[str]:
        """Each heading's, by GitHub's rule: `Set up!` has set-up, and a second such set-up-1."""
        found: dict[str, None] = {}
        numbers: defaultdict[str, Iterator[int]] = defaultdict(count)
        for parent, token in pairwise(self._tokens):
            if parent.type == "heading_open" and token.content:  # a directive is an empty one
                shown = (x for x in token.children or () if x.type not in ("html_inline", "image"))
                text = "".join(x.content for x in shown).lower()
                anchor = regex.sub(r"[^\w -]", "", text).replace(" ", "-")  # `re` drops vowel signs
                choices = (f"{anchor}-{n}" if n else anchor for n in numbers[anchor])
                found[next(each for each in choices if each not in found)] = None
        return list(found)

    def prose(self) -> set[tuple[int, int]]:
        """The ranges that may hold links, which blocks of code do not."""
        blocks = [x.map for x in self._tokens if x.map and x.type in ("inline", "html_block")]
        blocks += [each["map"] for each in self._found["references"].values()]
        return {(self._starts[first], self._starts[end]) for first, end in blocks}

    def edits(self) -> Iterator[Edit]:
        done = 0
        for parent, token in pairwise([Token("", "", 0), *self._tokens]):
            if not token.map or not token.content:
                continue
            start, end = (self._starts[line] for line in token.map)
            if token.type == "html_block":
                yield from self._html(start, end, token.content)
            elif token.type == "inline" and (edit := self._inline(token, parent, max(start, done))):
                done = edit[1]
                yield from [] if self._elements.are_verbatim else [edit]
                for child in token.children or ():  # a blank line may part a <pre> from its </pre>
                    if child.type == "html_inline" and child.content.startswith("</"):
                        self._elements.follow(_tag(child.content))

    def _html(self, start: int, end: int, content: str) -> list[Edit]:
        """A block of several quoted lines, or one that ends inside a tag, stays as it is."""
        start = max(start, self._text.find("<", start, end))
        source, parts = self._text[start:end], list[Part]()
        with suppress(Broken):
            # A tag alone on its line is what makes the block HTML, so it must stay alone.
            for each in re.split(r"\A(\s*<[^<>!]*>\s*[\r\n])", source):
                parts += self._elements.parts(each)
            if source.split() == content.split():
                return [(start, start, part) for part in parts] + [(start, end, "")]
        return []

    def _inline(self, token: Token, parent: Token, start: int) -> Edit | None:
        """The parser gives the content without what its containers put before each line."""
        is_a_cell, first = parent.tag in ("th", "td"), (token.map or [0])[0]
        content = token.content.replace("|", "\\|") if is_a_cell else token.content
        lines = [line.strip() for line in content.split("\n")]
        places = [
            self._text.find(line, max(start, self._starts[n]), self._starts[n + 1])
            for n, line in enumerate(lines, first)
        ]
        if min(places) < 0:
            return None
        start, end = places[0], places[-1] + len(lines[-1])
        margin = self._text[self._starts[first + 1] : places[1]] if places[1:] else ""
        line_end = segment.line_end_of(self._text[start:end]) + margin
        lead = "# " if is_a_cell or "#" in parent.markup else ""
        write = partial(self._written, token.content, lead, line_end, is_a_cell)
        return start, end, Segment(_pieces(token), write, self._text[start:end])

    def _written(
        self, source: str, lead: str, line_end: str, is_a_cell: bool, pieces: Sequence[Piece]
    ) -> str | None:
        def as_in_the_source(found: re.Match[str]) -> str:
            return f"\\{found[1]}" if found[1] and f"\\{found[1]}" in source else found[0]

        for escape in (as_in_the_source, lambda found: "\\" * bool(found[1]) + found[0]):
            text = segment.rendered(pieces, partial(_SYNTAX.sub, escape)).strip()
            known = {"references": ChainMap({}, self._found["references"])}
            tokens = _PARSER.parse(lead + text, known)
            is_one_block = len(tokens) == 3 and tokens[0].tag == ("h1" if lead else "p")
            if is_one_block and _structure(_pieces(tokens[1], source)) == _structure(pieces):
                return (text.replace("|", "\\|") if is_a_cell else text).replace("\n", line_end)
        return None


def _structure(pieces: Sequence[Piece]) -> str:
    texts = (x.text if x.role is Role.TEXT else f"\0{x.written}\0" for x in pieces)
    return "".join("".join(texts).split())


def _tag(written: str) -> Piece:
    """The parser of HTML needs the end of a <script>, so it is given one."""
    name = re.split(r"[\s>]", written)[0][1:]
    with suppress(Broken):
        return next(html.pieces_of(f"{written}</{name}>"))._replace(written=written)
    return Piece(Role.MARK, written)


def _pieces(inline: Token, source: str = "") -> list[Piece]:
    pieces: list[Piece] = []
    for token in inline.children or ():
        written = token.meta.get("written", token.markup)
        if token.type == "html_inline":
            pieces.append(_tag(token.content))
        elif token.info == "entity":
            pieces += html.text_pieces(token.markup)
        elif token.type in ("text", "text_special", "softbreak"):
            text = " " if token.type == "softbreak" else token.content
            pieces += [segment.text_piece(text)._replace(written=written or text)] * bool(text)
        elif token.type == "hardbreak":
            written = "\\\n" if "\\\n" in (source or inline.content) else "  \n"
            pieces.append(Piece(Role.BREAK, written, " "))
        elif token.markup == "autolink" and token.nesting < 0:
            pieces[-2:] = [Piece(Role.WORD, written, pieces[-1].text)]
        elif token.nesting:
            role = Role.OPEN if token.nesting > 0 else Role.CLOSE
            pieces.append(Piece(role, written or "[", name=f"*{token.tag}"))
        elif token.type in ("mark", "image"):
            pieces.append(Piece(Role.MARK, written))
        else:
            pieces.append(Piece(Role.WORD, written, token.content or written))
    return segment.paired(pieces)
