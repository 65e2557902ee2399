"""What the model reads for a sentence: its source variants.

Text that the model cannot read becomes a protected span here, and a sentence that is too long for
it is cut. Each subword keeps its place in the sentence, so that attention can be traced back.
"""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

from wmt17_plugin.protect.placeholders import Placeholders, with_placeholders
from wmt17_plugin.protect.span import Kind, Mark, Passage, Span, merged
from wmt17_plugin.text.encoder import LineEncoder
from wmt17_plugin.text.tokeniser import cut_into_words

LONGEST_SENTENCE = 80  # subwords: the most that the paper's models train on
_LONGEST_PLACEHOLDER = 3  # subwords
_CLAUSE_ENDS = tuple(",;:–—，、")


class _Token(NamedTuple):
    start: int
    end: int
    subwords: Sequence[str]


class Variant(NamedTuple):
    """A sentence as the model reads it, with some or all of its spans behind placeholders."""

    subwords: list[str]
    origins: list[int]  # each subword's place in the sentence
    spans: list[Span]  # the sentence's, with their placeholders if they have any


@dataclass(eq=False)
class Sentence:
    start: int  # in the line without its tags
    text: str  # with each word's usual case
    spans: Sequence[Span]
    variants: list[Variant]  # to try in turn. A sentence without words has none, and is copied
    is_cut: bool  # whether it is a part of a sentence that was too long
    recase: Callable[[str], str]  # puts its translation into capitals, if the line has it so


class Query(NamedTuple):
    """One search that a sentence needs."""

    sentence: Sentence
    attempt: int = 0  # the place of its source variant among the sentence's
    stops_loops: bool = False  # set if a search of this variant has ended in a loop

    @property
    def variant(self) -> Variant:
        return self.sentence.variants[self.attempt]


class Line(NamedTuple):
    before: str  # its indent and bullets
    text: str  # normalised, but for its tabs and line breaks
    after: str  # white space
    bare: Passage  # without its tags, and in the model's typography
    sentences: list[Sentence]

    @property
    def queries(self) -> list[Query]:
        """Every search that it may need, for a caller that must make them all beforehand."""
        return [Query(each, n) for each in self.sentences for n in range(len(each.variants))]


