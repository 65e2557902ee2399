"""Checking a hypothesis against its sentence's protected spans, and repairing it.

Markup, addresses, terms and the user's own spans must be there, whatever the model thinks. A number
may rightly change, so it is repaired only on the evidence that `numbers.py` describes.

The check goes through the spans and *claims* the text that the model wrote for each, so that no
other span can match it. A span that finds no text is *lost*, and markup that nothing claims is
*made up*. A lost span replaces what the model made up for it, or goes where the attention says.
Each such repair counts as a fault, and the pipeline prefers the hypothesis with the fewest.
"""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from wmt17_plugin.protect.glossary import capitalised, inflected
from wmt17_plugin.protect.markup import MARKUP
from wmt17_plugin.protect.numbers import Comparison, Numbers
from wmt17_plugin.protect.placeholders import LEARNT_LETTERS
from wmt17_plugin.protect.source import Query, Sentence
from wmt17_plugin.protect.span import Kind, Range, Span, masked
from wmt17_plugin.text.encoder import RESERVED, LineEncoder
from wmt17_plugin.text.tokeniser import LETTER, is_inside_a_word, whole_words

# What was done to a line, or could not be checked. docs/translator.md explains each.
Flag = Literal["copied", "repaired", "forced", "cut", "unmatched_number"]
_Edit = tuple[Range, str, Span | None]  # a range of the hypothesis, its new text, and whose it is

_UNIT = re.compile(r"[\w\u0300-\u036f\u0900-\u0dff]+|\S")  # with the accents that \w lacks
_MAYBE_MADE_UP = re.compile(rf"[\d<&%{{$@:{LEARNT_LETTERS}]|www")
_WORD = re.compile(r"[^\W\d]+(?:-[^\W\d]+)*")
_DIGITS = re.compile(r"\.?\d(.*\d)?")  # of a number, from the first to the last
_ENDING = re.compile(rf"(?:(?!\d){LETTER})+")
_NEARBY = 15  # characters of the source, by which attention may be off
_RANGE_JOINT = re.compile(r"[^\d\0]{0,6}")  # between the parts of a range, as in "3 bis 5"
_LONGEST_ENDING = 2  # letters that a name may get, as in "Toms"


class Output(NamedTuple):
    """A hypothesis, as the search gave it."""

    subwords: Sequence[str]
    attended: Sequence[int] = ()  # the source subword on which each has most attention
    log_probs: Sequence[float] = ()  # of each subword, and then of the end of the sentence
    score: float = 0.0
    is_cut: bool = False  # whether it ran into its length limit
    loops: bool = False  # whether it loops, and a search that stops loops could do better


class Unit(NamedTuple):
    """A word, a punctuation mark or a whole span of a translation."""

    text: str
    follows_space: bool
    origins: Sequence[int]  # the places that it translates, in the line without its tags


class CheckedHypothesis(NamedTuple):
    query: Query
    output: Output
    units: list[Unit]  # with every fault repaired. There are none if the output spells nothing
    faults: float  # how many spans the model lost or made up
    flags: set[Flag]


def copy_of(sentence: Sentence) -> tuple[list[Unit], set[Flag]]:
    """What a sentence without a translation gets: its own text, with the glossary's terms."""
    edits: list[_Edit] = [((s.start, s.end), s.written, s) for s in sentence.spans]
    flag: Flag = "forced" if any(s.kind is Kind.TERM for s in sentence.spans) else "copied"
    return _units(sentence, sentence.text, range(len(sentence.text)), edits), {flag}


