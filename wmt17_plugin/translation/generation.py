"""Raw lines to the input of fairseq-generate, and its output back to raw lines. Needs no torch."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import islice
from typing import NamedTuple

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.streaming import with_progress
from wmt17_plugin.text.encoder import LineEncoder
from wmt17_plugin.text.source import (
    LONGEST_SENTENCE,
    UNKNOWN,
    needs_translating,
    pieces_of,
    prepare_source,
)
from wmt17_plugin.text.target import render, restore
from wmt17_plugin.translation.sentences import Sentence, sentences_of, translation_of

_RESULT = re.compile(r"([STHDPA])-(\d+)\t(.*)")


class _Hypothesis(NamedTuple):
    sentence: int  # its place in the data-bin
    source_length: int
    pieces: list[str]
    attended: list[int]


def encode_sources(
    lines: Iterable[str], encoder: LineEncoder, blank_above: int = 0
) -> Iterator[str]:
    """The pieces of each sentence, for fairseq-preprocess. A long line gives several.

    `blank_above` is for back-translation, whose lines become training pairs as they are: no line
    is split, and one with more pieces than that is taken as blank.
    """
    for line in lines:
        for sentence in _sentences(line, encoder, blank_above):
            yield " ".join(pieces_of(sentence))


def collect_translations(
    output: Iterable[str],
    lines: Sequence[str],
    encoders: Sequence[LineEncoder],
    blank_above: int = 0,
) -> list[str]:
    """A translation for each of `lines`, from fairseq-generate's `output` for `encode_sources`.

    fairseq prints by length, drops what it skips and translates an empty line into words. This
    restores the order and accounts for every sentence. fairseq's log lines go on to stderr.
    """
    encoder, target = encoders
    split = [_sentences(line, encoder, blank_above) for line in lines]
    hypotheses: Iterable[_Hypothesis]
    hypotheses = with_progress(_hypotheses(output), "translating", sum(map(len, split)))
    if any(len(line) > 1 for line in split):
        # A stored work folder's data-bin may be from a release that did not split long lines.
        hypotheses = list(hypotheses)
        if any(each.source_length > LONGEST_SENTENCE for each in hypotheses):
            split = [[prepare_source(line, encoder)] for line in lines]
    sentences = [sentence for line in split for sentence in line]
    best: dict[int, str] = {}
    for place, _, pieces, attended in hypotheses:
        if blank_above and needs_translating(sentences[place]):
            # If the model wrote only marks, a blank is left out of training. A copy would not be.
            units = restore(sentences[place], pieces, attended, target)
        else:
            units = translation_of(sentences[place], pieces, attended, target)
        best.setdefault(place, render([units])[0])
    _require_all(best, sentences)
    texts = (best[place] for place in range(len(sentences)))
    return [" ".join(filter(None, islice(texts, len(line)))) for line in split]


def fit_pieces(lines: Iterable[str], blank_above: int) -> Iterator[str]:
    """`encode_sources` for lines that are in the model's pieces already."""
    for line in lines:
        pieces = [UNKNOWN if piece == "<pad>" else piece for piece in line.split()]
        yield " ".join(pieces) if len(pieces) <= blank_above else ""


def collect_pieces(output: Iterable[str], lines: Iterable[str], blank_above: int) -> list[str]:
    """`collect_translations` for `fit_pieces`. The translations stay in pieces."""
    sources, best = list(fit_pieces(lines, blank_above)), dict[int, str]()
    results = (result for result in _results(output) if result[1] == "H")
    for result in with_progress(results, "translating", len(sources)):
        best.setdefault(int(result[2]), " ".join(result[3].split()[1:]))  # after the score
    _require_all(best, sources)
    return [best[place] if source else "" for place, source in enumerate(sources)]


def _results(output: Iterable[str]) -> Iterator[re.Match[str]]:
    for line in output:
        if result := _RESULT.match(line):
            yield result
        else:
            print(line, file=sys.stderr)


def _require_all(translated: Sized, sentences: Sized) -> None:
    if len(translated) != len(sentences):
        raise UserError(f"fairseq-generate translated {len(translated)} lines of {len(sentences)}.")


def _sentences(line: str, encoder: LineEncoder, blank_above: int) -> list[Sentence]:
    if not blank_above:
        return sentences_of(line, encoder)
    whole = prepare_source(line, encoder)
    return [whole if len(pieces_of(whole)) <= blank_above else []]


def _hypotheses(output: Iterable[str]) -> Iterator[_Hypothesis]:
    source_length = 0
    pieces: list[str] = []
    for result in _results(output):
        if result[1] == "S":
            source_length = len(result[3].split())
        elif result[1] == "H":
            pieces = result[3].split()[1:]  # after the score
        elif result[1] == "A":
            attended = [int(link.partition("-")[0]) for link in result[3].split()]
            # fairseq's own task aligns a <s> that a poor model wrote, but does not print it.
            yield _Hypothesis(int(result[2]), source_length, pieces, attended[: len(pieces)])
