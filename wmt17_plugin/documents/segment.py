"""A segment: text with inline codes, and how both get through the translator.

The translator is given a line in which each code is a numbered tag, such as `<x1>…</x1>`, and it
places those as it does any tags. They are then exchanged for the codes again. All else in its
answer is text, which the format's writer escapes. So the model cannot write markup.

A translation may be unfit: its codes are not all there and well nested, or the writer finds that
the format cannot hold it. The runs of text between the codes are then translated one by one, and
the codes stay in their order. If even that is unfit, the segment keeps its source text.
"""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import groupby, pairwise
from typing import NamedTuple

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import normalise

logger = logging.getLogger(__name__)

LINE_END = re.compile(r"\r\n?|\n")


class Role(Enum):
    TEXT = auto()
    OPEN = auto()  # the first code of a pair, which encloses words
    CLOSE = auto()
    MARK = auto()  # a code that is no part of the sentence, such as a comment
    WORD = auto()  # a code that stands for a word, such as a variable or `inline code`
    BREAK = auto()  # a forced line break
    CUE = auto()  # the space between two subtitles. A translation has none, unless it went by runs


class Piece(NamedTuple):
    """Some text, or an inline code."""

    role: Role
    written: str  # as in the file
    text: str = ""  # as a reader sees it
    name: str = ""  # which the two codes of a pair share
    is_verbatim: bool | None = None  # whether it is not to be translated, if it says so itself

    @property
    def is_prose(self) -> bool:
        return self.role is Role.TEXT and not self.is_verbatim


def text_piece(text: str) -> Piece:
    return Piece(Role.TEXT, text, text)


def plain_text(pieces: Iterable[Piece]) -> str:
    """The text without its codes, as a line of a corpus."""
    return normalise("".join(piece.text for piece in pieces))


def by_cue(pieces: Iterable[Piece]) -> list[list[Piece]]:
    cues: list[list[Piece]] = [[]]
    for piece in pieces:
        if piece.role is Role.CUE:
            cues.append([])
        else:
            cues[-1].append(piece)
    return cues


def rendered(pieces: Iterable[Piece], escape: Callable[[str], str] = str) -> str:
    return "".join(escape(x.text) if x.role is Role.TEXT else x.written for x in pieces)


def paired(pieces: Iterable[Piece]) -> list[Piece]:
    """Make a mark of each code that is in no well nested pair, and a word of each verbatim pair."""
    done, opened, names = list[Piece](), list[int](), Counter[str]()
    for piece in pieces:
        if piece.role is Role.OPEN:
            opened.append(len(done))
            names[piece.name] += 1
        if piece.role is not Role.CLOSE or not names[piece.name]:
            is_a_tag = piece.role in (Role.OPEN, Role.CLOSE)
            done.append(piece._replace(role=Role.MARK) if is_a_tag else piece)
            continue
        while done[start := opened.pop()].name != piece.name:
            names[done[start].name] -= 1
        names[piece.name] -= 1
        done[start] = done[start]._replace(role=Role.OPEN)
        done.append(piece)
        if done[start].is_verbatim:
            written = "".join(each.written for each in done[start:])
            done[start:] = [Piece(Role.WORD, written, plain_text(done[start:]))]
    return done


