"""A line before the search and after it."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from wmt17_plugin.io.lines import normalise
from wmt17_plugin.languages.codes import language_of
from wmt17_plugin.protect.glossary import Glossary
from wmt17_plugin.protect.hypothesis import Check, Draft, Flag, Output, Unit, copied
from wmt17_plugin.protect.markup import BULLETS, GAP, strip_markup
from wmt17_plugin.protect.numbers import Numbers
from wmt17_plugin.protect.placeholders import StandIns
from wmt17_plugin.protect.placing import Part, Placing, as_format_string
from wmt17_plugin.protect.source import LONGEST_SENTENCE, Reader, Reading, Sentence
from wmt17_plugin.protect.span import Kind, Passage
from wmt17_plugin.text.case import in_capitals
from wmt17_plugin.text.model import TextModel
from wmt17_plugin.text.tokeniser import moses_tokens
from wmt17_plugin.text.typography import Typography, is_in_capitals

# Where a line's sentences begin.
#
# sacremoses knows each language's common abbreviations, and the model's dictionary shows the rest:
# a
# word that is usually in lowercase begins a sentence, and a short one that the model does not know
# is likely to be an abbreviation.


_CLOSING = "\"'”“’‘»«)\\]"
_END = re.compile(
    rf"(?<![.!?…])(?P<stop>[.!?…؟।۔]+)[{_CLOSING}]* (?=[^\w\0]{{0,3}}(?P<next>\w{{1,20}}|\0))"
    rf"|[。！？]+[」』”’）]* ?(?=.)(?![。！？」』”’）])"
)
_LONGEST_ABBREVIATION = 20
_BEFORE_A_NUMBER = re.compile(r"\W?[^\W\d]{2,6}")  # Sept. 11
# One that ends in two consonants, as Mt. does, or an ordinal.
_BEFORE_A_WORD = re.compile(r"(?i)\W?(?:[a-z]{0,2}[b-df-hj-np-tv-xz]{2}|\d{3})")


def sentence_starts(text: str, lang: str, typography: Typography) -> Iterator[int]:
    """But for the first. `lang` is Moses' code, and NUL stands for text that is never cut."""
    has_no_capitals = text.replace("I", "").islower()  # as in a chat
    for end in _END.finditer(text):
        if not end["stop"]:
            yield end.end()
        elif has_no_capitals or not end["next"][0].islower():
            before = text[max(0, end.start() - _LONGEST_ABBREVIATION) : end.start()].split(" ")[-1]
            if end["stop"] != "." or _is_full_stop(before, end["next"], lang, typography):
                yield end.end()


def _is_full_stop(word: str, after: str, lang: str, typography: Typography) -> bool:
    word, is_a_number = word.capitalize() if word.isupper() else word, after[0].isdigit()
    if is_a_number and len(word) == 1:  # which Moses takes for an initial
        return True
    is_listed = moses_tokens(f"{word}. {'1' if is_a_number else 'X'}", lang)[-2] != "."
    looks_abbreviated = (_BEFORE_A_NUMBER if is_a_number else _BEFORE_A_WORD).fullmatch(word)
    if "\0" in word or not (is_listed or (looks_abbreviated and not typography.is_common(word))):
        return True
    is_a_title = word.istitle() and word.isalpha() and len(word) > 1  # Mr. Brown
    return len(after) > 1 and not is_a_title and typography.is_usually_lowercase(after)


_SPACE = " \t\r\n\u00a0\u3000"
_UNSPACED = ("zh", "ja")  # which put no space between sentences


@dataclass(frozen=True)
class Rules:
    glossary: Glossary | None = None
    protected: Sequence[re.Pattern[str]] = ()
    splits: bool = True  # into sentences
    longest: float = LONGEST_SENTENCE  # a sentence of more pieces is cut
    has_one_reading: bool = False  # for a route that cannot try again
    keeps_numbers: bool = True
    keeps_typography: bool = False  # as far as the model knows it: for text that it is to write


class Line(NamedTuple):
    before: str  # its indent and bullets
    text: str  # normalised, but for its tabs and line breaks
    after: str  # white space
    bare: Passage  # without its tags, and in the model's typography
    sentences: list[Sentence]

    @property
    def is_copied(self) -> bool:
        """Whether it has no words."""
        has_term = any(s.kind is Kind.TERM for each in self.sentences for s in each.spans)
        return not (has_term or any(sentence.readings for sentence in self.sentences))


class Finished(NamedTuple):
    text: str
    alignment: list[tuple[int, int]]  # places of a source and a target word, split at spaces
    flags: list[str]


