"""Corpus statistics, as in the paper's Table 1."""

from collections.abc import Iterable
from dataclasses import dataclass

from wmt17_plugin.io.lines import normalise
from wmt17_plugin.io.streaming import map_in_order, with_progress
from wmt17_plugin.languages.codes import language_of
from wmt17_plugin.text.tokeniser import moses_tokens


@dataclass(frozen=True)
class CorpusStatistics:
    sentences: int
    words: int
    vocabulary: int
    mean_length: float


def corpus_statistics(lines: Iterable[str], lang: str, workers: int = 1) -> CorpusStatistics:
    """Words are cased Moses tokens, before any splitting. A blank line is no sentence."""
    sentences = words = 0
    vocabulary: set[str] = set()
    lines = with_progress(lines, f"counting {lang} words")
    language = language_of(lang)
    for tokens in map_in_order(lambda x: moses_tokens(normalise(x), language), lines, workers):
        sentences += bool(tokens)
        words += len(tokens)
        vocabulary.update(tokens)
    return CorpusStatistics(sentences, words, len(vocabulary), words / max(sentences, 1))
