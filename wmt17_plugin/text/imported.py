"""What the segmenters of other tools share. A user's data-bin was made with one of them."""

from collections.abc import Collection, Iterable, Sequence

from wmt17_plugin.io.lines import normalise
from wmt17_plugin.text.encoder import LineEncoder, Segmented

_FURTHEST_SKIP = 20  # characters that a tokeniser may have dropped or rewritten


class ImportedEncoder(LineEncoder):
    def __init__(self, known: Collection[str]) -> None:
        super().__init__(known)
        # Corpora are often lowercased before they are segmented, as in fairseq's IWSLT example.
        words = [word for piece in known if (word := piece.strip("@▁")).isalpha()]
        self._is_lowercased = any(map(str.islower, words)) and "".join(words).islower()

    def encode(self, line: str) -> list[str]:
        return [piece for token in self.tokens(normalise(line)) for piece in token.pieces]

    def decode(self, pieces: Iterable[str]) -> str:
        tokens = self.spell(list(pieces))
        return "".join(f" {t.text}" if t.follows_space else t.text for t in tokens).strip()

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
