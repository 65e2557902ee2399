"""What the segmenters of other tools share. A user's data-bin was made with one of them."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise

from wmt17_plugin.io.lines import normalise
from wmt17_plugin.text.encoder import STAND_IN, LineEncoder, Segmented, Spelt

_FURTHEST_SKIP = 20  # characters that a tokeniser may have dropped or rewritten


class ImportedEncoder(LineEncoder):
    def __init__(self, known: Collection[str]) -> None:
        super().__init__(known)
        # Corpora are often lowercased before they are segmented, as in fairseq's IWSLT example.
        words = [word for piece in known if (word := piece.strip("@▁")).isalpha()]
        self._is_lowercased = any(map(str.islower, words)) and "".join(words).islower()

    @abstractmethod
    def _segment(self, text: str) -> list[Segmented]: ...

    @abstractmethod
    def _join(self, pieces: Sequence[str]) -> list[Segmented]: ...

    def encode(self, line: str) -> list[str]:
        return [piece for token in self._segment(normalise(line)) for piece in token.pieces]

    def decode(self, pieces: Iterable[str]) -> str:
        tokens = self._join(list(pieces))
        return "".join(f" {t.text}" if t.follows_space else t.text for t in tokens).strip()

    def tokens(self, line: str) -> Iterator[Segmented]:
        before = ""
        for number, stretch in enumerate(line.split(STAND_IN)):
            if number:
                yield Segmented(STAND_IN, (), before.endswith(" "))
            if tokens := self._segment(stretch.strip()):
                yield tokens[0]._replace(follows_space=stretch.startswith(" "))
                yield from tokens[1:]
            before = stretch

    def spell(self, pieces: Sequence[str]) -> list[Spelt]:
        tokens, spelt, start = self._join(pieces), [], 0
        for token in tokens:
            spelt.append(
                Spelt(token.text, False, False, [*range(start, start + len(token.pieces))])
            )
            start += len(token.pieces)
        # As with our joiner, it is the punctuation that clings: a word beside it can be replaced.
        for (left, right), token in zip(pairwise(spelt), tokens[1:], strict=True):
            if not token.follows_space:
                left.joins_right = right.text[:1].isalnum() and not left.text[-1:].isalnum()
                right.joins_left = not left.joins_right
        return spelt

    def _as_trained(self, text: str) -> str:
        return text.lower() if self._is_lowercased else text


def texts_in(line: str, tokens: Iterable[tuple[str, Sequence[str]]]) -> list[Segmented]:
    """Give each text, with its pieces, the space that it has before it in `line`."""
    found, position = [], 0
    for text, pieces in tokens:
        start = line.find(text, position, position + len(text) + _FURTHEST_SKIP)
        found.append(Segmented(text, pieces, start < 0 or " " in line[position:start]))
        position = position if start < 0 else start + len(text)
    return found
