"""Text that must come through a translation, and the passage that it stands in."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

from wmt17_plugin.protect.numbers import Number, Numbers

Range = tuple[int, int]
Edit = tuple[int, int, str]  # a range, and its new text


class Kind(Enum):
    NUMBER = auto()  # or a placeholder for one
    NAME = auto()  # whatever else is copied: an address, a word with an unknown character
    TERM = auto()  # of a glossary
    SIGN = auto()  # which never has a stand-in: a lone digit, or an entity, read as its character
    MARK = auto()  # which the model never reads: a tag, or punctuation that it does not know


@dataclass(frozen=True)
class Span:
    start: int  # in its passage, where a tag has no width
    end: int
    kind: Kind
    written: str  # what the translation gets
    # What else the model may write for it: a term's translations, an entity's characters, or ""
    # if it may be left out.
    forms: tuple[str, ...] = ()
    number: Number | None = None  # a number is meaning, so a right translation may change it
    stand_in: str = ""  # what the model read in its place
    # These are for a mark, which is put into the whole line's translation by the alignment.
    has_spaces: tuple[bool, bool] = (False, False)  # before it and after it
    nesting: int = 0  # 1 for a tag that opens a pair, and -1 for the one that closes it
    ends_sentence: bool = False

    def moved(self, start: int) -> "Span":
        return replace(self, start=start, end=start + self.end - self.start)


class Passage(NamedTuple):
    """Text that keeps track of its spans, and of where each of its characters comes from."""

    text: str
    origins: Sequence[int]
    spans: Sequence[Span]  # in order

    @classmethod
    def of(cls, text: str, spans: Iterable[Span] = ()) -> "Passage":
        return cls(text, range(len(text)), sorted(spans, key=lambda span: span.start))

    def masked(self, but: Kind | None = None) -> str:
        return masked(self.text, ((s.start, s.end) for s in self.spans if s.kind is not but))

    def adding(self, spans: Iterable[Span]) -> "Passage":
        return self._replace(spans=sorted([*self.spans, *spans], key=lambda span: span.start))

    def with_numbers(self, numbers: Numbers) -> "Passage":
        spans, text = [], self.masked()
        for each in numbers.find(text, numbers.source_lang):
            kind = Kind.SIGN if each.is_like_a_word or not numbers.are_known else Kind.NUMBER
            spans.append(Span(each.start, each.end, kind, numbers.written(each, text), (), each))
        return self.adding(spans)

    def edited(self, edits: Iterable[Edit]) -> "Passage":
        """The edits do not overlap."""
        text, old, done = "", list[int](), 0
        for start, end, new in sorted(edits):
            text += self.text[done:start] + new
            old += [*range(done, start), *[start] * len(new)]
            done = end
        if not done:
            return self
        old += range(done, len(self.text))
        ranges = ((s, bisect_left(old, s.start), bisect_left(old, s.end)) for s in self.spans)
        spans = [replace(span, start=start, end=end) for span, start, end in ranges]
        return Passage(text + self.text[done:], [self.origins[n] for n in old], spans)

    def parts(self, cuts: Iterable[int]) -> Iterable["Passage"]:
        """Cut at those places, but never inside a span. A part has no spaces at its ends."""
        starts, done = [span.start for span in self.spans], 0
        for cut in sorted({*cuts, len(self.text)}):
            first, last = bisect_left(starts, done), bisect_left(starts, cut)
            if first == last or self.spans[last - 1].end <= cut:
                if text := self.text[done:cut].strip():
                    start = self.text.index(text, done)
                    spans = [span.moved(span.start - start) for span in self.spans[first:last]]
                    yield Passage(text, self.origins[start : start + len(text)], spans)
                done = cut


def masked(text: str, ranges: Iterable[Range]) -> str:
    """With NUL, which no normalised line has, in place of each character in the ranges."""
    parts, done = [], 0
    for start, end in sorted(ranges):
        parts += [text[done:start], "\0" * (end - start)]
        done = end
    return "".join(parts) + text[done:]


def merged(ranges: Iterable[Range]) -> list[Range]:
    """In order, with those that overlap made one."""
    found: list[Range] = []
    for start, end in sorted(ranges):
        if found and start < found[-1][1]:
            start, end = found[-1][0], max(end, found.pop()[1])
        found.append((start, end))
    return found
