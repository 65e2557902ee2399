"""Protected spans, and text that keeps track of them while it is edited and cut."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from wmt17_plugin.protect.numbers import Number, Numbers

Range = tuple[int, int]
Edit = tuple[int, int, str]  # a range, and its new text


class Kind(Enum):
    NUMBER = auto()  # a number, or a variable such as %d. Its placeholder is a number
    NAME = auto()  # anything else that is copied, such as an address. Its placeholder is a name
    TERM = auto()  # a glossary's term. Its placeholder is a name too
    SIGN = auto()  # a lone digit, or an entity's character. The model always reads it
    MARK = auto()  # see `Mark`


@dataclass(frozen=True)
class Span:
    """Text that must come through a translation."""

    start: int  # in its passage
    end: int
    kind: Kind
    written: str  # what the translation gets
    # What else the model may write for it: a term's translations, an entity's characters, or ""
    # if it may be left out.
    forms: tuple[str, ...] = ()
    number: Number | None = None  # its value, which a right translation may spell in another way
    placeholder: str = ""  # what the model read in its place
    is_common: bool = False  # a term that is no name: the glossary has one side in lowercase


@dataclass(frozen=True)
class Mark(Span):
    """A span that the model never reads: a tag, which has no width, or unknown punctuation."""

    kind: Kind = field(default=Kind.MARK, init=False)
    has_spaces: tuple[bool, bool] = (False, False)  # before it and after it
    nesting: int = 0  # 1 for a tag that opens a pair, and -1 for the one that closes it
    ends_sentence: bool = False


class Passage(NamedTuple):
    """Text with its spans, and the place in the original text of each of its characters."""

    text: str
    origins: Sequence[int]
    spans: Sequence[Span]  # in order

    @classmethod
    def of(cls, text: str, spans: Iterable[Span] = ()) -> "Passage":
        return cls(text, range(len(text)), sorted(spans, key=lambda span: span.start))

    def masked(self, but: Kind | None = None) -> str:
        """The text with NUL in place of its spans, except for those of the kind `but`."""
        return masked(self.text, ((s.start, s.end) for s in self.spans if s.kind is not but))

    def adding(self, spans: Iterable[Span]) -> "Passage":
        return self._replace(spans=sorted([*self.spans, *spans], key=lambda span: span.start))

    def with_numbers(self, numbers: Numbers) -> "Passage":
        """Add a span for each number outside the other spans."""
        spans, text = [], self.masked()
        for each in numbers.find(text, numbers.source_lang):
            kind = Kind.SIGN if each.is_like_a_word or not numbers.are_known else Kind.NUMBER
            spans.append(Span(each.start, each.end, kind, numbers.written(each, text), (), each))
        return self.adding(spans)

    def edited(self, edits: Iterable[Edit]) -> "Passage":
        """Apply edits that do not overlap. The spans move with their text."""
        text, old, done = "", list[int](), 0  # `old` has each new character's place in `self`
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

    def parts(self, cuts: Iterable[int]) -> Iterator["Passage"]:
        """Cut at those places, but never inside a span. A part has no spaces at its ends."""
        starts, done = [span.start for span in self.spans], 0
        for cut in sorted({*cuts, len(self.text)}):
            first, last = bisect_left(starts, done), bisect_left(starts, cut)
            if first == last or self.spans[last - 1].end <= cut:
                if text := self.text[done:cut].strip():
                    start = self.text.index(text, done)
                    spans = shifted(self.spans[first:last], -start)
                    yield Passage(text, self.origins[start : start + len(text)], spans)
                done = cut


def shifted(spans: Iterable[Span], by: int) -> list[Span]:
    return [replace(span, start=span.start + by, end=span.end + by) for span in spans]


def masked(text: str, ranges: Iterable[Range]) -> str:
    """Put NUL, which no normalised line has, in place of each character in the ranges."""
    parts, done = [], 0
    for start, end in sorted(ranges):
        parts += [text[done:start], "\0" * (end - start)]
        done = end
    return "".join(parts) + text[done:]


def merged(ranges: Iterable[Range]) -> list[Range]:
    """Sort the ranges, and join those that overlap."""
    found: list[Range] = []
    for start, end in sorted(ranges):
        if found and start < found[-1][1]:
            start, end = found[-1][0], max(end, found.pop()[1])
        found.append((start, end))
    return found
