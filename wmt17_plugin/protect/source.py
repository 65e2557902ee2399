"""From a sentence to its readings: the subwords that the model gets for it."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from wmt17_plugin.protect.placeholders import StandIns
from wmt17_plugin.protect.span import Kind, Passage, Span, merged
from wmt17_plugin.text.encoder import LineEncoder
from wmt17_plugin.text.words import cut_into_words

LONGEST_SENTENCE = 80  # pieces: the most that the paper's models train on
_STAND_IN_PIECES = 3  # at most
_CLAUSE_ENDS = tuple(",;:–—，、")


class Token(NamedTuple):
    start: int
    end: int
    pieces: Sequence[str]


class Reading(NamedTuple):
    pieces: list[str]
    origins: list[int]  # of each piece, in the sentence
    spans: list[Span]  # the sentence's, with their stand-ins if they have any


class Sentence(NamedTuple):
    start: int  # in the line without its tags
    text: str  # with each word's usual case
    spans: Sequence[Span]
    readings: list[Reading]  # to try in turn; none if it is just copied
    is_cut: bool  # it is a part of one that was too long
    case: Callable[[str], str] = str  # for its translation: capitals, if the line has it so


class Reader(NamedTuple):
    encoder: LineEncoder
    stand_ins: StandIns
    longest: float  # pieces
    reads_once: bool

    def sentences(self, whole: Passage) -> Iterator[Sentence]:
        """One, unless the passage is longer than the model can read."""
        tokens = self._tokens(Passage.of(whole.text))
        if unknown := [token for token in tokens if not self._can_read(token)]:
            whole = _with_unknown(whole, unknown)
        cuts = list(self._cuts(whole, tokens))
        for text, origins, spans in whole.parts(cuts):
            own = self._tokens(Passage.of(text)) if cuts else tokens
            readings = self._readings(Passage.of(text, spans), own)
            yield Sentence(origins[0], text, spans, [r for r in readings if r.pieces], bool(cuts))

    def _readings(self, sentence: Passage, tokens: list[Token]) -> list[Reading]:
        """The first hides only what the model cannot read, and the second every span.

        If there is only one search, it hides the syntax, which must come through, but no number.
        """
        if not any(map(str.isalpha, sentence.masked(but=Kind.SIGN))):
            return []
        spans = [span for span in sentence.spans if span.kind is not Kind.SIGN]
        unknown = {n for t in tokens if not self._can_read(t) for n in range(t.start, t.end)}

        def is_hidden(span: Span) -> bool:
            can_read = "<" not in span.written and unknown.isdisjoint(range(span.start, span.end))
            return not can_read or (self.reads_once and not span.number)

        hidden = list(filter(is_hidden, spans))
        first = self._reading(sentence, hidden, tokens)
        is_whole = len(first.pieces) < self.longest
        if hidden == spans or (self.reads_once and is_whole):
            return [first]
        return [first] * is_whole + [self._reading(sentence, spans, tokens)]

    def _reading(self, sentence: Passage, hidden: list[Span], tokens: list[Token]) -> Reading:
        stand_ins = self.stand_ins.for_spans(hidden, sentence.text)
        tokens = self._tokens(with_stand_ins(sentence, stand_ins)) if hidden else tokens
        pairs = [(piece, t.start) for t in filter(self._can_read, tokens) for piece in t.pieces]
        pairs = pairs[: int(min(self.longest, len(pairs)))]  # a stand-in can change its neighbours
        # A hidden number is no longer the model's to judge: it must be put back, as syntax is.
        own = {span: replace(span, stand_in=new, number=None) for span, new in stand_ins.items()}
        spans = [own.get(span, span) for span in sentence.spans if span.kind is not Kind.MARK]
        return Reading([piece for piece, _ in pairs], [origin for _, origin in pairs], spans)

    def _tokens(self, passage: Passage) -> list[Token]:
        """A segmenter may normalise a word, so each word's start is found again at its space."""
        (text, origins, _), spaced = passage, " ".join(passage.text.split())
        words = (word.span() for word in re.finditer(r"\S+", text))
        tokens, (place, end) = list[Token](), next(words, (0, 0))
        for own, pieces, follows_space in cut_into_words(self.encoder.tokens(spaced)):
            if follows_space and tokens:
                place, end = next(words, (place, end))
            start = min(place, end - 1)
            for _ in range(own.count(" ")):
                _, end = next(words, (place, end))
            place = min(place + len(own), end)
            tokens.append(Token(origins[start], origins[max(start, place - 1)] + 1, pieces))
        return tokens

    def _can_read(self, token: Token) -> bool:
        fits = len(token.pieces) <= min(self.longest, LONGEST_SENTENCE)
        return fits and self.encoder.known.issuperset(token.pieces)

    def _cuts(self, whole: Passage, tokens: list[Token]) -> Iterator[int]:
        """Where to cut a long sentence: at a clause's end, or else at a space.

        A span counts as its stand-in, so that at least the last reading fits.
        """
        text, starts = whole.masked(but=Kind.SIGN), {span.start for span in whole.spans}
        free = [token for token in tokens if text[token.start] != "\0" or token.start in starts]
        sizes = (_STAND_IN_PIECES if text[t.start] == "\0" else len(t.pieces) for t in free)
        before, first = list(accumulate(sizes, initial=0)), 0

        def merit(place: int) -> tuple[bool, bool, int]:
            last = text[max(0, free[place].start - 2) : free[place].start]
            return last.endswith(" "), last.rstrip().endswith(_CLAUSE_ENDS), place

        while (fitting := bisect_right(before, before[first] + self.longest)) <= len(free):
            first = max(range(first + 1, fitting), key=merit, default=first + 1)
            yield free[first].start if first < len(free) else len(text)


