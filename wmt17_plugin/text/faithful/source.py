"""From a line to its sentences, and each sentence's readings."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from wmt17_plugin.text.encoder import LineEncoder
from wmt17_plugin.text.faithful.span import Kind, Span
from wmt17_plugin.text.faithful.stand_ins import StandIns, pattern_of
from wmt17_plugin.text.faithful.traced import Edit, Traced

LONGEST_SENTENCE = 80  # pieces: the most that the paper's models train on
_STAND_IN_PIECES = 3  # at most
_CLAUSE_ENDS = ",;:–—，、"


class Token(NamedTuple):
    start: int
    end: int
    pieces: Sequence[str]


@dataclass(frozen=True)
class Reading:
    pieces: list[str]
    origins: list[int]  # of each piece
    spans: list[Span]  # whose patterns find their stand-ins, if they have any


@dataclass(frozen=True)
class Sentence:
    start: int
    end: int
    text: str
    spans: list[Span]
    marks: list[Span]  # which are in `text`, but in no reading
    readings: list[Reading]  # to try in turn; none if it is just copied


class Reader:
    def __init__(
        self, encoder: LineEncoder, stand_ins: StandIns, longest: float, tries_plain: bool
    ) -> None:
        self._encoder, self._stand_ins = encoder, stand_ins
        self._longest, self._tries_plain = longest, tries_plain

    def sentences(self, line: str, start: int, end: int, spans: list[Span]) -> Iterator[Sentence]:
        """One for `line[start:end]`, unless that is longer than the model can read."""
        tokens = self._tokens(Traced(line[start:end], range(start, end)))
        unknown = [token for token in tokens if not self._can_read(token)]
        spans = _with_unknown(line, spans, unknown) if unknown else spans
        cuts = list(self._cuts(line, tokens, spans))
        starts = [span.start for span in spans]
        for first, last in pairwise([0, *cuts, len(tokens)]):
            own = tokens[first:last]
            begins = own[0].start if first else start
            ends = tokens[last].start if last < len(tokens) else end
            inside = spans[bisect_left(starts, begins) : bisect_left(starts, ends)]
            yield self._sentence(line[begins:ends].rstrip(), begins, own, inside)

    def _sentence(self, text: str, start: int, tokens: list[Token], found: list[Span]) -> Sentence:
        end = start + len(text)
        marks = [span for span in found if span.kind is Kind.MARK]
        spans = [span for span in found if span.kind is not Kind.MARK]
        whole, readings = Traced(text, range(start, end)), []
        replaced = [span for span in spans if span.kind is not Kind.SIGN]
        if has_words(text, ((span.start - start, span.end - start) for span in replaced)):
            plain = self._tokens(whole.edited(_edits(whole, marks, {}))) if marks else tokens
            fits = sum(len(token.pieces) for token in plain) <= self._longest
            if not replaced or (self._tries_plain and fits and all(map(self._can_read, plain))):
                readings.append(self._reading(plain, spans))
            if replaced:
                readings.append(self._with_stand_ins(whole, found))
        return Sentence(start, end, text, spans, marks, [r for r in readings if r.pieces])

    def _with_stand_ins(self, whole: Traced, found: list[Span]) -> Reading:
        stand_ins: dict[Span, str] = {}
        uses = {Kind.NUMBER: 0, Kind.NAME: 0}
        pools = {kind: self._stand_ins.for_kind(kind, whole.text) for kind in uses}
        for span in found:
            kind = Kind.NAME if span.kind is Kind.TERM else span.kind
            if pool := pools.get(kind):
                stand_ins[span] = pool[uses[kind] % len(pool)]
                uses[kind] += 1
        edited = [span for span in found if span.kind is not Kind.SIGN]
        tokens = self._tokens(whole.edited(_edits(whole, edited, stand_ins)))
        spans = [
            replace(
                s, accepted="", rewritten=pattern_of(stand_ins[s]), spelt="", stand_in=stand_ins[s]
            )
            if s in stand_ins
            else s
            for s in found
            if s.kind is not Kind.MARK
        ]
        return self._reading(filter(self._can_read, tokens), spans)

    def _reading(self, tokens: Iterable[Token], spans: list[Span]) -> Reading:
        pairs = [(piece, token.start) for token in tokens for piece in token.pieces]
        pairs = pairs[: int(min(self._longest, len(pairs)))]  # a stand-in can change its neighbours
        return Reading([piece for piece, _ in pairs], [origin for _, origin in pairs], spans)

    def _tokens(self, traced: Traced) -> list[Token]:
        """A segmenter may normalise a word, so each word's start is found again at its space."""
        text, origins = traced
        words = (word.span() for word in re.finditer(r"\S+", text))
        tokens, (place, end) = list[Token](), next(words, (0, 0))
        for own, pieces, follows_space in self._encoder.tokens(text.strip()):
            if follows_space and tokens:
                place, end = next(words, (place, end))
            start = min(place, end - 1)
            for _ in range(own.count(" ")):
                _, end = next(words, (place, end))
            place = min(place + len(own), end)
            tokens.append(Token(origins[start], origins[max(start, place - 1)] + 1, pieces))
        return tokens

    def _can_read(self, token: Token) -> bool:
        fits = len(token.pieces) <= min(self._longest, LONGEST_SENTENCE)
        return fits and self._encoder.known.issuperset(token.pieces)

    def _cuts(self, line: str, tokens: list[Token], spans: list[Span]) -> Iterator[int]:
        """Before which tokens to cut a long sentence: at a clause's end, or else at a space."""
        if (
            sum(len(token.pieces) for token in tokens) + _STAND_IN_PIECES * len(spans)
            <= self._longest
        ):
            return
        starts = [span.start for span in spans]
        sizes, can_cut = [], []
        for token in tokens:
            span = spans[place - 1] if (place := bisect_left(starts, token.start + 1)) else None
            if span and token.start < span.end and span.kind is not Kind.SIGN:
                can_cut.append(token.start == span.start)
                sizes.append(_STAND_IN_PIECES * can_cut[-1])
            else:
                can_cut.append(True)
                sizes.append(len(token.pieces))
        start = size = end = 0
        while end < len(tokens):
            size += sizes[end]
            places = range(start + 1, end + 1) if size > self._longest else ()
            cuts = [
                cut for cut in places if can_cut[cut] and tokens[cut].start > tokens[cut - 1].start
            ]
            if not cuts:
                end += 1
                continue
            spaces = [cut for cut in cuts if line[tokens[cut].start - 1] == " "]
            clauses = [
                cut for cut in spaces or cuts if line[tokens[cut - 1].end - 1] in _CLAUSE_ENDS
            ]
            end = (clauses or spaces or cuts)[-1]
            yield end
            start, size = end, 0


