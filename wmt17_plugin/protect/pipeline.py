"""The path of a line through a translation, in three calls: `prepare`, `search` and `finish`.

The caller supplies the model's search. `Translator` runs one on demand. The recipe and
`--bpe wmt17` let fairseq search first, and then hand in what it found.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from wmt17_plugin.io.lines import normalise
from wmt17_plugin.languages.codes import language_of
from wmt17_plugin.protect.glossary import Glossary
from wmt17_plugin.protect.hypothesis import Check, CheckedHypothesis, Output
from wmt17_plugin.protect.markup import BULLETS, GAP, strip_markup
from wmt17_plugin.protect.numbers import Numbers
from wmt17_plugin.protect.placeholders import Placeholders
from wmt17_plugin.protect.placing import Translation, assemble
from wmt17_plugin.protect.source import LONGEST_SENTENCE, Line, Query, Sentence, SourceEncoder
from wmt17_plugin.protect.span import Kind, Mark, Passage
from wmt17_plugin.text.case import in_capitals
from wmt17_plugin.text.model import TextModel
from wmt17_plugin.text.tokeniser import moses_tokens
from wmt17_plugin.text.typography import Typography, is_in_capitals

_SPACE = " \t\r\n\u00a0\u3000"
_UNSPACED = ("zh", "ja")  # which put no space between sentences
_SENTENCE_END = re.compile(
    r"(?<![.!?…])(?P<stop>[.!?…؟।۔]+)[\"'”“’‘»«)\]]* (?=[^\w\0]{0,3}(?P<next>\w{1,20}|\0))"
    r"|[。！？]+[」』”’）]* ?(?=.)(?![。！？」』”’）])"
)
_LONGEST_ABBREVIATION = 20
# What may be an abbreviation. Before a number it is any short word, as in "Sept. 11". Before a word
# it is one that ends in two consonants, as "Mt." does, or an ordinal.
_BEFORE_A_NUMBER = re.compile(r"\W?[^\W\d]{2,6}")
_BEFORE_A_WORD = re.compile(r"(?i)\W?(?:[a-z]{0,2}[b-df-hj-np-tv-xz]{2}|\d{3})")

Beams = dict[Sentence, list[CheckedHypothesis]]  # the chosen hypotheses of each, best first
SearchFunction = Callable[[list[Query]], Iterable[Sequence[Output]]]  # gives a beam for each query


@dataclass(frozen=True)
class Rules:
    glossary: Glossary = field(default_factory=Glossary)
    protected: Sequence[re.Pattern[str]] = ()
    splits: bool = True  # whether a line is split into sentences
    longest: float = LONGEST_SENTENCE  # a sentence of more subwords is cut
    searches_once: bool = False  # whether a line must be one source, with no second variant
    keeps_numbers: bool = True  # whether numbers are checked
    keeps_typography: bool = False  # whether forms that the model knows stay: for its target text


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
        batch_size: Callable[[int], int] = lambda _: 1 << 30,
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

    def finish(self, line: Line, beams: Beams) -> list[Translation]:
        """The line's translations, best first. The nth joins each sentence's nth, or its last."""
        own = {sentence: beams[sentence] for sentence in line.sentences if sentence.variants}
        ranks = range(max(map(len, own.values()), default=1))
        chosen = ({each: beam[min(n, len(beam) - 1)] for each, beam in own.items()} for n in ranks)
        return [assemble(line, each, self._languages[1] not in _UNSPACED) for each in chosen]

    def _sentences(self, bare: Passage) -> Iterator[Sentence]:
        lang, rules = self._languages[0], self._rules
        whole = Passage.of(bare.text, (span for span in bare.spans if span.kind is not Kind.MARK))
        whole = whole.adding(rules.glossary.find(whole.masked(), lang))
        ends = (span for span in bare.spans if isinstance(span, Mark) and span.ends_sentence)
        cuts = [span.start for span in ends if rules.splits or span.written.isspace()]
        if rules.splits:
            cuts += _sentence_starts(whole.masked(but=Kind.SIGN), lang, self.typography)
        for part in whole.parts(cuts):
            if self._numbers and re.search(r"\d", part.text):
                part = part.with_numbers(self._numbers)
            free = part.masked(but=Kind.SIGN)
            usual = part.edited(self.typography.recasings(free))
            shouts = usual.text != part.text and is_in_capitals(free)  # and is not just an acronym
            recase = partial(in_capitals, lang=self._languages[1]) if shouts else str
            yield from self._source.sentences(usual, recase)


def _sentence_starts(text: str, lang: str, typography: Typography) -> Iterator[int]:
    """Where each sentence after the first begins. NUL stands for text that is never cut.

    sacremoses knows each language's common abbreviations, and the model's dictionary shows the
    rest. A word that is usually in lowercase begins a sentence if it has a capital, and a short
    word that the model does not know is likely to be an abbreviation.
    """
    has_no_capitals = text.replace("I", "").islower()  # as in a chat
    for end in _SENTENCE_END.finditer(text):
        if not end["stop"]:
            yield end.end()
        elif has_no_capitals or not end["next"][0].islower():
            before = text[max(0, end.start() - _LONGEST_ABBREVIATION) : end.start()].split(" ")[-1]
            if end["stop"] != "." or _is_full_stop(before, end["next"], lang, typography):
                yield end.end()


def _is_full_stop(word: str, after: str, lang: str, typography: Typography) -> bool:
    """Whether the dot between the two words ends a sentence, and not only an abbreviation."""
    word = word.capitalize() if word.isupper() else word
    is_a_number = after[0].isdigit()
    is_listed = moses_tokens(f"{word}. {'1' if is_a_number else 'X'}", lang)[-2] != "."
    looks_abbreviated = (_BEFORE_A_NUMBER if is_a_number else _BEFORE_A_WORD).fullmatch(word)
    if "\0" in word or not (is_listed or (looks_abbreviated and not typography.is_common(word))):
        return True
    is_a_title = word.istitle() and word.isalpha() and len(word) > 1  # Mr. Brown
    return len(after) > 1 and not is_a_title and typography.is_usually_lowercase(after)
