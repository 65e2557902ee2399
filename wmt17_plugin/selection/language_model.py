"""Cross-entropy under an n-gram model, queried with kenlm."""

import math
import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.selection.kneser_ney import END, START, UNKNOWN, estimate

MIN_ORDER, MAX_ORDER = 2, 6  # what kenlm's default build reads

# Words reach us lowercased, so none can collide with these capitals.
_ESCAPES = {word: f"LITERAL{word}" for word in (START, END, UNKNOWN)}
_BITS_PER_LOG10 = math.log2(10)


class LanguageModel:
    def __init__(self, path: Path) -> None:
        """Load an ARPA or binary model."""
        try:
            import kenlm  # here, so that the plugin's other parts load without it
        except ImportError:
            raise UserError("Selection needs kenlm. Run: pip install kenlm") from None
        config = kenlm.Config()
        config.show_progress = False
        config.arpa_complain = kenlm.ARPALoadComplain.NONE
        try:
            self._log10: Callable[[bytes], float] = kenlm.Model(os.fsencode(path), config).score
        except (OSError, UnicodeError):
            raise UserError(
                f"kenlm cannot read {path}. Give an ARPA or kenlm binary model of order "
                f"{MIN_ORDER} to {MAX_ORDER}."
            ) from None

    @classmethod
    def train(
        cls, sentences: Iterable[Sequence[str]], order: int, vocabulary: Collection[str] | None
    ) -> "LanguageModel":
        """Words outside `vocabulary` become a placeholder, whose n-grams are learnt like any.

        It is spelt <unk>, so that kenlm itself maps words to it, at no cost.
        """
        listed = _spell(sorted(vocabulary or ()), None)
        model = estimate((_spell(words, vocabulary) for words in sentences), order, listed)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".arpa") as arpa:
            model.write_arpa(arpa.file)  # type: ignore[arg-type]
            arpa.flush()
            return cls(Path(arpa.name))

    def cross_entropy(self, text: str) -> float:
        """Bits a word, the end of the sentence included. The words have single spaces between."""
        return self._log10(_escaped(text)) * _bits_a_word(text)

    def cross_entropy_above(self, other: "LanguageModel", text: str) -> float:
        """Our cross-entropy less the other model's."""
        escaped = _escaped(text)
        return (self._log10(escaped) - other._log10(escaped)) * _bits_a_word(text)


def _bits_a_word(text: str) -> float:
    """The factor on a sentence's log10 probability."""
    return -_BITS_PER_LOG10 / (text.count(" ") + 2)


def _escaped(text: str) -> bytes:
    return (" ".join(_spell(text.split(), None)) if "<" in text else text).encode()


def _spell(words: Sequence[str], vocabulary: Collection[str] | None) -> list[str]:
    if vocabulary is None:
        return [_ESCAPES.get(word, word) for word in words]
    return [_ESCAPES.get(word, word) if word in vocabulary else UNKNOWN for word in words]
