"""Raw lines to the input of fairseq-generate, and its output back to raw lines. Needs no torch."""

import math
import re
import sys
from collections.abc import Iterable, Iterator, Sized
from itertools import islice

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import normalise
from wmt17_plugin.io.streaming import with_progress
from wmt17_plugin.protect.hypothesis import Output
from wmt17_plugin.protect.pipeline import Line, Pipeline, Rules, choose
from wmt17_plugin.protect.source import Reading
from wmt17_plugin.text.model import TextModel

_RESULT = re.compile(r"([STHDPA])-(\d+)\t(.*)")
# Its lines become training pairs as they are. One with other numbers is dropped, not repaired.
_BACK_TRANSLATION = Rules(splits=False, longest=math.inf, has_one_reading=True, keeps_numbers=False)


class RawLines:
    """Every reading of every sentence is a line for fairseq, so that one search serves them all."""

    def __init__(self, text_model: TextModel, source_lang: str, blank_above: int = 0) -> None:
        """`blank_above` is for back-translation: a line of more pieces is taken as blank."""
        rules = _BACK_TRANSLATION if blank_above else Rules()
        self._pipeline = Pipeline(text_model, text_model.direction_from(source_lang), rules)
        self._blank_above = blank_above

    def encode(self, lines: Iterable[str]) -> Iterator[str]:
        """For fairseq-preprocess, which needs a line even if there is nothing to translate."""
        for line in map(self._prepare, lines):
            yield from [" ".join(reading.pieces) for reading in _readings(line)] or [""]

    def collect(self, output: Iterable[str], lines: Iterable[str]) -> list[str]:
        """A translation for each of `lines`, from fairseq-generate's `output` for `encode`.

        fairseq prints by length, drops what it skips and translates an empty line into words. This
        restores the order and accounts for every sentence. fairseq's log lines go on to stderr.
        """
        prepared = list(map(self._prepare, lines))
        count, best = sum(len(_readings(line)) or 1 for line in prepared), dict[int, Output]()
        for place, written in with_progress(_hypotheses(output), "translating", count):
            best.setdefault(place, written)
        _require_all(best, range(count))
        found = (best[place] for place in range(count))
        return [self._finish(line, islice(found, len(_readings(line)) or 1)) for line in prepared]

    def _prepare(self, line: str) -> Line:
        prepared = self._pipeline.prepare(normalise(line))
        if any(0 < self._blank_above < len(reading.pieces) for reading in _readings(prepared)):
            return self._pipeline.prepare("")
        return prepared

    def _finish(self, line: Line, found: Iterable[Output]) -> str:
        results, chosen = iter(list(found)), []
        for sentence in line.sentences:
            drafts = [self._pipeline.draft(sentence, r, next(results)) for r in sentence.readings]
            chosen.append(drafts[choose(drafts)] if drafts else None)
        if self._blank_above and _readings(line) and not any(chosen):
            return ""  # the model wrote only marks. A blank is left out of training; a copy is not
        return self._pipeline.finish(line, chosen).text


def _readings(line: Line) -> list[Reading]:
    return [reading for sentence in line.sentences for reading in sentence.readings]


def fit_pieces(lines: Iterable[str], blank_above: int) -> Iterator[str]:
    """`RawLines.encode` for lines that are in the model's pieces already."""
    for line in lines:
        pieces = ["<unk>" if piece == "<pad>" else piece for piece in line.split()]
        yield " ".join(pieces) if len(pieces) <= blank_above else ""


def collect_pieces(output: Iterable[str], lines: Iterable[str], blank_above: int) -> list[str]:
    """`RawLines.collect` for `fit_pieces`. The translations stay in pieces."""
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


def _hypotheses(output: Iterable[str]) -> Iterator[tuple[int, Output]]:
    """Each with its place in the data-bin."""
    pieces, scores = list[str](), list[float]()
    for result in _results(output):
        if result[1] == "H":
            pieces = result[3].split()[1:]  # after the score
        elif result[1] == "P":
            scores = [float(bits) * math.log(2) for bits in result[3].split()]
        elif result[1] == "A":
            attended = [int(link.partition("-")[0]) for link in result[3].split()]
            # fairseq's own task aligns a <s> that a poor model wrote, but does not print it.
            yield int(result[2]), Output(pieces, attended[: len(pieces)], scores)
