"""Cross-entropy under an n-gram model, queried with kenlm."""

import math
import os
import tempfile
from collections.abc import Collection, Iterable, Sequence
from itertools import repeat
from pathlib import Path

import kenlm

from wmt17_plugin.errors import UserError
from wmt17_plugin.selection.kneser_ney import END, START, UNKNOWN, estimate

MIN_ORDER, MAX_ORDER = 2, 6  # what kenlm's default build reads

# Words reach us lowercased, so none can collide with these capitals.
PLACEHOLDER = "RARE"
_ESCAPES = {word: f"LITERAL{word}" for word in (START, END, UNKNOWN)}
_BITS_PER_LOG10 = math.log2(10)


class LanguageModel:
    def __init__(self, path: Path, vocabulary: Collection[str] | None = None) -> None:
        """Load an ARPA or binary model. Words outside `vocabulary` count as the placeholder."""
        config = kenlm.Config()
        config.show_progress = False
        config.arpa_complain = kenlm.ARPALoadComplain.NONE
        try:
            self._model = kenlm.Model(os.fsencode(path), config)
        except (OSError, UnicodeError):
            raise UserError(
                f"kenlm cannot read {path}. Give an ARPA or kenlm binary model of order "
                f"{MIN_ORDER} to {MAX_ORDER}."
            ) from None
        self._spellings = None
        if vocabulary is not None:
            self._spellings = {word: _ESCAPES.get(word, word).encode() for word in vocabulary}

    @classmethod
    def train(
        cls, sentences: Iterable[Sequence[str]], order: int, vocabulary: Collection[str] | None
    ) -> "LanguageModel":
        listed = [] if vocabulary is None else [PLACEHOLDER, *_spell(sorted(vocabulary), None)]
        model = estimate((_spell(words, vocabulary) for words in sentences), order, listed)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".arpa") as arpa:
            model.write_arpa(arpa.file)  # type: ignore[arg-type]
            arpa.flush()
            return cls(Path(arpa.name), vocabulary)

    def cross_entropy(self, words: Sequence[str]) -> float:
        """Bits a word, the end of the sentence included."""
        return self._bits(self._text(words)) / (len(words) + 1)

    def cross_entropy_above(self, other: "LanguageModel", words: Sequence[str]) -> float:
        """Our cross-entropy less that of a model with the same vocabulary."""
        text = self._text(words)
        return (self._bits(text) - other._bits(text)) / (len(words) + 1)

    def _text(self, words: Sequence[str]) -> bytes:
        if self._spellings is None:
            return " ".join(_spell(words, None)).encode()
        return b" ".join(map(self._spellings.get, words, repeat(PLACEHOLDER.encode())))

    def _bits(self, text: bytes) -> float:
        log10: float = self._model.score(text)
        return -log10 * _BITS_PER_LOG10


def _spell(words: Sequence[str], vocabulary: Collection[str] | None) -> list[str]:
    if vocabulary is None:
        return [_ESCAPES.get(word, word) for word in words]
    return [_ESCAPES.get(word, word) if word in vocabulary else PLACEHOLDER for word in words]
