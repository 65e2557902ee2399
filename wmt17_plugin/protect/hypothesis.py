"""A sentence's translation: checked against its spans, and repaired where the alignment says.

Markup, addresses, terms and protected text are syntax: each must be there, whatever the model
thinks. A number is meaning, and is touched only on the evidence that `judging.py` describes.
"""

import re
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from wmt17_plugin.protect.glossary import capitalised, inflected
from wmt17_plugin.protect.markup import MARKUP
from wmt17_plugin.protect.numbers import Comparison, Numbers
from wmt17_plugin.protect.placeholders import ALL_LEARNT
from wmt17_plugin.protect.source import Reading, Sentence
from wmt17_plugin.protect.span import Kind, Range, Span, masked
from wmt17_plugin.text.encoder import RESERVED, LineEncoder
from wmt17_plugin.text.words import LETTER, is_inside_a_word, whole_words

_UNIT = re.compile(r"[\w\u0300-\u036f\u0900-\u0dff]+|\S")  # with the marks that \w lacks
_SUSPECT = re.compile(rf"[\d<&%{{$@:{ALL_LEARNT}]|www")
_WORD = re.compile(r"[^\W\d]+(?:-[^\W\d]+)*")
_DIGITS = re.compile(r"\.?\d(.*\d)?")  # of a number, from the first to the last
_ENDING = re.compile(rf"(?:(?!\d){LETTER})+")
_NEARBY = 15  # characters of the source, by which attention may be off
_LONGEST_JOINT = 6  # characters between the parts of a range, as in "3 bis 5"
_LONGEST_ENDING = 2  # that a name may get, as in "Toms"


class Flag(Enum):
    """What was done to a line, or could not be checked. docs/translate.md explains each."""

    COPIED = "copied"
    REPAIRED = "repaired"
    FORCED = "forced"
    CUT = "cut"
    UNMATCHED = "unmatched_number"


class Output(NamedTuple):
    """What a model wrote for a reading."""

    pieces: Sequence[str]
    attended: Sequence[int] = ()  # the source piece on which each has most attention
    scores: Sequence[float] = ()  # each one's log probability, and then the end's


class Unit(NamedTuple):
    """A word, a punctuation mark or a whole span."""

    text: str
    follows_space: bool
    origins: Sequence[int]  # in the line without its tags


class Draft(NamedTuple):
    units: list[Unit]
    faults: int  # spans that the model lost or made up, all of which are repaired in `units`
    flags: set[Flag]


_Edits = list[tuple[Range, str, Span | None]]  # a range, its new text, and the span that this is


def copied(sentence: Sentence) -> Draft:
    edits: _Edits = [((s.start, s.end), s.written, s) for s in sentence.spans]
    flag = Flag.FORCED if any(s.kind is Kind.TERM for s in sentence.spans) else Flag.COPIED
    return Draft(_units(sentence, sentence.text, range(len(sentence.text)), edits), 0, {flag})


