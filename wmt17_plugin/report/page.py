"""A page as a list of blocks, rendered as one HTML file and as Markdown.

The blocks hold plain text, which each format escapes, so a user's text can never become markup. The
HTML loads nothing and runs nothing: its pictures are inside it. The Markdown's are files beside it.
"""

import re
from base64 import b64encode
from collections.abc import Iterable, Sequence
from functools import partial
from html import escape
from pathlib import Path
from typing import NamedTuple

from tabulate import tabulate

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_FIGURE = re.compile(r"[(<+−-]?[\d.,]+(e-\d+)?( (s|min|h|days|to [+−-][\d.]+))?[)†]?|")
_SEEN_REFERENCE = re.compile(r"\([\d.]+\)")


class Heading(NamedTuple):
    text: str
    level: int = 2


class Note(NamedTuple):
    """Small print."""

    text: str


class Table(NamedTuple):
    headers: Sequence[str]
    rows: Sequence[Sequence[object]]
    folded_as: str = ""  # if given, the HTML shows only this title until it is clicked

    def __str__(self) -> str:
        """For the terminal."""
        return str(tabulate(self.rows, self.headers, disable_numparse=True))


class Picture(NamedTuple):
    name: str  # of its file
    description: str
    svg: bytes


class Listing(NamedTuple):
    title: str
    text: str


Block = str | Heading | Note | Table | Picture | Listing


def figure(value: float | None, style: str = ".2f") -> str:
    return "" if value is None else format(value, style)


def section(title: str, blocks: Iterable[Block]) -> list[Block]:
    """The blocks under a heading. Empty tables are left out, and so is a section of only notes."""
    shown = [block for block in blocks if not isinstance(block, Table) or block.rows]
    return [] if all(isinstance(block, Note) for block in shown) else [Heading(title), *shown]


def write_page(title: str, content: Iterable[Block], folder: Path, name: str) -> None:
    """Write NAME.html, NAME.md and the pictures."""
    heading, body = Heading(title, 1), list(content)
    sections = [block.text for block in body if isinstance(block, Heading) and block.level == 2]
    links = (f'<a href="#{_anchor(text)}">{escape(text)}</a>' for text in sections)
    html = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title>",
        f"<style>\n{Path(__file__).with_suffix('.css').read_text('utf-8')}</style>",
        f"</head>\n<body>\n{_as_html(heading)}\n<nav>{' '.join(links)}</nav>",
        *map(_as_html, body),
        "</body>\n</html>\n",
    ]
    (folder / f"{name}.html").write_bytes("\n".join(html).encode())
    markdown = "\n\n".join(map(_as_markdown, [heading, *body]))
    (folder / f"{name}.md").write_bytes(f"{markdown}\n".encode())
    for picture in (block for block in body if isinstance(block, Picture)):
        (folder / "pictures").mkdir(exist_ok=True)
        (folder / "pictures" / f"{picture.name}.svg").write_bytes(picture.svg)


def _as_html(block: Block) -> str:
    match block:
        case Heading(text, level):
            anchor = f' id="{_anchor(text)}"' if level == 2 else ""
            return f"<h{level}{anchor}>{escape(text)}</h{level}>"
        case Table(headers, rows, title):
            return _folded(title, _html_table(headers, [list(map(str, row)) for row in rows]))
        case Picture(_, description, svg):
            source = f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
            return f'<img alt="{escape(description)}" src="{source}">'
        case Listing(title, text):
            return _folded(title, f"<pre>{escape(text)}</pre>")
        case Note(text):
            return f'<p class="note">{escape(text)}</p>'
    return f"<p>{escape(block)}</p>"


def _html_table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A column of figures is aligned to the right."""
    columns = zip(*rows, strict=True)
    kinds = ["figure" if all(map(_FIGURE.fullmatch, column)) else "text" for column in columns]
    html = ""
    for tag, cells in [("th", headers), *(("td", row) for row in rows)]:
        html += f"<tr>{''.join(map(partial(_html_cell, tag), kinds, cells))}</tr>\n"
    return f'<div class="table"><table>\n{html}</table></div>'


def _html_cell(tag: str, kind: str, text: str) -> str:
    content = escape(text)
    if tag == "td" and kind == "figure":  # a mark after the digits must not push them out of line
        content = re.sub(r"[)†]$", r'<span class="mark">\g<0></span>', content)
    classes = f"{kind} seen" if _SEEN_REFERENCE.fullmatch(text) else kind
    return f'<{tag} class="{classes}">{content}</{tag}>'


def _folded(title: str, html: str) -> str:
    return f"<details><summary>{escape(title)}</summary>{html}</details>" if title else html


def _anchor(heading: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", heading.lower()).strip("-")


def _as_markdown(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {_escaped(text)}"
        case Table(headers, rows):
            lines = [headers, ["---"] * len(headers), *rows]
            return "\n".join(f"| {' | '.join(_escaped(str(c)) for c in line)} |" for line in lines)
        case Picture(name, description):
            return f"![{_escaped(description)}](pictures/{name}.svg)"
        case Listing(title, text):
            fence = "```" + max(re.findall("`+", text), default="")
            return f"{_escaped(title)}:\n\n{fence}\n{text.rstrip()}\n{fence}"
        case Note(text):
            return _escaped(text)
    return _escaped(block)


def _escaped(text: str) -> str:
    """Users' text must stay text. An underscore inside a word is no markup, and is left."""
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
