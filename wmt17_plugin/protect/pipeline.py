"""The path of a line through a translation, in three calls: `prepare`, `search` and `finish`.

The caller supplies the model's search. `Translator` runs one on demand. The recipe and
`--bpe wmt17` let fairseq search first, and then hand in what it found.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, get_args

from wmt17_plugin.io.lines import normalise
from wmt17_plugin.languages.codes import language_of
from wmt17_plugin.protect.glossary import Glossary
from wmt17_plugin.protect.hypothesis import (
    Check,
    CheckedHypothesis,
    Flag,
    Output,
    Query,
    Unit,
    copy_of,
)
from wmt17_plugin.protect.markup import BULLETS, GAP, strip_markup
from wmt17_plugin.protect.numbers import Numbers
from wmt17_plugin.protect.placeholders import Placeholders
from wmt17_plugin.protect.placing import Placer, as_format_string
from wmt17_plugin.protect.source import LONGEST_SENTENCE, Sentence, SourceEncoder, sentence_starts
from wmt17_plugin.protect.span import Kind, Mark, Passage, shifted
from wmt17_plugin.text.case import in_capitals
from wmt17_plugin.text.model import TextModel
from wmt17_plugin.text.typography import Typography, is_in_capitals

_SPACE = " \t\r\n\u00a0\u3000"
_UNSPACED = ("zh", "ja")  # which put no space between sentences
_FLAGS = get_args(Flag)

Beams = dict[Sentence, list[CheckedHypothesis]]  # the chosen hypotheses of each, best first
SearchFunction = Callable[[list[Query]], Iterable[Sequence[Output]]]  # gives a beam for each query
BatchSize = Callable[[int], int]


@dataclass(frozen=True)
class Translation:
    text: str
    score: float  # the mean log probability of a subword, at a length penalty of 1; 0 for a copy
    alignment: list[tuple[int, int]]  # places of a source and a target word, split at spaces
    pieces: list[str]  # the subwords as the model wrote them, before anything was copied
    flags: list[str] = field(default_factory=list)  # what was done to it, or could not be checked


@dataclass(frozen=True)
class Rules:
    glossary: Glossary = field(default_factory=Glossary)
    protected: Sequence[re.Pattern[str]] = ()
    splits: bool = True  # whether a line is split into sentences
    longest: float = LONGEST_SENTENCE  # a sentence of more subwords is cut
    searches_once: bool = False  # whether a line must be one source, with no second variant
    keeps_numbers: bool = True  # whether numbers are checked
    keeps_typography: bool = False  # whether forms that the model knows stay: for its target text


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
        self.placeholders = Placeholders(self.encoders, counts)
        self.stand_ins = self.placeholders  # TEMPORARY
        self.typography = Typography(source, counts[0], rules.keeps_typography)
        self._rules, self._languages = rules, list(map(language_of, languages))
        self._source = SourceEncoder(source, self.placeholders, rules.longest, rules.searches_once)
        self._numbers = Numbers(*languages) if rules.keeps_numbers else None

    def prepare(self, line: str) -> Line:
        """Take the line's layout and tags off, and split the rest into sentences."""
        indent, body = line[: len(line) - len(line.lstrip(_SPACE))], line.strip(_SPACE)
        parts = [body] if self._rules.searches_once else re.split(f"({GAP})", body)
        whole = "".join(part if n % 2 else normalise(part) for n, part in enumerate(parts))
        text, after = BULLETS.sub("", whole, 1), line[len(indent) + len(body) :]
        bare = strip_markup(text, self._rules.protected, self._languages[0])
        bare = bare.edited(self.typography.respellings(bare.masked(but=Kind.SIGN)))
        return Line(indent + whole.removesuffix(text), text, after, bare, [*self._sentences(bare)])

    def search(
        self,
        lines: Iterable[Line],
        model: SearchFunction,
        batch_size: BatchSize = lambda _: 1 << 30,
    ) -> Beams:
        """Search each sentence until its best hypothesis passes the check, or no variant is left.

        Of a sentence's variants, the first with the fewest faults is chosen. A variant whose best
        hypothesis loops is searched again. `batch_size` gives a size for the longest source.
        """
        waiting = [Query(each) for line in lines for each in line.sentences if each.variants]
        chosen: Beams = {}
        # The longest go first, and a further search joins the next batch. So few batches are
        # small, and those are of the shortest sentences.
        while waiting:
            waiting.sort(key=lambda query: -len(query.variant.subwords))
            size = batch_size(len(waiting[0].variant.subwords))
            batch, waiting = waiting[:size], waiting[size:]
            for query, outputs in zip(batch, model(batch), strict=True):
                sentence, attempt, _ = query
                if outputs[0].loops:
                    waiting.append(Query(sentence, attempt, stops_loops=True))
                    continue
                beam = [Check(query, each, self.encoders[1]).run(self._numbers) for each in outputs]
                if not attempt or beam[0].faults < chosen[sentence][0].faults:
                    chosen[sentence] = beam
                if beam[0].faults and attempt + 1 < len(sentence.variants):
                    waiting.append(Query(sentence, attempt + 1))
        return chosen

    def finish(self, line: Line, beams: Beams, rank: int = 0) -> Translation:
        """Join each sentence's hypothesis of that rank, or its last, and put the layout back.

        A sentence whose hypothesis spells nothing is copied, and so is a line without words.
        """
        chosen = {s: beams[s][: rank + 1][-1] for s in line.sentences if s.variants}
        has_term = any(span.kind is Kind.TERM for s in line.sentences for span in s.spans)
        if not (chosen or has_term):
            links = [(n, n) for n in range(len((line.before + line.text).split()))]
            return Translation("".join(line[:3]), 0.0, links, [], ["copied"] * bool(line.text))
        units, flags = self._joined(line, chosen)
        text, links = _rendered(units, line)
        outputs = [each.output for each in chosen.values()]
        lengths = [len(each.subwords) + 1 for each in outputs]
        total = sum(each.score * length for each, length in zip(outputs, lengths, strict=True))
        subwords = [subword for each in outputs for subword in each.subwords]
        return Translation(text, total / (sum(lengths) or 1), links, subwords, flags)

    def _sentences(self, bare: Passage) -> Iterator[Sentence]:
        lang, rules = self._languages[0], self._rules
        whole = Passage.of(bare.text, (span for span in bare.spans if span.kind is not Kind.MARK))
        whole = whole.adding(rules.glossary.find(whole.masked(), lang))
        ends = (span for span in bare.spans if isinstance(span, Mark) and span.ends_sentence)
        cuts = [span.start for span in ends if rules.splits or span.written.isspace()]
        if rules.splits:
            cuts += sentence_starts(whole.masked(but=Kind.SIGN), lang, self.typography)
        for part in whole.parts(cuts):
            if self._numbers and re.search(r"\d", part.text):
                part = part.with_numbers(self._numbers)
            free = part.masked(but=Kind.SIGN)
            usual = part.edited(self.typography.recasings(free))
            shouts = usual.text != part.text and is_in_capitals(free)  # and is not just an acronym
            recase = partial(in_capitals, lang=self._languages[1]) if shouts else str
            yield from self._source.sentences(usual, recase)

    def _joined(
        self, line: Line, chosen: Mapping[Sentence, CheckedHypothesis]
    ) -> tuple[list[Unit], list[str]]:
        """The units of the whole line with its marks, and its flags."""
        parts, flags, spans = dict[Sentence, list[Unit]](), set[Flag](), [*line.bare.spans]
        is_spaced = self._languages[1] not in _UNSPACED
        for sentence in line.sentences:
            found = chosen.get(sentence)
            units, own = (found.units, found.flags) if found and found.units else copy_of(sentence)
            parts[sentence] = [u._replace(follows_space=is_spaced) for u in units[:1]] + units[1:]
            unknown = [span for span in sentence.spans if span.kind is Kind.MARK]
            spans += shifted(unknown, sentence.start)
            flags.update(own, ["cut"] if sentence.is_cut else [], ["copied"] if unknown else [])
        units = [unit for each in parts.values() for unit in each]
        if marks := [span for span in spans if isinstance(span, Mark)]:
            units = Placer(line.bare.text, parts, marks).units()
        if line.bare.spans and (mended := as_format_string(units, line.bare)) != units:
            units, flags = mended, flags | {"repaired"}
        return units, [flag for flag in _FLAGS if flag in flags]


def _rendered(units: Sequence[Unit], line: Line) -> tuple[str, list[tuple[int, int]]]:
    """The translation's text, and its word alignment with the line."""
    starts = [0, *(space.end() for space in re.finditer(r"\s+", line.text))]
    origins, text, word, bullets = line.bare.origins, "", -1, len(line.before.split())
    links: set[tuple[int, int]] = set()
    for unit in units:
        text += " " * (bool(text) and unit.follows_space)
        first, count = word + (not text[-1:].strip()), len(unit.text.split())
        text += unit.text
        word = first + count - 1 if count else word
        for source in {bisect_right(starts, origins[origin]) - 1 for origin in unit.origins}:
            # A span of several words keeps their order.
            links.update((min(source + n, len(starts) - 1), first + n) for n in range(count))
    alignment = [(n, n) for n in range(bullets)] + [(a + bullets, b + bullets) for a, b in links]
    return line.before + text + line.after, sorted(alignment)
