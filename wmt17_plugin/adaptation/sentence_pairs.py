"""From lines and their translations to pairs of sentences, as the model reads them."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from wmt17_plugin.languages.identifier import is_sentence
from wmt17_plugin.text.faithful.pipeline import Pipeline, Rules
from wmt17_plugin.text.faithful.source import LONGEST_SENTENCE, Sentence, with_stand_ins
from wmt17_plugin.text.faithful.span import Kind, Passage
from wmt17_plugin.translation.folder import ModelFolder

LONGEST_PAIR = 250  # pieces a side: a batch of longer ones needs too much memory
_MOST_APART = 0.2  # as shares of their lines, two sentences' ends that belong together
_MOST_UNKNOWN = 0.5  # of a side's pieces


class Pair(NamedTuple):
    texts: Sequence[str]  # the source and the target, without tags
    pieces: Sequence[Sequence[str]]


class PairEncoder:
    def __init__(self, folder: ModelFolder, most_pieces: float) -> None:
        languages = folder.manifest.source_lang, folder.manifest.target_lang
        known, text_model = (folder.source.ids, folder.target.ids), folder.text_model
        rules = Rules(longest=math.inf, keeps_numbers=False)
        self._pipelines = [
            Pipeline(text_model, languages, rules, known),
            Pipeline(
                text_model, languages[::-1], replace(rules, keeps_typography=True), known[::-1]
            ),
        ]
        self._encoders, self._stand_ins = self._pipelines[0].encoders, self._pipelines[0].stand_ins
        self._longest = min(LONGEST_PAIR, most_pieces)

    def sentences(self, source: str) -> list[str]:
        return [sentence.text for sentence in self._pipelines[0].prepare(source).sentences]

    def pairs(self, source: str, target: str) -> Iterator[Pair]:
        """Sentence by sentence if those match. Otherwise the two are cut only where too long."""
        lines = zip(self._pipelines, (source, target), strict=True)
        work = [[pipeline.prepare(line).sentences for pipeline, line in lines]]
        while work:
            sides = work.pop()
            if _match(*sides):
                yield from (self._pair([[a], [b]]) for a, b in zip(*sides, strict=True))
                continue
            pair = self._pair(sides)
            fits = max(map(len, pair.pieces)) <= min(self._longest, 2 * LONGEST_SENTENCE)
            if fits or min(map(len, sides)) < 2:
                yield pair
            else:
                cuts = list(zip(sides, _common_boundary(*sides), strict=True))
                work += [[side[n:] for side, n in cuts], [side[:n] for side, n in cuts]]

    def rejection_reason(self, pair: Pair) -> str | None:
        if not all(pair.pieces):
            return "empty"
        if max(map(len, pair.pieces)) > self._longest:
            return "too long"
        if pair.texts[0] == pair.texts[1] and is_sentence(pair.texts[0]):
            return "untranslated"
        for encoder, pieces in zip(self._encoders, pair.pieces, strict=True):
            if sum(each not in encoder.known for each in pieces) > _MOST_UNKNOWN * len(pieces):
                return "mostly in unknown characters"
        return None

    def _pair(self, sides: Sequence[Sequence[Sentence]]) -> Pair:
        """A word that the model cannot read gets a stand-in if both sides have it, or is <unk>."""
        texts = [" ".join(sentence.text for sentence in side) for side in sides]
        sources, targets = (
            {span.written for each in side for span in each.spans if span.kind is Kind.NAME}
            for side in sides
        )
        unknown = sorted(filter(self._is_unknown, sources & targets))
        pool = self._stand_ins.for_kind(Kind.NAME, " ".join(texts)) if unknown else []
        stand_ins = dict(zip(unknown, pool, strict=False))
        readable = (" ".join(_readable(each, stand_ins) for each in side) for side in sides)
        return Pair(texts, [e.encode(x) for e, x in zip(self._encoders, readable, strict=True)])

    def _is_unknown(self, word: str) -> bool:
        return not all(each.known.issuperset(each.encode(word)) for each in self._encoders)


def _readable(sentence: Sentence, stand_ins: dict[str, str]) -> str:
    """Without the punctuation that the model does not know, which a translation gets by copying."""
    spans = (span for span in sentence.spans if span.kind is Kind.MARK or span.written in stand_ins)
    hidden = {span: stand_ins.get(span.written, "") for span in spans}
    return with_stand_ins(Passage.of(sentence.text), hidden).text


def _match(source: Sequence[Sentence], target: Sequence[Sentence]) -> bool:
    if not len(source) == len(target) > 0:
        return False
    ends = zip(_shares_done(source), _shares_done(target), strict=True)
    return all(abs(ours - theirs) <= _MOST_APART for ours, theirs in ends)


def _shares_done(sentences: Sequence[Sentence]) -> list[float]:
    """Of their text, at the end of each but the last."""
    *ends, whole = accumulate(len(each.text) + 1 for each in sentences)
    return [end / whole for end in ends]


def _common_boundary(source: Sequence[Sentence], target: Sequence[Sentence]) -> tuple[int, int]:
    """The numbers of sentences after which the most alike shares of the two lines are done."""
    ours, theirs = _shares_done(source), _shares_done(target)
    near = (
        (abs(share - theirs[m]), n + 1, m + 1)
        for n, share in enumerate(ours)
        for m in (bisect_left(theirs, share) - 1, bisect_left(theirs, share))
        if 0 <= m < len(theirs)
    )
    return min(near)[1:]
