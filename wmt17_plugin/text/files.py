"""Learning a text model from a user's files, and encoding and decoding a file or stdin."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.files import LONGEST_ENCODED_LINE, TextFile
from wmt17_plugin.io.lines import lines_of, normalise
from wmt17_plugin.io.names import Side
from wmt17_plugin.io.segments import locate, read_segments
from wmt17_plugin.io.streaming import map_in_order, with_progress
from wmt17_plugin.languages.codes import language_of
from wmt17_plugin.text.learning import learn_text_model
from wmt17_plugin.text.model import TextModel, require_replaceable
from wmt17_plugin.text.tokeniser import moses_tokens

# Corpus statistics, as in the paper's Table 1.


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


def learn_from_files(
    corpora: Sequence[tuple[str, Path]],
    merges: int,
    out: Path,
    split_compounds: list[str] | None,
    joined_dictionary: bool,
    encoding: str,
    workers: int,
) -> TextModel:
    """Each corpus is a language and a file. A table is named once for each of its languages."""
    require_replaceable(out)

    def lines(wanted: str) -> Iterator[str]:
        for lang, path in corpora:
            if lang == wanted:
                other = next((k for k, each in corpora if each == path and k != lang), None)
                yield from read_segments(path, Side(lang, other_lang=other), encoding)

    text = {lang: lines(lang) for lang, _ in corpora}
    for lang in split_compounds or ():
        if lang not in text:
            raise UserError(f"--split-compounds names {lang}, but no --corpus has that language.")
    model = learn_text_model(text, merges, split_compounds, joined_dictionary, workers)
    model.save(out)
    return model


def encode_file(
    text_model: Path, lang: str, source: Path | None, encoding: str, workers: int
) -> Iterator[str]:
    encoder = TextModel.load(text_model).encoder(lang)
    if source is None and sys.stdin.isatty():
        workers = 1  # answer each line as it is typed
    lines = read_segments(source, Side(lang), encoding)
    return map_in_order(lambda line: " ".join(encoder.encode(line)), lines, workers)


def decode_file(text_model: Path, lang: str, source: Path | None, encoding: str) -> Iterator[str]:
    encoder = TextModel.load(text_model).encoder(lang)
    file = TextFile(source, encoding, longest_line=LONGEST_ENCODED_LINE)
    return (encoder.decode(line.split()) for line in lines_of(locate(file, Side(lang))))
