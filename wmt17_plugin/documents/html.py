"""HTML. A segment is what stands between two block tags, and attributes stay as they are."""

import html
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from html.parser import HTMLParser
from itertools import pairwise

from wmt17_plugin.documents import segment
from wmt17_plugin.documents.segment import Broken, Document, Part, Piece, Role, Segment

_CODE = re.compile("code|kbd|samp|var|tt|math|svg|rt|rp")
_VERBATIM = re.compile(f"{_CODE.pattern}|pre|script|style|textarea|xmp|iframe")
_INLINE = re.compile(
    f"|{_CODE.pattern}|[abiqsu]|abbr|acronym|bd[io]|big|br|cite|data|del|dfn|em|font|img|ins"
    "|button|label|mark|nobr|ruby|small|span|strike|strong|su[bp]|time|wbr"
)
_LINKS = ("a", "button", "label")
_VOID = re.compile("area|base|br|col|embed|hr|img|input|link|meta|param|source|track|wbr")
# The elements whose end tag may be left out, and the start tags that then end them.
_ENDED_BY = {
    "p": "p|div|[uod]l|li|d[dt]|h[1-6r]|t[dhr]|table|pre|form|blockquote|section|article|footer",
    **{"li": "li", "dt": "d[dt]", "dd": "d[dt]", "option": "option|optgroup"},
    **{"td": "t[dhr]", "th": "t[dhr]", "tr": "tr", "head": "body"},
}
_SPACE = " \t\r\n\f"  # which a browser shows as one space
_ENTITY_OR_SPACE = re.compile(rf"(&#?\w+;|[{_SPACE}]+)")
_PHP = re.compile(r"(?s)<\?(?:php|=).*?\?>")
_LAST_TAG = "\n<end>"  # which the parser finds only if the text left nothing open

escape = partial(html.escape, quote=False)
_write = partial(segment.rendered, escape=escape)


class _Tokens(HTMLParser):
    """Notes where each tag and each run of text begins. Their ends follow from that."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self._lines = [0, *(end.end() for end in re.finditer("\n", text + _LAST_TAG))]
        self.found: list[tuple[int, Piece]] = []
        with suppress(AssertionError):  # which is how it refuses an unknown <![section]>
            self.feed(text + _LAST_TAG)
        if self.rawdata or self.found[-1][0] != len(text) + 1:
            place = self._place() if self.rawdata else self.found[-1][0]
            raise Broken(text, place, "a tag, comment or script begins, and never ends. Close it.")

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: (value or "").lower() for name, value in attrs}
        is_verbatim = {"no": True, "yes": False}.get(given.get("translate", ""))
        if _VERBATIM.fullmatch(tag) or "notranslate" in given.get("class", "").split():
            is_verbatim = True
        is_void = _VOID.fullmatch(tag) or (self.get_starttag_text() or "").endswith("/>")
        role = Role.BREAK if tag == "br" else Role.MARK if is_void else Role.OPEN
        self._note(Piece(role, "", " " * (tag == "br"), tag, is_verbatim))

    handle_startendtag = handle_starttag

    def handle_endtag(self, tag: str) -> None:
        self._note(Piece(Role.CLOSE, "", "", tag))

    def handle_data(self, data: str) -> None:
        self._note(Piece(Role.TEXT, ""))

    def handle_comment(self, data: str) -> None:
        self._note(Piece(Role.MARK, ""))

    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]

    def parse_pi(self, i: int) -> int:
        """PHP may have a > before its end."""
        end, php = super().parse_pi(i), _PHP.match(self.rawdata, i)
        return php.end() if php else end

    def _note(self, piece: Piece) -> None:
        self.found.append((self._place(), piece))

    def _place(self) -> int:
        line, column = self.getpos()
        return self._lines[line - 1] + column


def pieces_of(text: str) -> Iterator[Piece]:
    for (start, piece), (end, _) in pairwise(_Tokens(text).found):
        if piece.role is Role.TEXT:
            yield from text_pieces(text[start:end])
        else:
            yield piece._replace(written=text[start:end])


def text_pieces(written: str) -> Iterator[Piece]:
    """An entity for what cannot be seen, such as &nbsp;, is a mark. Any other is its character."""
    for part in filter(None, _ENTITY_OR_SPACE.split(written)):
        text = html.unescape(part) if part.strip(_SPACE) else " "
        is_unseen = part[0] == "&" and not text.isprintable()
        yield Piece(Role.MARK if is_unseen else Role.TEXT, part, text)


class Elements:
    """The elements that are open. Markdown keeps them from one block of HTML to the next."""

    def __init__(self) -> None:
        self._open = [("", False)]  # each one's name, and whether its content is verbatim
        self._names = Counter[str]()

    @property
    def are_verbatim(self) -> bool:
        return self._open[-1][1]

    def parts(self, text: str) -> Iterator[Part]:
        run: list[Piece] = []
        for piece in list(pieces_of(text)):
            # What is inside an inline <svg> or <math> goes with it, whatever its tags.
            is_inline = _INLINE.fullmatch(piece.name) or self._names["svg"] or self._names["math"]
            self.follow(piece, bool(is_inline))
            if not is_inline:
                yield from [*_run_parts(run), piece.written]
                run = []
            elif run and run[-1].role is Role.BREAK and not piece.written.strip(_SPACE):
                run[-1] = run[-1]._replace(written=run[-1].written + piece.written)
            else:
                is_kept = self.are_verbatim and piece.role is Role.TEXT
                run.append(piece._replace(role=Role.MARK) if is_kept else piece)
        yield from _run_parts(run)

    def follow(self, tag: Piece, is_inline: bool = True) -> None:
        if tag.role is Role.OPEN:
            while re.fullmatch(_ENDED_BY.get(self._open[-1][0], ""), tag.name):
                self._close()
            # translate="yes" cannot free some words of a sentence that stays.
            inherits = tag.is_verbatim is None or (is_inline and self.are_verbatim)
            self._open.append((tag.name, self.are_verbatim if inherits else bool(tag.is_verbatim)))
            self._names[tag.name] += 1
        while tag.role is Role.CLOSE and self._names[tag.name] and self._close() != tag.name:
            pass

    def _close(self) -> str:
        name, _ = self._open.pop()
        self._names[name] -= 1
        return name


def _run_parts(run: Sequence[Piece]) -> Iterator[Part]:
    """A run of inline content is one segment. A menu, with no word outside its links, is many."""
    groups, is_in_link, is_a_menu = [list[Piece]()], False, True
    for piece in (pieces := segment.paired(run)):
        is_in_link |= piece.name in _LINKS and piece.role is Role.OPEN
        is_a_menu &= is_in_link or not segment.has_words(piece)
        groups[-1].append(piece)
        if piece.name in _LINKS and piece.role is Role.CLOSE:
            groups.append([])
            is_in_link = False
    for group in map(segment.paired, groups) if is_a_menu else [pieces]:
        # White space and marks at the ends are layout.
        places = [n for n, x in enumerate(group) if _is_content(x)] or [len(group)]
        start, end, written = places[0], places[-1] + 1, [piece.written for piece in group]
        yield "".join(written[:start])
        yield Segment(group[start:end], _write, "".join(written[start:end]))
        yield "".join(written[end:])


def _is_content(piece: Piece) -> bool:
    return piece.role not in (Role.MARK, Role.BREAK) and piece.text != " "


def read(text: str, target_lang: str = "") -> Document:
    return Document(list(Elements().parts(text)))