@dataclass
class Segment:
    pieces: Sequence[Piece]  # as `paired` gives them
    write: Callable[[Sequence[Piece]], str | None]  # None if the format cannot hold those pieces
    unchanged: str  # what the file gets if the translation changes nothing

    @cached_property
    def line(self) -> str:
        """What the translator is given."""
        return "".join(self._tags)

    @cached_property
    def _tags(self) -> list[str]:
        """What stands in the line for each piece."""
        text = "".join(piece.text for piece in self.pieces)
        # The tags must be unlike any that the text spells.
        stem = max(re.findall(r"(?<!x)x+(?=\d)", text), key=len, default="") + "x"
        tags, opened = [], []
        for n, piece in enumerate(self.pieces):
            opened += [n] * (piece.role is Role.OPEN)
            number = opened.pop() if piece.role is Role.CLOSE else n
            forms = {Role.CLOSE: "</{}>", Role.MARK: "<{}/>", Role.CUE: " ", Role.BREAK: "\n"}
            tag = forms.get(piece.role, "<{}>").format(f"{stem}{number}")
            tags.append(piece.text if piece.role is Role.TEXT else tag)
        return tags

    def written(self, translation: str) -> str | None:
        """What the file gets for that translation of `line`. None if it is unfit."""
        if normalise(translation) == normalise(self.line):
            return self.unchanged
        waiting = defaultdict[str, list[Piece]](list)
        for tag, piece in reversed(list(zip(self._tags, self.pieces, strict=True))):
            if piece.role not in (Role.TEXT, Role.CUE):
                waiting[tag].append(piece._replace(name=tag.replace("/", "")))
        pieces = []
        for part in filter(None, re.split(r"(</?x+\d+/?>|\n)", translation)):
            pieces.append(waiting[part].pop() if waiting.get(part) else text_piece(part))
        is_nested = [x.role for x in paired(pieces)] == [x.role for x in pieces]
        is_whole = not any(waiting.values()) and _empty_pairs(pieces) <= _empty_pairs(self.pieces)
        return self.write(pieces) if is_nested and is_whole else None

    def runs(self) -> Iterator[Piece]:
        """The pieces, with each run of prose joined into one."""
        for is_prose, group in groupby(self.pieces, lambda piece: piece.is_prose):
            run = list(group)
            yield from [text_piece(rendered(run))] if is_prose else run


def _empty_pairs(pieces: Sequence[Piece]) -> int:
    return sum((a.role, b.role) == (Role.OPEN, Role.CLOSE) for a, b in pairwise(pieces))


Part = str | Segment
Edit = tuple[int, int, Part]  # a range of the source, and what takes its place
Translate = Callable[[list[str]], Iterable[str]]


class Document(NamedTuple):
    parts: Sequence[Part]
    # Only a bilingual file has pairs and languages. A language that it does not name is "".
    pairs: Sequence[Sequence[str]] = ()  # with "" for a translation that is missing or a draft
    languages: Sequence[tuple[str, str]] = ()
    finish: Callable[[str], str] = str  # mends the whole text, once its parts are translated


def spliced(text: str, edits: Iterable[Edit]) -> list[Part]:
    parts, done = list[Part](), 0
    for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
        parts += [text[done:start], new]
        done = end
    return [*parts, text[done:]]


def translated(parts: Sequence[Part], translate: Translate) -> list[str]:
    """The text of each part. `translate` is called twice at most, and gets each line once."""

    def translations(lines: Iterable[str]) -> dict[str, str]:
        distinct = list(dict.fromkeys(lines))
        return dict(zip(distinct, translate(distinct), strict=True))

    segments = {n: part for n, part in enumerate(parts) if isinstance(part, Segment)}
    segments = {n: each for n, each in segments.items() if any(map(has_words, each.pieces))}
    found = translations(each.line for each in segments.values())
    texts = {n: each.written(found[each.line]) for n, each in segments.items()}
    unfit = {n: list(segments[n].runs()) for n, text in texts.items() if text is None}
    found = translations(run.text for runs in unfit.values() for run in filter(has_words, runs))
    for n, runs in unfit.items():
        pieces = [text_piece(found[run.text]) if has_words(run) else run for run in runs]
        texts[n] = segments[n].write(pieces)
    if count := sum(text is None for text in texts.values()):
        logger.warning(f"{count:,} segment(s) stay untranslated, or their markup would break.")
    return [x if isinstance(x, str) else texts.get(n) or x.unchanged for n, x in enumerate(parts)]


def has_words(piece: Piece) -> bool:
    return piece.is_prose and any(map(str.isalpha, piece.text))


def line_end_of(text: str) -> str:
    return found[0] if (found := LINE_END.search(text)) else "\n"


class Broken(UserError):
    """A parser's refusal of what stands at `place` in the text. `files` adds the file's name."""

    def __init__(self, text: str, place: int, problem: str) -> None:
        super().__init__(f"line {len(LINE_END.findall(text, 0, place)) + 1}: {problem}")
