"""A sentence's translation: checked against its spans, and repaired where the alignment says."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wmt17_plugin.text.encoder import RESERVED, LineEncoder
from wmt17_plugin.text.faithful.numbers import WRITTEN_NUMBER, Numbers
from wmt17_plugin.text.faithful.source import Reading, Sentence
from wmt17_plugin.text.faithful.span import Kind, Span
from wmt17_plugin.text.faithful.stand_ins import ALL_LEARNT
from wmt17_plugin.text.faithful.syntax import MARKUP
from wmt17_plugin.text.faithful.traced import Edit, Traced, masked

_UNIT = re.compile(r"[\w\u0300-\u036f\u0900-\u0dff]+|\S")  # with the marks that \w lacks
_SUSPECT = re.compile(rf"[\d<&%{{$@:{ALL_LEARNT}]|www")
_WORD = re.compile(r"[^\W\d]+(?:-[^\W\d]+)*")
_NEARBY = 15  # characters of the source, by which attention may be off
_OTHER_DIGIT = re.compile(r"(?![0-9])\d")


class Unit(NamedTuple):
    """A word, a punctuation mark or a whole span."""

    text: str
    follows_space: bool
    origins: Sequence[int]


class Draft(NamedTuple):
    units: list[Unit]
    faults: int  # spans that the model lost or made up, all of which are repaired in `units`


def spell(
    reading: Reading, pieces: Sequence[str], attended: Sequence[int], target: LineEncoder
) -> Traced:
    """`attended` is the source piece on which each of `pieces` has most attention."""
    if len(attended) < len(pieces):  # a model without attention is taken to keep the word order
        attended = [place * len(reading.pieces) // len(pieces) for place in range(len(pieces))]
    places = [place for place, piece in enumerate(pieces) if piece not in RESERVED]
    texts, origins, done, has_space = list[str](), list[int](), 0, False
    for text, own, follows_space in target.spell([pieces[place] for place in places]):
        sources = [reading.origins[attended[place]] for place in places[done : done + len(own)]]
        done, has_space = done + len(own), has_space or follows_space
        if text:
            texts.append(f" {text}" if has_space and texts else text)
            size, has_space = len(texts[-1]), False
            origins += [sources[n * len(sources) // size] for n in range(size)]
    return Traced("".join(texts), origins)


def copied(sentence: Sentence) -> Draft:
    whole = Traced(sentence.text, range(sentence.start, sentence.end))
    spans = sorted([*sentence.spans, *sentence.marks], key=lambda span: span.start)
    edits = [
        Edit(s.start - sentence.start, s.end - sentence.start, _text_of(s), s.start) for s in spans
    ]
    return Draft(_units(whole, edits), 0)


def checked(
    sentence: Sentence, spans: Sequence[Span], written: Traced, numbers: Numbers | None
) -> Draft:
    """Each of the spans is there once. Without `numbers`, made-up ones are left as they are."""
    if not spans and not _SUSPECT.search(written.text):
        return Draft(_units(written, []), 0)
    check = _Check(sentence, written)
    lost = [span for span in sorted(spans, key=lambda s: -len(s.written)) if not check.find(span)]
    made_up = list(check.made_up(spans, numbers))
    lost = [s for s in lost if not check.is_spelt(s) or (made_up and s.kind is Kind.NUMBER)]
    faults = len(made_up) + sum(span.kind is not Kind.SIGN for span in lost)
    for span in sorted(lost, key=lambda span: span.start):
        check.put_in(span, made_up)
    for start, end in made_up:
        check.remove(start, end)
    return Draft(_units(written, sorted(check.edits, key=lambda edit: edit[:2])), faults)


class _Check:
    def __init__(self, sentence: Sentence, written: Traced) -> None:
        self._sentence, self._written = sentence, written
        self.edits: list[Edit] = []
        # The text that no edit has taken. A model may rightly write its script's own digits.
        self.rest = _OTHER_DIGIT.sub(lambda c: str(unicodedata.decimal(c[0])), written.text)

    def find(self, span: Span) -> bool:
        matches = [m for m in span.pattern().finditer(self.rest) if "\0" not in m[0]]
        if matches:
            match = min(matches, key=lambda m: self._distance(m.start(), span))
            kept = self._written.text[match.start() : match.end()]
            self._edit(*match.span(), kept if match["kept"] else span.written, span)
        return bool(matches)

    def is_spelt(self, span: Span) -> bool:
        """Whether a word that aligns with it, or near it, may take its place."""
        starts = (match.start() for match in re.finditer(span.spelt or "(?!)", self.rest))
        return any(
            self._written.origins[n] < 0 or self._distance(n, span) < _NEARBY for n in starts
        )

    def made_up(self, spans: Sequence[Span], numbers: Numbers | None) -> Iterator[tuple[int, int]]:
        """Further copies of a span or its stand-in, and markup and numbers that are no span's."""
        is_one_lost = len(self.edits) < len(spans)
        for match in self._copies(spans, numbers):
            if "\0" not in self.rest[match.start() : match.end()]:
                yield self._take(*match.span())
        if numbers is None:
            return
        for match in WRITTEN_NUMBER.finditer(self.rest):
            may_be_spelt = numbers.may_be_spelt_in(self._sentence.text, match[0])
            is_a_guess = any(not self._distance(match.start(), span) for span in spans)
            # A name such as CO2, Catch-22 or "2. Weltkrieg" may have digits in one language only.
            before = self.rest[: match.start()].removesuffix("-")[-1:]
            may_be_a_name = len(match[0]) == 1 or before.isalpha()
            if (
                is_a_guess
                or (is_one_lost and may_be_spelt is not None)
                or (may_be_spelt is False and not may_be_a_name)
            ):
                yield self._take(*match.span())

    def remove(self, start: int, end: int) -> None:
        """With its ending, as in 1960s."""
        if self._written.text[end - 1].isdecimal():
            end = self._whole_word(end, end, with_hyphens=False)[1]
        self.edits.append(Edit(*self._take(start, end), "", 0))

    def _copies(self, spans: Sequence[Span], numbers: Numbers | None) -> Iterator[re.Match[str]]:
        for span in spans:
            if span.stand_in or span.kind is Kind.NAME:
                own = span.rewritten if span.kind is Kind.TERM else span.pattern()
                yield from re.finditer(own, self.rest)
            elif span.kind is Kind.NUMBER:  # in a word, it may translate a word
                yield from (m for m in span.pattern().finditer(self.rest) if not m[0][0].isalpha())
            if numbers and span.stand_in.isdecimal():
                yield from numbers.spelt_out(span.stand_in, self.rest, self._sentence.text)
        found = MARKUP.finditer(self._written.text)
        yield from (
            match for match in found if match.lastgroup in ("tag", "address", "placeholder")
        )
        yield from re.finditer(f"[{ALL_LEARNT}]", self.rest)

    def put_in(self, span: Span, made_up: list[tuple[int, int]]) -> None:
        """In place of the model's guess at it, or else beside its neighbour's translation."""
        text, origins = self._written
        is_number = span.kind is Kind.NUMBER
        guesses = [g for g in made_up if is_number or not self._distance(g[0], span)]
        if guesses and span.kind is not Kind.SIGN:
            made_up.remove(guess := min(guesses, key=lambda g: self._distance(g[0], span)))
            start, end = guess if is_number else self._whole_word(*guess, "-" in span.written)
            self._edit(start, end, span.written, span)
            return
        words = [m.span() for m in _WORD.finditer(self.rest) if self._is_guess(m, span)]
        if words and (span.kind in (Kind.NAME, Kind.TERM) or span.rewritten == r"\&"):
            start, end = max(words, key=lambda word: word[1] - word[0])
            self._edit(start, end, span.written, span)
            return
        if words:
            place = words[0][0]
        else:
            ends = [(origins[m.start()], m.end()) for m in re.finditer(r"[\w\0]+", self.rest)]
            ends += [(edit.origin, edit.end) for edit in self.edits]
            place = max((each for each in ends if each[0] < span.start), default=(0, 0))[1]
            while 0 < place < len(text) and self.rest[place] == self.rest[place - 1] == "\0":
                place += 1
        self._edit(place, place, span.written, span)

    def _whole_word(self, start: int, end: int, with_hyphens: bool) -> tuple[int, int]:
        def belongs(character: str) -> bool:
            return character.isalnum() or (with_hyphens and character == "-")

        while start and belongs(self.rest[start - 1]):
            start -= 1
        while belongs(self.rest[end : end + 1]):
            end += 1
        return start, end

    def _is_guess(self, word: re.Match[str], span: Span) -> bool:
        """A word that the source has elsewhere, such as a name, is not taken for one."""
        sentence = self._sentence
        others = masked(sentence.text, [(span.start - sentence.start, span.end - sentence.start)])
        return not self._distance(word.start(), span) and word[0] not in _WORD.findall(others)

    def _distance(self, place: int, span: Span) -> int:
        origin = self._written.origins[place]
        return max(span.start - origin, origin + 1 - span.end, 0)

    def _edit(self, start: int, end: int, text: str, span: Span) -> None:
        self.edits.append(Edit(*self._take(start, end), text, span.start))

    def _take(self, start: int, end: int) -> tuple[int, int]:
        self.rest = masked(self.rest, [(start, end)])
        return start, end


def _text_of(span: Span) -> str:
    return "" if span.kind is Kind.MARK else span.written


def _units(written: Traced, edits: Sequence[Edit]) -> list[Unit]:
    text, origins = written
    units: list[Unit] = []
    done, has_space, was_inserted, was_removed = 0, False, False, False
    for start, end, new, origin in (*edits, Edit(len(text), len(text), "", 0)):
        for match in _UNIT.finditer(text, done, start):
            first, last = match.span()
            has_space |= first > done or (was_inserted and match[0][0].isalnum())
            if was_removed and first == done and match[0] in ".,;:!?)":
                has_space = False
            units.append(Unit(match[0], has_space, (origins[first], origins[last - 1])))
            done, has_space, was_inserted, was_removed = last, False, False, False
        has_space |= start > done
        if new:
            is_inserted = start == end
            follows_digit = bool(units) and units[-1].text[-1].isdigit() and new[0].isdigit()
            units.append(
                Unit(new, has_space or is_inserted or was_inserted or follows_digit, (origin,))
            )
            has_space, was_inserted = False, is_inserted
        done, was_removed = end, not new
    return units