def with_stand_ins(sentence: Passage, stand_ins: Mapping[Span, str]) -> Passage:
    """A stand-in touches no word, but an ending may follow a number. A mark's is empty."""
    text, edits = sentence.text, []
    for span, new in stand_ins.items():
        before, after = text[: span.start][-1:].isalnum(), text[span.end : span.end + 1].isalnum()
        if new:
            has_ending = new.isdigit() and text[span.end : span.end + 1].isalpha()
            new = " " * before + new + " " * (after and not has_ending)
        edits.append((span.start, span.end, new or " " * (before and after)))
    return sentence.edited(edits)


def _with_unknown(whole: Passage, unknown: list[Token]) -> Passage:
    """Add a span for each run of tokens that the model cannot read. It takes in any it overlaps.

    Words join across a space, as in a foreign name. Punctuation joins only what it touches.
    """
    text, free = whole.text, whole.masked(but=Kind.SIGN)
    kinds = [" " if character == " " else "-" for character in text]
    for start, end, _ in (token for token in unknown if free[token.start : token.end].strip("\0")):
        kinds[start:end] = ("w" if _is_word(text[start:end]) else "p") * (end - start)
    runs = {run.span() for run in re.finditer("w+(?: w+)*|p+", "".join(kinds))}
    own = {(span.start, span.end): span for span in whole.spans}
    entities = {s.start: s.written for s in whole.spans if s.kind is Kind.SIGN and not s.number}
    spans = []
    for start, end in merged([*own, *runs]):
        if (start, end) in own and (start, end) not in runs:
            spans.append(own[start, end])
        else:
            written = "".join(entities.get(place, text[place]) for place in range(start, end))
            kind = Kind.NAME if _is_word(text[start:end]) else Kind.MARK
            spaces = text[start - 1 : start] == " ", text[end : end + 1] == " "
            spans.append(Span(start, end, kind, written, has_spaces=spaces))
    return whole._replace(spans=spans)


def _is_word(text: str) -> bool:
    return any(unicodedata.category(character)[0] in "LN" for character in text)