class Check:
    """Of one output."""

    def __init__(
        self, sentence: Sentence, reading: Reading, output: Output, target: LineEncoder
    ) -> None:
        self._sentence, self._spans, self._target = sentence, reading.spans, target
        pieces, attended, self._scores = output
        self._text, self._piece_at = _spelt(pieces, target)
        if len(attended) < len(pieces):  # a model without attention is taken to keep the word order
            attended = [place * len(reading.pieces) // len(pieces) for place in range(len(pieces))]
        self._attended = [reading.origins[place] for place in attended]
        self._origins = [self._attended[piece] for piece in self._piece_at]
        self._rest = self._text  # with NUL for what a span or an edit has taken
        self._edits: _Edits = []
        self._faults, self._flags = 0, set[Flag]()
        if any(span.stand_in for span in self._spans):
            self._flags.add(Flag.COPIED if reading is sentence.readings[0] else Flag.REPAIRED)

    def draft(self, numbers: Numbers | None) -> Draft | None:
        """None if the output spells nothing. Without `numbers`, those stay as they are."""
        if self._spans or _SUSPECT.search(self._text):
            syntax = [span for span in self._spans if not span.number]
            lost = [s for s in sorted(syntax, key=lambda s: -len(s.written)) if not self._find(s)]
            made_up = [self._take(x) for x in self._made_up() if "\0" not in self._rest[slice(*x)]]
            if numbers:
                self._check_numbers(numbers, lost, made_up)
            self._faults += len(made_up) + sum(span.kind is not Kind.SIGN for span in lost)
            for span in sorted(lost, key=lambda span: span.start):
                self._edit(self._place_for(span, made_up), span.written, span, Flag.FORCED)
            for place in made_up:
                self._edit(place, "", None, Flag.REPAIRED)
        units = _units(self._sentence, self._text, self._origins, self._edits)
        return Draft(units, self._faults, self._flags) if self._text and units else None

    def _find(self, span: Span) -> bool:
        if places := self._places_of(span):
            # Attention tells two stand-ins apart, but is too rough to swap two copies of a %s.
            place = min(places, key=lambda p: self._distance(p[0], span) * bool(span.stand_in))
            stays = span.forms and span.kind is not Kind.SIGN and not span.stand_in
            self._edit(place, self._text[slice(*place)] if stays else span.written, span)
        return bool(places) or "" in span.forms

    def _places_of(self, span: Span) -> list[Range]:
        """As a whole word if it is there so, and otherwise with an ending or in a compound."""
        forms = [span.stand_in] if span.stand_in else [*filter(None, span.forms), span.written]
        flags = re.IGNORECASE if span.stand_in or span.forms else 0
        if places := [p for form in forms for p in whole_words(form, self._rest, 0, flags)]:
            return places
        if span.kind is Kind.TERM and not span.stand_in:
            places = [p for form in span.forms for p in inflected(form, self._rest, self._target)]
            return [p for p in places if min(self._distance(n, span) for n in range(*p)) < _NEARBY]
        places = list(whole_words(forms[0], self._rest, _LONGEST_ENDING, flags))
        own = _WORD.findall(self._sentence.text)  # the source's Tomas is not Tom with an ending
        return [p for p in places if self._text[p[0] : self._word_end(p[1])] not in own]

    def _made_up(self) -> Iterator[Range]:
        """Further copies of a stand-in, and markup that is no span's."""
        for stand_in in filter(None, (span.stand_in for span in self._spans)):
            yield from whole_words(stand_in, self._rest)
        for match in MARKUP.finditer(self._text):
            is_text = re.match(r"[%$]\d", match[0]) or is_inside_a_word(self._text, match.end())
            if match.lastgroup in ("tag", "address", "placeholder") and not is_text:
                yield match.span()
        yield from (match.span() for match in re.finditer(f"[{ALL_LEARNT}]", self._rest))

    def _check_numbers(self, numbers: Numbers, lost: list[Span], made_up: list[Range]) -> None:
        """Repairs what is wrong, and adds to what is `lost` and `made_up`."""
        spans = {span.number: span for span in self._spans if span.number}
        hidden = [span for span in lost if span.stand_in]
        comparison = Comparison(numbers, list(spans), self._rest)
        for found in comparison.mismatches(lambda x, at: self._distance(at, spans[x]) < _NEARBY):
            span = spans[found.number] if found.number else None
            places = sorted((each.start, each.end) for each in found.places)
            has_failed = found.shows_a_failure(self._scores_at(span, places), self._scores)
            # A guess at a stand-in is wrong for certain, since the model never saw that number.
            is_a_guess = not span and any(not self._distance(places[0][0], s) for s in hidden)
            if not (is_a_guess or (has_failed and numbers.are_known)):
                self._flags.add(Flag.UNMATCHED)
            elif not span:
                made_up += (self._take((start, self._word_end(end))) for start, end in places)
            elif not places:
                lost.append(span)
            else:
                self._repair(span, places, found.has_its_symbols)

    def _repair(self, span: Span, places: list[Range], has_its_symbols: bool) -> None:
        """Symbols that the model has put into words stay so, and only the digits are mended."""
        start, end = places[0]
        if re.fullmatch(rf"[^\d\0]{{0,{_LONGEST_JOINT}}}", self._rest[end : places[-1][0]]):
            end, places = places[-1][1], places[:1]
        wrong, text = self._text[start:end], span.written
        if has_its_symbols and (digits := _DIGITS.search(text)):
            text = _DIGITS.sub(lambda _: digits[0], wrong)
        elif (last := self._word_end(end + 1)) > end + 1 and not self._distance(last - 1, span):
            end = last  # the next word is the model's guess at a symbol
        # Other marks alone are not worth another search.
        self._faults += re.sub("[., ]", "", text) != re.sub("[., ]", "", wrong)
        self._edit((start, end), text, span, Flag.REPAIRED)
        for place in places[1:]:
            self._edit(place, "", None)

    def _scores_at(self, span: Span | None, places: Sequence[Range]) -> list[float]:
        """Where the model wrote those places, attended to the span, or went on after it."""
        pieces = {self._piece_at[n] for place in places for n in range(*place)}
        if span:
            pieces |= {n for n, at in enumerate(self._attended) if span.start <= at < span.end}
            pieces |= {self._piece_at[end - 1] + 1 for _, end in places}
        return [score for n, score in enumerate(self._scores) if n in pieces]

    def _place_for(self, span: Span, made_up: list[Range]) -> Range:
        """That of the model's guess at a lost span, or else beside its neighbour's translation."""
        guesses = [g for g in made_up if span.kind is Kind.NUMBER or not self._distance(g[0], span)]
        if guesses and span.kind is not Kind.SIGN:
            made_up.remove(guess := min(guesses, key=lambda g: self._distance(g[0], span)))
            return guess
        # A word that the source has elsewhere, such as a name, is not taken for a guess.
        others = _WORD.findall(masked(self._sentence.text, [(span.start, span.end)]))
        aligned = (m for m in _WORD.finditer(self._rest) if not self._distance(m.start(), span))
        if words := [word.span() for word in aligned if word[0] not in others]:
            is_a_word = span.kind is not Kind.SIGN or "&" in span.forms
            return max(words, key=lambda w: w[1] - w[0]) if is_a_word else (words[0][0],) * 2
        ends = [(self._origins[m.start()], m.end()) for m in re.finditer(r"[\w\0]+", self._rest)]
        ends += [(other.start, place[1]) for place, _, other in self._edits if other]
        gap = max((each for each in ends if each[0] < span.start), default=(0, 0))[1]
        while 0 < gap < len(self._rest) and self._rest[gap] == self._rest[gap - 1] == "\0":
            gap += 1
        return gap, gap

    def _word_end(self, place: int) -> int:
        return ending.end() if (ending := _ENDING.match(self._rest, place)) else place

    def _distance(self, place: int, span: Span) -> int:
        origin = self._origins[place]
        return max(span.start - origin, origin + 1 - span.end, 0)

    def _edit(self, place: Range, text: str, span: Span | None, *flags: Flag) -> None:
        self._edits.append((self._take(place), text, span))
        self._flags.update(flags)

    def _take(self, place: Range) -> Range:
        self._rest = masked(self._rest, [place])
        return place


def _spelt(pieces: Sequence[str], target: LineEncoder) -> tuple[str, list[int]]:
    """The text, and for each of its characters about which of the pieces wrote it."""
    places = [place for place, piece in enumerate(pieces) if piece not in RESERVED]
    whole, piece_at, done, has_space = "", list[int](), 0, False
    for text, own, follows_space in target.spell([pieces[place] for place in places]):
        has_space |= follows_space
        if text:
            space, has_space = " " * (has_space and bool(whole)), False
            whole += space + text
            piece_at += places[done : done + len(space)]
            piece_at += [places[done + n * len(own) // len(text)] for n in range(len(text))]
        done += len(own)
    return whole, piece_at


def _units(sentence: Sentence, text: str, origins: Sequence[int], edits: _Edits) -> list[Unit]:
    """Words and terms get the sentence's capitals. Any other span is copied."""
    is_lower = not sentence.text[0].isupper()
    symbols = {s for span in sentence.spans if span.number for s in span.number.symbols}
    units, at, last_edit = list[Unit](), sentence.start, ((len(text), len(text)), "", None)
    done, has_space, was_inserted, was_removed = 0, False, False, False
    for (start, end), new, span in (*sorted(edits, key=lambda edit: edit[0]), last_edit):
        for match in _UNIT.finditer(text, done, start):
            first, last = match.span()
            has_space |= first > done or (was_inserted and match[0][0].isalnum())
            has_space &= not (was_removed and first == done and match[0] in ".,;:!?)")
            word = match[0] if match[0] in symbols else sentence.case(match[0])
            units.append(Unit(word, has_space, (at + origins[first], at + origins[last - 1])))
            done, has_space, was_inserted, was_removed = last, False, False, False
        has_space |= start > done
        if new and span and span.kind is not Kind.MARK:  # `Placing` puts those in
            if span.kind is Kind.TERM:
                new = sentence.case(new if units or is_lower else capitalised(new))
            follows_digit = bool(units) and units[-1].text[-1].isdigit() and new[0].isdigit()
            has_space |= start == end or was_inserted or follows_digit
            units.append(Unit(new, has_space, (at + span.start,)))
            has_space, was_inserted = False, start == end
        done, was_removed = max(done, end), not new
    return units
