"""Training pairs from which a model learns to copy the stand-ins."""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import cycle

from wmt17_plugin.protect.markup import MARKUP
from wmt17_plugin.protect.numbers import Numbers
from wmt17_plugin.protect.span import Kind, Passage, Span
from wmt17_plugin.text.encoder import LineEncoder
from wmt17_plugin.text.model import TextModel
from wmt17_plugin.text.words import whole_words

# What a model reads in place of a span, and is likely to copy.


# A model can be trained to copy these. They are letters without case of Linear B, so
# that every step of a text model takes each for a word, and real text has none.
LEARNT = {
    Kind.NAME: "\U00010000\U00010001\U00010002\U00010003",
    Kind.NUMBER: "\U00010005\U00010006\U00010007\U00010008",
}
ALL_LEARNT = "".join(LEARNT.values())
# For any other model. Many languages spell these alike, and no such number is an hour, or
# so round that a model would rather write it as a word.
_NAMES = "Tom John Paul Peter David Bob Jim Anna Obama Trump Google Microsoft Boston London Paris"
_NUMBERS = [str(number) for number in range(25, 100) if number % 10]
_MOST = 4


class StandIns:
    def __init__(self, encoders: list[LineEncoder], counts: list[Mapping[str, int]]) -> None:
        """Of the source and the target. `counts` say how often training saw each piece."""
        self._sides = list(zip(encoders, counts, strict=True))

    def for_kind(self, kind: Kind, sentence: str) -> list[str]:
        """The best first, without those that the sentence has itself."""
        pool = self._numbers if kind is Kind.NUMBER else self._names or self._numbers[::-1]
        return [each for each in pool if each.lower() not in sentence.lower()]

    def for_spans(self, spans: Sequence[Span], sentence: str) -> dict[Span, str]:
        """A mark's is empty."""
        found = dict.fromkeys(spans, "")
        for kinds in ([Kind.NUMBER], [Kind.NAME, Kind.TERM]) if spans else ():
            alike = (span for span in spans if span.kind in kinds)
            found.update(zip(alike, cycle(self.for_kind(kinds[0], sentence))))
        return found

    @cached_property
    def _names(self) -> list[str]:
        return self._learnt(Kind.NAME) or self._commonest(_NAMES.split(), most_pieces=1)

    @cached_property
    def _numbers(self) -> list[str]:
        return self._learnt(Kind.NUMBER) or self._commonest(_NUMBERS, most_pieces=3)

    def _learnt(self, kind: Kind) -> list[str]:
        return [c for c in LEARNT[kind] if all(c in encoder.known for encoder, _ in self._sides)]

    def _commonest(self, words: Sequence[str], most_pieces: int) -> list[str]:
        ranks = {}
        for word in words:
            sides = [(encoder.encode(word), encoder, counts) for encoder, counts in self._sides]
            length = max(len(pieces) for pieces, _, _ in sides)
            if length <= most_pieces and all(e.known.issuperset(pieces) for pieces, e, _ in sides):
                seen = min(counts.get(p, 0) for pieces, _, counts in sides for p in pieces)
                if seen or length > 1:
                    ranks[word] = (length, -seen)
        return sorted(ranks, key=ranks.__getitem__)[: 2 * _MOST]


# The shares of pairs that get them. The rest teach the model to read such text as it is.
_WITH_SPANS, _WITH_NAMES = 0.3, 0.12
_NAME = re.compile(r"(?<![\w'’])[^\W\d_a-z]\w{2,}(?: [^\W\d_a-z]\w{2,}){0,2}")


def with_stand_in_entries(model: TextModel) -> TextModel:
    entries = dict.fromkeys(ALL_LEARNT, 1)
    return replace(model, dictionaries={k: {**d, **entries} for k, d in model.dictionaries.items()})


def has_stand_in_entries(model: TextModel) -> bool:
    return all(entry in each for each in model.dictionaries.values() for entry in ALL_LEARNT)


def with_stand_ins(pair: Sequence[str], numbers: Numbers, rng: random.Random) -> tuple[str, ...]:
    """In some pairs, what both sides have alike becomes a stand-in. Names stand for rare words."""
    if (draw := rng.random()) >= _WITH_SPANS:
        return tuple(pair)
    source, target = pair
    copied = [m for m in MARKUP.finditer(source) if m["address"] or m["placeholder"]]
    whole = Passage.of(source, (Span(*m.span(), Kind.NAME, m[0]) for m in copied))
    spans = list((whole := whole.with_numbers(numbers)).spans)
    if draw < _WITH_NAMES:
        for name in _NAME.finditer(whole.masked()):
            text = name[0] if name[0] in target else name[0].split()[-1]
            if text[0].isupper():
                spans.append(Span(name.end() - len(text), name.end(), Kind.NAME, text))
    unused = {kind: rng.sample(pool, len(pool)) for kind, pool in LEARNT.items()}
    for span in sorted(spans, key=lambda span: -span.start):
        matches = list(whole_words(span.written, target))
        is_single = source.count(source[span.start : span.end]) == len(matches) == 1
        if is_single and unused.get(span.kind):  # a lone digit has none
            stand_in = unused[span.kind].pop()
            source = source[: span.start] + stand_in + source[span.end :]
            target = target[: matches[0][0]] + stand_in + target[matches[0][1] :]
    return source, target
