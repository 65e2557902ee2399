"""Placeholders: what a model reads in place of a protected span, and is likely to copy.

Any model copies a common name or a short number, so those serve. With `text.stand_ins`, the recipe
adds eight letters to the dictionaries and teaches the model to copy those instead.
"""

import random
import re
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path

from wmt17_plugin.protect.markup import MARKUP
from wmt17_plugin.protect.numbers import Numbers
from wmt17_plugin.protect.span import Kind, Passage, Span
from wmt17_plugin.text.encoder import LineEncoder
from wmt17_plugin.text.model import TextModel
from wmt17_plugin.text.tokeniser import whole_words

# These are letters of Linear B. They have no case, every step of a text model takes each for a
# word, and real text has none.
_LEARNT = {
    Kind.NAME: "\U00010000\U00010001\U00010002\U00010003",
    Kind.NUMBER: "\U00010005\U00010006\U00010007\U00010008",
}
LEARNT_LETTERS = "".join(_LEARNT.values())
# Many languages spell these alike. No such number is an hour, or so round that a model would
# rather write it as a word.
_NAMES = "Tom John Paul Peter David Bob Jim Anna Obama Trump Google Microsoft Boston London Paris"
_NUMBERS = [str(number) for number in range(25, 100) if number % 10]
_MOST_OF_A_KIND = 8
# The fractions of training pairs that get placeholders. The rest teach the model such text itself.
_WITH_SPANS, _WITH_NAMES = 0.3, 0.12
_NAME = re.compile(r"(?<![\w'’])[^\W\d_a-z]\w{2,}(?: [^\W\d_a-z]\w{2,}){0,2}")


class Placeholders:
    """The placeholders that suit one model."""

    def __init__(self, encoders: list[LineEncoder], counts: list[Mapping[str, int]]) -> None:
        """Both are for the source and the target. `counts` say how often training saw a subword."""
        self._sides = list(zip(encoders, counts, strict=True))
        self._names = self._best(_LEARNT[Kind.NAME], _NAMES.split(), most_subwords=1)
        self._numbers = self._best(_LEARNT[Kind.NUMBER], _NUMBERS, most_subwords=3)

    def for_kind(self, kind: Kind, sentence: str) -> list[str]:
        """The best first, without those that the sentence has itself."""
        pool = self._numbers if kind is Kind.NUMBER else self._names or self._numbers[::-1]
        return [each for each in pool if each.lower() not in sentence.lower()]

    def for_spans(self, spans: Sequence[Span], sentence: str) -> dict[Span, str]:
        """A placeholder for each span. That of a mark is empty."""
        found = dict.fromkeys(spans, "")
        for kinds in ([Kind.NUMBER], [Kind.NAME, Kind.TERM]) if spans else ():
            alike = (span for span in spans if span.kind in kinds)
            found.update(zip(alike, cycle(self.for_kind(kinds[0], sentence))))
        return found

    def _best(self, letters: str, words: Sequence[str], most_subwords: int) -> list[str]:
        """The letters if the model has learnt them, and else the words that it knows best."""
        if learnt := [c for c in letters if all(c in encoder.known for encoder, _ in self._sides)]:
            return learnt
        ranks = {}
        for word in words:
            sides = [(encoder.encode(word), encoder, counts) for encoder, counts in self._sides]
            length = max(len(subwords) for subwords, _, _ in sides)
            if length <= most_subwords and all(e.known.issuperset(own) for own, e, _ in sides):
                seen = min(counts.get(each, 0) for own, _, counts in sides for each in own)
                if seen or length > 1:
                    ranks[word] = (length, -seen)
        return sorted(ranks, key=ranks.__getitem__)[:_MOST_OF_A_KIND]


def with_placeholders(sentence: Passage, placeholders: Mapping[Span, str]) -> Passage:
    """Replace the spans. A placeholder touches no word, except that a number may have an ending."""
    text, edits = sentence.text, []
    for span, new in placeholders.items():
        before, after = text[: span.start][-1:].isalnum(), text[span.end : span.end + 1].isalnum()
        if new:
            has_ending = new.isdigit() and text[span.end : span.end + 1].isalpha()
            new = " " * before + new + " " * (after and not has_ending)
        edits.append((span.start, span.end, new or " " * (before and after)))
    return sentence.edited(edits)


def add_placeholders(text_model: Path, /) -> None:
    """Add the letters that can be learnt to a stored text model's dictionaries."""
    model, entries = TextModel.load(text_model), dict.fromkeys(LEARNT_LETTERS, 1)
    dictionaries = {lang: {**own, **entries} for lang, own in model.dictionaries.items()}
    TextModel(model.segmenter, dictionaries).save(text_model)


def teach_placeholders(
    source: str, target: str, numbers: Numbers, rng: random.Random
) -> tuple[str, str]:
    """In some training pairs, put a learnt placeholder in place of what both sides have once.

    In fewer pairs names are replaced too. They play the part of the rare words in a user's text.
    """
    if (draw := rng.random()) >= _WITH_SPANS:
        return source, target
    copied = [m for m in MARKUP.finditer(source) if m["address"] or m["variable"]]
    whole = Passage.of(source, (Span(*m.span(), Kind.NAME, m[0]) for m in copied))
    spans = list((whole := whole.with_numbers(numbers)).spans)
    if draw < _WITH_NAMES:
        for name in _NAME.finditer(whole.masked()):
            text = name[0] if name[0] in target else name[0].split()[-1]
            if text[0].isupper():
                spans.append(Span(name.end() - len(text), name.end(), Kind.NAME, text))
    unused = {kind: rng.sample(pool, len(pool)) for kind, pool in _LEARNT.items()}
    for span in sorted(spans, key=lambda span: -span.start):
        matches = list(whole_words(span.written, target))
        is_single = source.count(source[span.start : span.end]) == len(matches) == 1
        if is_single and unused.get(span.kind):  # a lone digit has no placeholder
            placeholder = unused[span.kind].pop()
            source = source[: span.start] + placeholder + source[span.end :]
            target = target[: matches[0][0]] + placeholder + target[matches[0][1] :]
    return source, target
