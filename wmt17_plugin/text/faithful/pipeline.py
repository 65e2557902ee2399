"""A line before the search and after it."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from wmt17_plugin.io.lines import normalise
from wmt17_plugin.languages.codes import language_of
from wmt17_plugin.text.encoder import LineEncoder
from wmt17_plugin.text.faithful import draft as drafts
from wmt17_plugin.text.faithful.draft import Draft, Unit
from wmt17_plugin.text.faithful.glossary import Glossary
from wmt17_plugin.text.faithful.markup import Bare, Mark, strip_markup
from wmt17_plugin.text.faithful.numbers import Numbers
from wmt17_plugin.text.faithful.placing import Part, Placing
from wmt17_plugin.text.faithful.sentence_ends import sentence_starts
from wmt17_plugin.text.faithful.source import LONGEST_SENTENCE, Reader, Reading, Sentence
from wmt17_plugin.text.faithful.span import Kind, Span
from wmt17_plugin.text.faithful.stand_ins import StandIns
from wmt17_plugin.text.faithful.traced import masked
from wmt17_plugin.text.model import TextModel

_INDENT = re.compile("[ \t\u00a0\u3000]*")
_BULLETS = re.compile(
    r"(?:(?:[-*+•·‣◦▪–—]|>+|#{1,6}|\[[ xX]\]|\(?(?:\d{1,3}|[a-z]|[ivx]{1,4})\)"
    r"|\d{1,3}(?:\.\d{1,2}){0,4}\.|[a-z]\.(?! [A-Za-z]\.)"
    r"|\d\d?(?:\.\d\d?){1,4}(?= [A-Z][a-z])(?! (?:Uhr|Prozent|Mill|Euro|Dollar))) ){0,5}"
)
_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufeff]")
_DIGIT = re.compile(r"\d")
_UNSPACED = ("zh", "ja")  # which put no space between sentences

Alignment = list[tuple[int, int]]  # places of a source and a target word, split at spaces


@dataclass(frozen=True)
class Rules:
    glossary: Glossary | None = None
    protected: Sequence[re.Pattern[str]] = ()
    splits: bool = True  # into sentences
    longest: float = LONGEST_SENTENCE  # a sentence of more pieces is cut
    has_one_reading: bool = False  # for a route that cannot try again
    keeps_numbers: bool = True


@dataclass(frozen=True)
class Line:
    indent: str
    bullets: str
    text: str  # the rest, normalised
    bare: Bare
    sentences: list[Sentence]

    @property
    def is_copied(self) -> bool:
        """Whether it has no words."""
        spans = (span for sentence in self.sentences for span in sentence.spans)
        has_term = any(span.kind is Kind.TERM for span in spans)
        return not (has_term or any(sentence.readings for sentence in self.sentences))


class Pipeline:
    def __init__(
        self,
        text_model: TextModel,
        languages: Sequence[str],
        rules: Rules = Rules(),
        known: Sequence[Mapping[str, int]] = ({}, {}),
    ) -> None:
        """`known` are a model's dictionaries, where those may not be the text model's own."""
        encoders = [text_model.encoder(k, own) for k, own in zip(languages, known, strict=True)]
        stand_ins = StandIns(encoders, [text_model.dictionaries[lang] for lang in languages])
        self._source, self._target = encoders
        self._rules, self._languages = rules, list(map(language_of, languages))
        self._reader = Reader(self._source, stand_ins, rules.longest, not rules.has_one_reading)
        self._numbers = Numbers(*languages) if rules.keeps_numbers else None

    @property
    def encoders(self) -> tuple[LineEncoder, LineEncoder]:
        return self._source, self._target

    def prepare(self, line: str) -> Line:
        text = normalise(line)
        if _INVISIBLE.search(text):
            text = normalise(_INVISIBLE.sub(lambda c: c[0] * (c[0] in self._source.known), text))
        indent, bullets = _INDENT.match(line), _BULLETS.match(text)
        assert indent
        assert bullets
        text = text[bullets.end() :]
        bare = strip_markup(text, self._rules.protected)
        return Line(indent[0] if text else "", bullets[0], text, bare, list(self._sentences(bare)))

    def draft(
        self, sentence: Sentence, reading: Reading, pieces: Sequence[str], attended: Sequence[int]
    ) -> Draft | None:
        """What the model's `pieces` for that reading become. None if they spell nothing."""
        written = drafts.spell(reading, pieces, attended, self._target)
        draft = drafts.checked(sentence, reading.spans, written, self._numbers)
        return draft if written.text and draft.units else None

    def finish(self, line: Line, chosen: Sequence[Draft | None]) -> tuple[str, Alignment]:
        """The translation, from a draft for each sentence. One that has none is copied."""
        skipped = line.bullets.count(" ")
        if line.is_copied:
            count = len((line.bullets + line.text).split())
            return line.indent + line.bullets + line.text, [(n, n) for n in range(count)]
        bare, parts, marks = line.bare.traced.text, [], list(line.bare.marks)
        for sentence, draft in zip(line.sentences, chosen, strict=True):
            units = (draft or drafts.copied(sentence)).units
            is_spaced = self._languages[1] not in _UNSPACED
            units = [*(unit._replace(follows_space=is_spaced) for unit in units[:1]), *units[1:]]
            parts.append(Part(sentence.start, sentence.end, units))
            marks += (_as_mark(span, bare) for span in sentence.marks)
        units = [unit for part in parts for unit in part.units]
        if marks:
            units = Placing(bare, parts).with_marks(_in_order(marks, len(line.bare.marks)))
        text, links = _rendered(units, line)
        alignment = [(n, n) for n in range(skipped)] + [
            (a + skipped, b + skipped) for a, b in links
        ]
        return line.indent + line.bullets + text, alignment

    def _sentences(self, bare: Bare) -> Iterator[Sentence]:
        text, spans = bare.traced.text, list(bare.spans)
        if self._rules.glossary:
            spans += self._rules.glossary.find(_masked(text, spans))
        if self._numbers and _DIGIT.search(text):
            spans += self._numbers.find(_masked(text, spans))
        spans.sort(key=lambda span: span.start)
        cuts: set[int] = set()
        if self._rules.splits:
            names = [span for span in spans if span.kind in (Kind.NAME, Kind.TERM)]
            cuts = {*sentence_starts(_masked(text, names), self._languages[0])}
            cuts |= {mark.start for mark in bare.marks if mark.ends_sentence}
        starts = [span.start for span in spans]
        inside = {cut for cut in cuts if (n := bisect_left(starts, cut)) and cut < spans[n - 1].end}
        for start, end in pairwise(sorted({0, len(text)} | cuts - inside)):
            if stripped := text[start:end].strip():
                start = text.index(stripped[0], start)
                own = spans[bisect_left(starts, start) : bisect_left(starts, end)]
                yield from self._reader.sentences(text, start, start + len(stripped), own)


