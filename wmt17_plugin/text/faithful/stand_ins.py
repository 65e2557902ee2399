"""What a model reads in place of a span, and is likely to copy."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import cycle

from wmt17_plugin.text.encoder import LineEncoder
from wmt17_plugin.text.faithful.span import Kind, Span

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
