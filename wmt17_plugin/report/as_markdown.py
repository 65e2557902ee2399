"""A page as Markdown. Its pictures are files beside it."""

import re
from collections.abc import Iterable

from wmt17_plugin.report.blocks import Block, Heading, Listing, Note, Picture, Table

PICTURES = "pictures"


def as_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_block, blocks)) + "\n"


def _block(block: Block) -> str:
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