class Check:
    """The check of one hypothesis. Repairs are noted as edits, and applied together at the end."""

    def __init__(self, query: Query, output: Output, target: LineEncoder) -> None:
        self._query, self._output, self._target = query, output, target
        self._sentence, (_, origins, self._spans) = query.sentence, query.variant
        self._text, self._subword_at = _spelt(output.subwords, target)
        attended, length = output.attended, len(output.subwords)
        if len(attended) < length:  # a model without attention is taken to keep the word order
            attended = [place * len(origins) // length for place in range(length)]
        # The place in the sentence that each subword attends to, and the same for each character.
        # A language's tag may stand after the source's last subword.
        self._attended = [origins[min(place, len(origins) - 1)] for place in attended]
        self._origins = [self._attended[subword] for subword in self._subword_at]
        self._unclaimed = self._text  # with NUL for what is claimed
        self._edits: list[_Edit] = []
        self._faults, self._flags = 0, set[Flag](["cut"] if output.is_cut else [])
        if any(span.placeholder for span in self._spans):
            self._flags.add("repaired" if query.attempt else "copied")

    def run(self, numbers: Numbers | None) -> CheckedHypothesis:
        """Without `numbers`, the hypothesis' numbers stay as they are."""
        if self._spans or _MAYBE_MADE_UP.search(self._text):
            required = sorted(self._spans, key=lambda span: -len(span.written))
            lost = [span for span in required if not span.number and not self._find(span)]
            made_up = list(self._claim_made_up())
            if numbers:
                self._check_numbers(numbers, lost, made_up)
            self._faults += len(made_up) + sum(span.kind is not Kind.SIGN for span in lost)
            for span in sorted(lost, key=lambda span: span.start):
                self._edit(self._place_for(span, made_up), span.written, span, "forced")
            for place in made_up:
                self._edit(place, "", None, "repaired")
        units = _units(self._sentence, self._text, self._origins, self._edits) if self._text else []
        faults = self._faults if units else math.inf
        return CheckedHypothesis(self._query, self._output, units, faults, self._flags)

    def _find(self, span: Span) -> bool:
        """Claim the text that the model wrote for the span. False if the span is lost."""
        if places := self._places_of(span):
            # Attention tells two placeholders apart, but is too rough to swap two copies of a %s.
            place = min(places, key=lambda p: self._distance(p[0], span) * bool(span.placeholder))
            stays = span.kind is Kind.TERM and not span.placeholder  # as the model inflected it
            self._edit(place, self._text[slice(*place)] if stays else span.written, span)
        return bool(places) or "" in span.forms

    def _places_of(self, span: Span) -> list[Range]:
        """Where the span is a whole word, or else where it has an ending or is in a compound."""
        text, placeholder = self._unclaimed, span.placeholder
        forms = [placeholder] if placeholder else [*filter(None, span.forms), span.written]
        flags = re.IGNORECASE if placeholder or span.forms else 0
        if places := [place for form in forms for place in whole_words(form, text, 0, flags)]:
            return places
        if span.kind is Kind.TERM and not placeholder:
            places = [place for form in span.forms for place in inflected(form, text, self._target)]
            return [p for p in places if min(self._distance(n, span) for n in range(*p)) < _NEARBY]
        places = list(whole_words(forms[0], text, _LONGEST_ENDING, flags))
        own = _WORD.findall(self._sentence.text)  # the source's Tomas is not Tom with an ending
        return [p for p in places if self._text[p[0] : self._word_end(p[1])] not in own]

    def _claim_made_up(self) -> Iterator[Range]:
        """Further copies of a placeholder, markup that is no span's, and stray learnt letters."""
        for placeholder in filter(None, (span.placeholder for span in self._spans)):
            yield from map(self._claim, whole_words(placeholder, self._unclaimed))
        for match in MARKUP.finditer(self._text):
            is_text = re.match(r"[%$]\d", match[0]) or is_inside_a_word(self._text, match.end())
            is_free = "\0" not in self._unclaimed[slice(*match.span())]
            if match.lastgroup in ("tag", "address", "variable") and is_free and not is_text:
                yield self._claim(match.span())
        for match in re.finditer(f"[{LEARNT_LETTERS}]", self._unclaimed):
            yield self._claim(match.span())

    def _check_numbers(self, numbers: Numbers, lost: list[Span], made_up: list[Range]) -> None:
        """Repair the wrong numbers, and add the others that failed to `lost` and `made_up`."""
        spans = {span.number: span for span in self._spans if span.number}
        hidden = [span for span in lost if span.placeholder]
        comparison = Comparison(numbers, list(spans), self._unclaimed)
        for found in comparison.mismatches(lambda x, at: self._distance(at, spans[x]) < _NEARBY):
            span = spans[found.number] if found.number else None
            places = sorted((each.start, each.end) for each in found.places)
            has_failed = found.is_failure(self._log_probs_at(span, places), self._output.log_probs)
            # A number in place of a placeholder is wrong for certain: the model never saw it.
            is_a_guess = not span and any(not self._distance(places[0][0], s) for s in hidden)
            if not (is_a_guess or (has_failed and numbers.are_known)):
                self._flags.add("unmatched_number")
            elif not span:
                made_up += (self._claim((start, self._word_end(end))) for start, end in places)
            elif not places:
                lost.append(span)
            else:
                self._repair_number(span, places, found.has_its_symbols)

    def _repair_number(self, span: Span, places: list[Range], has_its_symbols: bool) -> None:
        """If the model has the number's symbols, even in words, only the digits are replaced."""
        start, end = places[0]
        if _RANGE_JOINT.fullmatch(self._unclaimed[end : places[-1][0]]):
            end, places = places[-1][1], places[:1]
        wrong, text = self._text[start:end], span.written
        if has_its_symbols and (digits := _DIGITS.search(text)):
            text = _DIGITS.sub(lambda _: digits[0], wrong)
        elif (last := self._word_end(end + 1)) > end + 1 and not self._distance(last - 1, span):
            end = last  # the next word is the model's guess at a symbol
        # A wrong decimal or grouping mark alone is not worth another search.
        self._faults += re.sub("[., ]", "", text) != re.sub("[., ]", "", wrong)
        self._edit((start, end), text, span, "repaired")
        for place in places[1:]:
            self._edit(place, "", None)

    def _log_probs_at(self, span: Span | None, places: Sequence[Range]) -> list[float]:
        """Those of the subwords that spell the places, follow them, or attend to the span."""
        subwords = {self._subword_at[n] for place in places for n in range(*place)}
        if span:
            subwords |= {n for n, at in enumerate(self._attended) if span.start <= at < span.end}
            subwords |= {self._subword_at[end - 1] + 1 for _, end in places}
        return [each for n, each in enumerate(self._output.log_probs) if n in subwords]

    def _place_for(self, span: Span, made_up: list[Range]) -> Range:
        """The range that a lost span replaces, which is empty if the span is inserted.

        We prefer something that the model made up, then a word that attends to the span, and then
        the gap after the translation of the word before it.
        """
        text = self._unclaimed
        guesses = [g for g in made_up if span.kind is Kind.NUMBER or not self._distance(g[0], span)]
        if guesses and span.kind is not Kind.SIGN:
            made_up.remove(guess := min(guesses, key=lambda g: self._distance(g[0], span)))
            return guess
        # A word that the source has elsewhere, such as a name, is not taken for a guess.
        others = _WORD.findall(masked(self._sentence.text, [(span.start, span.end)]))
        aligned = (word for word in _WORD.finditer(text) if not self._distance(word.start(), span))
        if words := [word.span() for word in aligned if word[0] not in others]:
            if span.kind is Kind.SIGN and "&" not in span.forms:
                return words[0][0], words[0][0]
            # The model's own translation of a term may have as many words as the term.
            most = 1 + span.is_common * self._sentence.text.count(" ", span.start, span.end)
            runs = (words[n : n + 1 + more] for n in range(len(words)) for more in range(most))
            whole = (run for run in runs if all(a[1] + 1 == b[0] for a, b in pairwise(run)))
            return max(((run[0][0], run[-1][1]) for run in whole), key=lambda w: w[1] - w[0])
        ends = [(self._origins[word.start()], word.end()) for word in re.finditer(r"[\w\0]+", text)]
        ends += [(other.start, place[1]) for place, _, other in self._edits if other]
        gap = max((each for each in ends if each[0] < span.start), default=(0, 0))[1]
        return gap, gap

    def _word_end(self, place: int) -> int:
        return ending.end() if (ending := _ENDING.match(self._unclaimed, place)) else place

    def _distance(self, place: int, span: Span) -> int:
        """How far from the span that character of the hypothesis attends. It is 0 inside it."""
        origin = self._origins[place]
        return max(span.start - origin, origin + 1 - span.end, 0)

    def _edit(self, place: Range, text: str, span: Span | None, *flags: Flag) -> None:
        self._edits.append((self._claim(place), text, span))
        self._flags.update(flags)

    def _claim(self, place: Range) -> Range:
        self._unclaimed = masked(self._unclaimed, [place])
        return place


def _spelt(subwords: Sequence[str], target: LineEncoder) -> tuple[str, list[int]]:
    """The text, and for each of its characters roughly which of the subwords wrote it."""
    places = [place for place, subword in enumerate(subwords) if subword not in RESERVED]
    whole, subword_at, done, has_space = "", list[int](), 0, False
    for text, own, follows_space in target.spell([subwords[place] for place in places]):
        has_space |= follows_space
        if text:
            space, has_space = " " * (has_space and bool(whole)), False
            whole += space + text
            subword_at += places[done : done + len(space)]
            subword_at += [places[done + n * len(own) // len(text)] for n in range(len(text))]
        done += len(own)
    return whole, subword_at


def _units(sentence: Sentence, text: str, origins: Sequence[int], edits: list[_Edit]) -> list[Unit]:
    """Apply the edits, and cut the text into units.

    Words and terms get the sentence's capitals, and any other span is copied. An inserted span gets
    spaces around it, and a removed one leaves no space before punctuation.
    """
    is_lower = not sentence.text[0].isupper()
    symbols = {s for span in sentence.spans if span.number for s in span.number.symbols}
    units, at, last_edit = list[Unit](), sentence.start, ((len(text), len(text)), "", None)
    done, has_space, was_inserted, was_removed = 0, False, False, False
    for (start, end), new, span in (*sorted(edits, key=lambda edit: edit[0]), last_edit):
        for match in _UNIT.finditer(text, done, start):  # the model's own text before the edit
            first, last = match.span()
            has_space |= first > done or (was_inserted and match[0][0].isalnum())
            has_space &= not (was_removed and first == done and match[0] in ".,;:!?)")
            word = match[0] if match[0] in symbols else sentence.recase(match[0])
            units.append(Unit(word, has_space, (at + origins[first], at + origins[last - 1])))
            done, has_space, was_inserted, was_removed = last, False, False, False
        has_space |= start > done
        if new and span and span.kind is not Kind.MARK:  # `placing.py` puts those in
            if span.kind is Kind.TERM:
                new = sentence.recase(new if units or is_lower else capitalised(new))
            follows_digit = bool(units) and units[-1].text[-1].isdigit() and new[0].isdigit()
            has_space |= start == end or was_inserted or follows_digit
            units.append(Unit(new, has_space, (at + span.start,)))
            has_space, was_inserted = False, start == end
        done, was_removed = max(done, end), not new
    return units