class Pipeline:
    def __init__(
        self,
        text_model: TextModel,
        languages: Sequence[str],
        rules: Rules = Rules(),
        known: Sequence[Mapping[str, int]] = ({}, {}),
    ) -> None:
        """`known` are a model's dictionaries, where those may not be the text model's own."""
        source, _ = self.encoders = list(map(text_model.encoder, languages, known))
        counts = [text_model.dictionaries[lang] for lang in languages]
        self.stand_ins = StandIns(self.encoders, counts)
        self._rules, self._languages = rules, list(map(language_of, languages))
        self.typography = Typography(source, counts[0], rules.keeps_typography)
        self._reader = Reader(source, self.stand_ins, rules.longest, rules.has_one_reading)
        self._numbers = Numbers(*languages) if rules.keeps_numbers else None

    def prepare(self, line: str) -> Line:
        indent, body = line[: len(line) - len(line.lstrip(_SPACE))], line.strip(_SPACE)
        parts = [body] if self._rules.has_one_reading else re.split(f"({GAP})", body)
        whole = "".join(part if n % 2 else normalise(part) for n, part in enumerate(parts))
        text, after = BULLETS.sub("", whole, 1), line[len(indent) + len(body) :]
        bare = strip_markup(text, self._rules.protected, self._languages[0])
        bare = bare.edited(self.typography.respellings(bare.masked(but=Kind.SIGN)))
        return Line(indent + whole.removesuffix(text), text, after, bare, [*self._sentences(bare)])

    def draft(self, sentence: Sentence, reading: Reading, output: Output) -> Draft | None:
        """What the model's output for that reading becomes. None if it spells nothing."""
        return Check(sentence, reading, output, self.encoders[1]).draft(self._numbers)

    def finish(self, line: Line, chosen: Sequence[Draft | None]) -> Finished:
        """The translation, from a draft for each sentence. One that has none is copied."""
        kept = [(n, n) for n in range(len((line.before + line.text * line.is_copied).split()))]
        if line.is_copied:
            return Finished("".join(line[:3]), kept, [Flag.COPIED.value] * bool(line.text))
        parts, flags = list[Part](), set[Flag]()
        marks = [span for span in line.bare.spans if span.kind is Kind.MARK]
        for sentence, draft in zip(line.sentences, chosen, strict=True):
            units, _, own = draft or copied(sentence)
            is_spaced = self._languages[1] not in _UNSPACED
            units = [*(unit._replace(follows_space=is_spaced) for unit in units[:1]), *units[1:]]
            parts.append(Part(sentence.start, sentence.start + len(sentence.text), units))
            unknown = [span for span in sentence.spans if span.kind is Kind.MARK]
            marks += (span.moved(sentence.start + span.start) for span in unknown)
            flags.update(own, [Flag.CUT] * sentence.is_cut, [Flag.COPIED] * len(unknown))
        units = [unit for part in parts for unit in part.units]
        units = Placing(line.bare.text, parts, marks).units() if marks else units
        if line.bare.spans and (mended := as_format_string(units, line.bare)) != units:
            units, flags = mended, flags | {Flag.REPAIRED}
        text, links = _rendered(units, line)
        alignment = kept + [(a + len(kept), b + len(kept)) for a, b in links]
        names = [flag.value for flag in Flag if flag in flags] if flags else []
        return Finished(line.before + text + line.after, alignment, names)

    def _sentences(self, bare: Passage) -> Iterator[Sentence]:
        lang, rules = self._languages[0], self._rules
        whole = Passage.of(bare.text, (span for span in bare.spans if span.kind is not Kind.MARK))
        whole = whole.adding(rules.glossary.find(whole.masked(), lang)) if rules.glossary else whole
        ends = (span for span in bare.spans if span.ends_sentence)
        cuts = [span.start for span in ends if rules.splits or span.written.isspace()]
        if rules.splits:
            cuts += sentence_starts(whole.masked(but=Kind.SIGN), lang, self.typography)
        for part in whole.parts(cuts):
            if self._numbers and re.search(r"\d", part.text):
                part = part.with_numbers(self._numbers)
            free = part.masked(but=Kind.SIGN)
            usual = part.edited(self.typography.recasings(free))
            shouts = usual.text != part.text and is_in_capitals(free)  # and is not just an acronym
            case = partial(in_capitals, lang=self._languages[1])
            for sentence in self._reader.sentences(usual):
                yield sentence._replace(case=case) if shouts else sentence


def choose(found: Sequence[Draft | None]) -> int:
    """Among the drafts of a sentence's readings, the first with the fewest faults."""
    return min(range(len(found)), key=lambda n: each.faults if (each := found[n]) else 1 << 30)


def _rendered(units: Sequence[Unit], line: Line) -> tuple[str, list[tuple[int, int]]]:
    starts = [0, *(space.end() for space in re.finditer(r"\s+", line.text))]
    origins, text, word = line.bare.origins, "", -1
    links: set[tuple[int, int]] = set()
    for unit in units:
        text += " " * (bool(text) and unit.follows_space)
        first, count = word + (not text[-1:].strip()), len(unit.text.split())
        text += unit.text
        word = first + count - 1 if count else word
        for source in {bisect_right(starts, origins[origin]) - 1 for origin in unit.origins}:
            # A span of several words keeps their order.
            links.update((min(source + n, len(starts) - 1), first + n) for n in range(count))
    return text, sorted(links)
