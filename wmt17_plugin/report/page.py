"""A page as Markdown. Its pictures are files beside it."""

import re
from base64 import b64encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files

# A page's parts. All their text is plain: each format escapes it.


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Note:
    """Small print."""

    text: str


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[object]]
    folded_as: str = ""  # if given, the HTML shows only this title until it is clicked


@dataclass(frozen=True)
class Picture:
    name: str  # of its file
    description: str
    svg: bytes


@dataclass(frozen=True)
class Listing:
    title: str
    text: str


Block = str | Heading | Note | Table | Picture | Listing


def figure(value: float | None, style: str = ".2f") -> str:
    return "" if value is None else format(value, style)


# A page as one HTML file, which loads nothing and runs nothing.


_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_FIGURE = re.compile(r"[(<+−-]?[\d.,]+(e-\d+)?( (s|min|h|days|to [+−-][\d.]+))?[)†]?|")
_SEEN_REFERENCE = re.compile(r"\([\d.]+\)")


def as_html(blocks: Sequence[Block]) -> str:
    """The first block is the title."""
    title, *body = blocks
    assert isinstance(title, Heading)
    sections = [block for block in body if isinstance(block, Heading) and block.level == 2]
    links = (f'<a href="#{_anchor(each)}">{escape(each.text)}</a>' for each in sections)
    lines = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title.text)}</title>",
        f"<style>\n{files(__package__).joinpath('page.css').read_text('utf-8')}</style>",
        f"</head>\n<body>\n<h1>{escape(title.text)}</h1>\n<nav>{' '.join(links)}</nav>",
        *map(_block, body),
        "</body>\n</html>\n",
    ]
    return "\n".join(lines)


def _block(block: Block) -> str:
    match block:
        case Heading(text, level):
            anchor = f' id="{_anchor(block)}"' if level == 2 else ""
            return f"<h{level}{anchor}>{escape(text)}</h{level}>"
        case Table():
            return _folded(block.folded_as, _table(block)) if block.folded_as else _table(block)
        case Picture(_, description, svg):
            source = f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
            return f'<img alt="{escape(description)}" src="{source}">'
        case Listing(title, text):
            return _folded(title, f"<pre>{escape(text)}</pre>")
        case Note(text):
            return f'<p class="note">{escape(text)}</p>'
    return f"<p>{escape(block)}</p>"


def _table(table: Table) -> str:
    rows = [list(map(str, row)) for row in table.rows]
    columns = zip(*rows, strict=True)
    kinds = ["figure" if all(map(_FIGURE.fullmatch, column)) else "text" for column in columns]

    def line(tag: str, cells: Sequence[str]) -> str:
        parts = (_cell(tag, kind, text) for kind, text in zip(kinds, cells, strict=False))
        return f"<tr>{''.join(parts)}</tr>\n"

    body = "".join(line("td", row) for row in rows)
    return f'<div class="table"><table>\n{line("th", table.headers)}{body}</table></div>'


def _cell(tag: str, kind: str, text: str) -> str:
    content = escape(text)
    if tag == "td" and kind == "figure":  # a mark after the digits must not push them out of line
        content = re.sub(r"[)†]$", r'<span class="mark">\g<0></span>', content)
    classes = f"{kind} seen" if _SEEN_REFERENCE.fullmatch(text) else kind
    return f'<{tag} class="{classes}">{content}</{tag}>'


def _folded(title: str, content: str) -> str:
    return f"<details><summary>{escape(title)}</summary>{content}</details>"


def _anchor(heading: Heading) -> str:
    return re.sub(r"[^a-z0-9]+", "-", heading.text.lower()).strip("-")


PICTURES = "pictures"


def as_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_as_markdown_block, blocks)) + "\n"


def _as_markdown_block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {_escaped(text)}"
        case Table(headers, rows):
            lines = [headers, ["---"] * len(headers), *rows]
            return "\n".join(f"| {' | '.join(_escaped(str(c)) for c in line)} |" for line in lines)
        case Picture(name, description):
            return f"![{_escaped(description)}]({PICTURES}/{name}.svg)"
        case Listing(title, text):
            fence = "```" + max(re.findall("`+", text), default="")
            return f"{_escaped(title)}:\n\n{fence}\n{text.rstrip()}\n{fence}"
        case Note(text):
            return _escaped(text)
    return _escaped(block)


def _escaped(text: str) -> str:
    """Users' text must stay text. An underscore inside a word is no markup, and is left."""
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