class SourceEncoder(NamedTuple):
    """Makes the source variants of a sentence."""

    encoder: LineEncoder
    placeholders: Placeholders
    longest: float  # subwords
    searches_once: bool

    def sentences(self, whole: Passage, recase: Callable[[str], str]) -> Iterator[Sentence]:
        """The passage as one sentence, or in parts if it is longer than the model can read."""
        tokens = self._tokens(Passage.of(whole.text))
        if unknown := [token for token in tokens if not self._can_read(token)]:
            whole = _protect_unknown(whole, unknown)
        cuts = list(self._cuts(whole, tokens))
        for text, origins, spans in whole.parts(cuts):
            own = self._tokens(Passage.of(text)) if cuts else tokens
            variants = [v for v in self._variants(Passage.of(text, spans), own) if v.subwords]
            yield Sentence(origins[0], text, spans, variants, bool(cuts), recase)

    def _variants(self, sentence: Passage, tokens: list[_Token]) -> list[Variant]:
        """The first hides only the spans that the model cannot read, and the second hides all.

        A glossary's common word stays readable in both. A model drops the article or pronoun before
        a placeholder, so it is better to put the term in place of the model's own word for it.

        If there is only one search, the first also hides all other spans but the numbers.
        """
        if not any(map(str.isalpha, sentence.masked(but=Kind.SIGN))):
            return []
        spans = [span for span in sentence.spans if span.kind is not Kind.SIGN]
        unknown = {n for t in tokens if not self._can_read(t) for n in range(t.start, t.end)}

        def is_hidden(span: Span) -> bool:
            can_read = "<" not in span.written and unknown.isdisjoint(range(span.start, span.end))
            return not can_read or (self.searches_once and not span.number)

        hidden = list(filter(is_hidden, spans))
        first = self._variant(sentence, hidden, tokens)
        fits = len(first.subwords) < self.longest
        spans = [span for span in spans if span in hidden or not (span.is_common and fits)]
        if hidden == spans or (self.searches_once and fits):
            return [first]
        return [first] * fits + [self._variant(sentence, spans, tokens)]

    def _variant(self, sentence: Passage, hidden: list[Span], tokens: list[_Token]) -> Variant:
        chosen = self.placeholders.for_spans(hidden, sentence.text)
        tokens = self._tokens(with_placeholders(sentence, chosen)) if hidden else tokens
        pairs = [(each, t.start) for t in filter(self._can_read, tokens) for each in t.subwords]
        # A placeholder can change how its neighbours are split, and so make a sentence too long.
        pairs = pairs[: int(min(self.longest, len(pairs)))]
        # The model cannot convert a number that it does not see, so that is put back as it is.
        own = {span: replace(span, placeholder=new, number=None) for span, new in chosen.items()}
        spans = [own.get(span, span) for span in sentence.spans if span.kind is not Kind.MARK]
        return Variant([subword for subword, _ in pairs], [origin for _, origin in pairs], spans)

    def _tokens(self, passage: Passage) -> list[_Token]:
        """Segment the passage, and find where each token is in the original text.

        A segmenter may normalise a word and so change its length. We therefore count characters
        only within a word, and begin again after each space.
        """
        (text, origins, _), spaced = passage, " ".join(passage.text.split())
        words = (word.span() for word in re.finditer(r"\S+", text))
        tokens, (place, end) = list[_Token](), next(words, (0, 0))
        for own, subwords, follows_space in cut_into_words(self.encoder.tokens(spaced)):
            if follows_space and tokens:
                place, end = next(words, (place, end))
            start = min(place, end - 1)
            for _ in range(own.count(" ")):
                _, end = next(words, (place, end))
            place = min(place + len(own), end)
            tokens.append(_Token(origins[start], origins[max(start, place - 1)] + 1, subwords))
        return tokens

    def _can_read(self, token: _Token) -> bool:
        fits = len(token.subwords) <= min(self.longest, LONGEST_SENTENCE)
        return fits and self.encoder.known.issuperset(token.subwords)

    def _cuts(self, whole: Passage, tokens: list[_Token]) -> Iterator[int]:
        """Where to cut a long sentence: at the last clause's end that fits, or else at a space.

        A span counts as its placeholder, so that at least the last variant fits.
        """
        text, starts = whole.masked(but=Kind.SIGN), {span.start for span in whole.spans}
        free = [token for token in tokens if text[token.start] != "\0" or token.start in starts]
        sizes = (_LONGEST_PLACEHOLDER if text[t.start] == "\0" else len(t.subwords) for t in free)
        before, first = list(accumulate(sizes, initial=0)), 0

        def merit(place: int) -> tuple[bool, bool, int]:
            last = text[max(0, free[place].start - 2) : free[place].start]
            return last.endswith(" "), last.rstrip().endswith(_CLAUSE_ENDS), place

        while (fitting := bisect_right(before, before[first] + self.longest)) <= len(free):
            first = max(range(first + 1, fitting), key=merit, default=first + 1)
            yield free[first].start if first < len(free) else len(text)


def _protect_unknown(whole: Passage, unknown: list[_Token]) -> Passage:
    """Add a span for each run of tokens that the model cannot read. It takes in any it overlaps.

    Words join across a space, as in a foreign name. Punctuation joins only what it touches.
    """
    text, free = whole.text, whole.masked(but=Kind.SIGN)
    # A letter for each character: w in an unknown word, and p in unknown punctuation.
    kinds = [" " if character == " " else "-" for character in text]
    for start, end, _ in (token for token in unknown if free[token.start : token.end].strip("\0")):
        kinds[start:end] = ("w" if _is_word(text[start:end]) else "p") * (end - start)
    runs = {run.span() for run in re.finditer("w+(?: w+)*|p+", "".join(kinds))}
    own = {(span.start, span.end): span for span in whole.spans}
    entities = {s.start: s.written for s in whole.spans if s.kind is Kind.SIGN and not s.number}
    spans = []
    for start, end in merged([*own, *runs]):
        written = "".join(entities.get(place, text[place]) for place in range(start, end))
        if (start, end) in own and (start, end) not in runs:
            spans.append(own[start, end])
        elif _is_word(text[start:end]):
            spans.append(Span(start, end, Kind.NAME, written))
        else:
            spaces = text[start - 1 : start] == " ", text[end : end + 1] == " "
            spans.append(Mark(start, end, written, has_spaces=spaces))
    return whole._replace(spans=spans)


def _is_word(text: str) -> bool:
    return any(unicodedata.category(character)[0] in "LN" for character in text)