def choose(found: Sequence[Draft | None]) -> int:
    """Among the drafts of a sentence's readings, the first with the fewest faults."""
    return min(range(len(found)), key=lambda n: each.faults if (each := found[n]) else 1 << 30)


def _masked(text: str, spans: Sequence[Span]) -> str:
    return masked(text, ((span.start, span.end) for span in spans))


def _as_mark(span: Span, bare: str) -> Mark:
    around = bare[span.start - 1 : span.start] == " ", bare[span.end : span.end + 1] == " "
    return Mark(span.start, span.end, span.written, *around)


def _in_order(marks: list[Mark], tags: int) -> list[Mark]:
    """The first marks are the line's `tags`, whose partners are counted among those alone."""
    order = sorted(range(len(marks)), key=lambda n: (marks[n].start, n >= tags, n))
    places = {old: new for new, old in enumerate(order)}
    return [
        replace(marks[old], partner=places[old + marks[old].partner] - new)
        for new, old in enumerate(order)
    ]


def _rendered(units: Sequence[Unit], line: Line) -> tuple[str, Alignment]:
    word_at = list(accumulate(character == " " for character in line.text))
    origins, texts, word = line.bare.traced.origins, list[str](), 0
    links: set[tuple[int, int]] = set()
    for unit in units:
        if texts and unit.follows_space:
            texts.append(" ")
            word += 1
        texts.append(unit.text)
        sources = {word_at[origins[origin]] for origin in unit.origins}
        for extra in range(unit.text.count(" ") + 1):  # a span of several words keeps their order
            links.update((min(each + extra, word_at[-1]), word + extra) for each in sources)
        word += extra
    return "".join(texts), sorted(links)
