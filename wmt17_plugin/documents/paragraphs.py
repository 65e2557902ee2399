"""Plain text that is wrapped. A segment is a paragraph or a list's item, and is wrapped again."""

import re
import textwrap
from collections.abc import Sequence
from functools import partial

from wmt17_plugin.documents import segment
from wmt17_plugin.documents.segment import Document, Edit, Piece, Segment
from wmt17_plugin.protect.markup import BULLETS

_LINE = re.compile(r"\S(?:[^\r\n]*\S)?")
_RULE = re.compile(r"(\W)\1{2,}")  # as under a heading


def read(text: str, target_lang: str = "") -> Document:
    paragraphs: list[list[re.Match[str]]] = []
    for line in _LINE.finditer(text):
        if not paragraphs or _begins_paragraph(line, paragraphs[-1]):
            paragraphs.append([])
        paragraphs[-1].append(line)
    width = max((len(line[0]) for each in paragraphs if each[1:] for line in each), default=0)
    edits = list[Edit]()
    for lines in paragraphs:
        start, end = lines[0].start(), lines[-1].end()
        between = text[lines[0].end() : lines[1].start()].lstrip(" \t") if lines[1:] else ""
        write = partial(_wrapped, width, between) if between else segment.rendered
        pieces = [segment.text_piece(" ".join(line[0] for line in lines))]
        edits.append((start, end, Segment(pieces, write, text[start:end])))
    return Document(segment.spliced(text, edits))


def _begins_paragraph(line: re.Match[str], before: Sequence[re.Match[str]]) -> bool:
    """A dash or a number may begin a line by chance. It is a bullet only in a list."""
    follows_a_blank = len(segment.LINE_END.findall(line.string, before[-1].end(), line.start())) > 1
    after = _LINE.search(line.string, line.end())
    is_repeated = after and after[0][:2] == line[0][:2]
    is_in_a_list = BULLETS.match(before[0][0]) or before[-1][0].endswith(":") or is_repeated
    is_ruled = _RULE.fullmatch(line[0]) or _RULE.fullmatch(before[-1][0])
    return bool(follows_a_blank or is_ruled or (is_in_a_list and BULLETS.match(line[0])))


def _wrapped(width: int, between: str, pieces: Sequence[Piece]) -> str:
    text = segment.rendered(pieces)
    return between.join(textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False))