def has_words(text: str, spans: Iterable[tuple[int, int]]) -> bool:
    """Whether there is a letter outside the spans, which are in order."""
    done = 0
    for start, end in (*spans, (len(text), len(text))):
        if any(map(str.isalpha, text[done:start])):
            return True
        done = end
    return False


def _edits(whole: Traced, spans: Sequence[Span], stand_ins: dict[Span, str]) -> Iterator[Edit]:
    """A stand-in never touches a word. Only an ending may follow a number, as in 1990s."""
    text, offset = whole.text, whole.origins[0]
    for span in spans:
        start, end, new = span.start - offset, span.end - offset, stand_ins.get(span, "")
        before, after = text[start - 1 : start].isalnum(), text[end : end + 1].isalnum()
        if new:
            has_ending = new.isdigit() and text[end : end + 1].isalpha()
            new = " " * before + new + " " * (after and not has_ending)
        yield Edit(start, end, new or " " * (before and after), span.start)


def _with_unknown(line: str, spans: list[Span], unknown: list[Token]) -> list[Span]:
    """Add a span for each run of tokens that the model cannot read. It takes in any it overlaps."""
    ranges = [*((span.start, span.end, [span]) for span in spans), *_runs(line, spans, unknown)]
    groups: list[tuple[int, int, list[Span]]] = []
    for start, end, inside in sorted(ranges, key=lambda each: each[:2]):
        if groups and start < groups[-1][1]:
            start, last, earlier = groups.pop()
            end, inside = max(last, end), earlier + inside
        groups.append((start, end, inside))
    starts = {token.start for token in unknown}
    return [_copied(line, *group, starts) for group in groups]


def _runs(line: str, spans: list[Span], unknown: list[Token]) -> list[tuple[int, int, list[Span]]]:
    """Words join across a space, as in a foreign name. Punctuation joins only what it touches."""
    runs: list[tuple[int, int, list[Span]]] = []
    covered = {n for s in spans if s.kind is not Kind.SIGN for n in range(s.start, s.end)}
    was_word = False
    for start, end, _ in (t for t in unknown if not covered.issuperset(range(t.start, t.end))):
        is_word = _is_word(line[start:end])
        if runs and is_word == was_word and line[runs[-1][1] : start] in ("", " " * is_word):
            start = runs.pop()[0]
        runs.append((start, end, []))
        was_word = is_word
    return runs


def _copied(line: str, start: int, end: int, inside: list[Span], unknown: set[int]) -> Span:
    is_one_span = [(span.start, span.end) for span in inside] == [(start, end)]
    if is_one_span and (inside[0].kind is not Kind.SIGN or start not in unknown):
        return inside[0]
    text = Traced(line[start:end], range(start, end))
    entities = (s for s in inside if s.kind is Kind.SIGN)
    written = text.edited(Edit(s.start - start, s.end - start, s.written, 0) for s in entities).text
    return Span(start, end, Kind.NAME if _is_word(text.text) else Kind.MARK, written)


def _is_word(text: str) -> bool:
    return any(unicodedata.category(character)[0] in "LN" for character in text)
