"""The pairs that a model is fine-tuned on, and those that it is measured by.

A user's line may hold several sentences, and a model translates one at a time. So a line and its
translation are split into pairs of sentences where the two sides match, and then encoded as
`Translator` would give them to the model.
"""

import logging
import math
import random
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import torch

from wmt17_plugin.adaptation.request import Texts
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.streaming import with_progress
from wmt17_plugin.languages.identifier import is_sentence
from wmt17_plugin.protect.pipeline import Pipeline, Rules
from wmt17_plugin.protect.placeholders import with_placeholders
from wmt17_plugin.protect.source import LONGEST_SENTENCE, Sentence
from wmt17_plugin.protect.span import Kind, Passage
from wmt17_plugin.translation.folder import ModelFolder
from wmt17_plugin.translation.networks import Example

logger = logging.getLogger(__name__)

LONGEST_PAIR = 250  # subwords a side: a batch of longer ones needs too much memory
_MOST_APART = 0.2  # as fractions of their lines, the ends of two sentences that belong together
_MOST_UNKNOWN = 0.5  # of a side's subwords
_FEWEST_TO_HOLD_OUT_FROM = 30  # distinct sources
_HELD_OUT_PART, _FEWEST_HELD_OUT, _MOST_HELD_OUT = 0.1, 10, 500


class Pair(NamedTuple):
    texts: Sequence[str]  # the source and the target, without tags
    subwords: Sequence[Sequence[str]]


class PairEncoder:
    def __init__(self, folder: ModelFolder, longest: float) -> None:
        rules = Rules(longest=math.inf, keeps_numbers=False)
        languages, known = folder.manifest.languages[::-1], (folder.target.ids, folder.source.ids)
        as_written = replace(rules, keeps_typography=True)
        backward = Pipeline(folder.text_model, languages, as_written, known)
        self._pipelines = [folder.pipeline(rules), backward]
        self._encoders = self._pipelines[0].encoders
        self._placeholders = self._pipelines[0].placeholders
        self._folder, self._longest = folder, min(LONGEST_PAIR, longest)

    def sentences(self, source: str) -> list[str]:
        return [sentence.text for sentence in self._pipelines[0].prepare(source).sentences]

    def usable(self, rows: Iterable[Sequence[str]], left_out: Counter[str]) -> list[Pair]:
        """The pairs in these sources and targets. The others are counted, by reason."""
        pairs = []
        for pair in (pair for row in rows if any(row) for pair in self._pairs(*row)):
            if reason := self._rejection_reason(pair):
                left_out[reason] += 1
            else:
                pairs.append(pair)
        return pairs

    def examples(self, pairs: Sequence[Pair]) -> list[Example]:
        source, target = self._folder.source.sentence, self._folder.target.sentence
        return [(torch.tensor(source(a)), torch.tensor(target(b))) for _, (a, b) in pairs]

    def sample(self, rows: Sequence[Sequence[str]], most: int) -> list[Example]:
        """The examples in at most so many rows, which are evenly spread."""
        return self.examples(self.usable(rows[:: 1 + len(rows) // most], Counter()))

    def _pairs(self, source: str, target: str) -> Iterator[Pair]:
        """A pair for each sentence if the two sides match. Otherwise they are cut only if long."""
        lines = zip(self._pipelines, (source, target), strict=True)
        work = [[pipeline.prepare(line).sentences for pipeline, line in lines]]
        while work:
            sides = work.pop()
            if _match(*sides):
                yield from (self._pair([[a], [b]]) for a, b in zip(*sides, strict=True))
                continue
            pair = self._pair(sides)
            fits = max(map(len, pair.subwords)) <= min(self._longest, 2 * LONGEST_SENTENCE)
            if fits or min(map(len, sides)) < 2:
                yield pair
            else:
                cuts = list(zip(sides, _common_boundary(*sides), strict=True))
                work += [[side[n:] for side, n in cuts], [side[:n] for side, n in cuts]]

    def _rejection_reason(self, pair: Pair) -> str | None:
        if not all(pair.subwords):
            return "empty"
        if max(map(len, pair.subwords)) > self._longest:
            return "too long"
        if pair.texts[0] == pair.texts[1] and is_sentence(pair.texts[0]):
            return "untranslated"
        for encoder, subwords in zip(self._encoders, pair.subwords, strict=True):
            if sum(each not in encoder.known for each in subwords) > _MOST_UNKNOWN * len(subwords):
                return "mostly in unknown characters"
        return None

    def _pair(self, sides: Sequence[Sequence[Sentence]]) -> Pair:
        """A word that the model cannot read is <unk>, or a placeholder if both sides have it."""
        texts = [" ".join(sentence.text for sentence in side) for side in sides]
        sources, targets = (
            {span.written for each in side for span in each.spans if span.kind is Kind.NAME}
            for side in sides
        )
        unknown = sorted(filter(self._is_unknown, sources & targets))
        pool = self._placeholders.for_kind(Kind.NAME, " ".join(texts)) if unknown else []
        placeholders = dict(zip(unknown, pool, strict=False))
        readable = (" ".join(_readable(each, placeholders) for each in side) for side in sides)
        return Pair(texts, [e.encode(x) for e, x in zip(self._encoders, readable, strict=True)])

    def _is_unknown(self, word: str) -> bool:
        return not all(each.known.issuperset(each.encode(word)) for each in self._encoders)


def _readable(sentence: Sentence, placeholders: dict[str, str]) -> str:
    """Without the punctuation that the model does not know, which a translation gets by copying."""
    spans = (s for s in sentence.spans if s.kind is Kind.MARK or s.written in placeholders)
    hidden = {span: placeholders.get(span.written, "") for span in spans}
    return with_placeholders(Passage.of(sentence.text), hidden).text


def _match(source: Sequence[Sentence], target: Sequence[Sentence]) -> bool:
    if not len(source) == len(target) > 0:
        return False
    ends = zip(_fractions_done(source), _fractions_done(target), strict=True)
    return all(abs(first - second) <= _MOST_APART for first, second in ends)


def _fractions_done(sentences: Sequence[Sentence]) -> list[float]:
    """The fraction of their text that is done at the end of each sentence but the last."""
    *ends, whole = accumulate(len(each.text) + 1 for each in sentences)
    return [end / whole for end in ends]


def _common_boundary(source: Sequence[Sentence], target: Sequence[Sentence]) -> tuple[int, int]:
    """After how many sentences to cut each line, so that the cuts are at the most alike places."""
    ends, cuts = _fractions_done(target), []
    for n, end in enumerate(_fractions_done(source)):
        place = bisect_left(ends, end)
        nearest = [m for m in (place - 1, place) if 0 <= m < len(ends)]
        cuts += [(abs(end - ends[m]), n + 1, m + 1) for m in nearest]
    return min(cuts)[1:]


class TrainingData:
    """`pairs` have a real translation, and the sentences of `document` have none."""

    def __init__(self, texts: Texts, encoder: PairEncoder, say: Callable[[str], object]) -> None:
        self._encoder, self._say, self._left_out = encoder, say, Counter[str]()
        # The sources and references that give a BLEU, and what to call them.
        self.valid_rows = texts.valid.rows() if texts.valid else []
        self.measured_on = str(texts.valid.paths[1]) if texts.valid else ""
        self.is_holding_out = False  # some of the pairs, for lack of a validation set
        lines = [source for source, _ in self.valid_rows]
        sentences = (each for line in lines for each in encoder.sentences(line))
        self._valid_sources = set(map(_folded, (*lines, *sentences)))
        rows = (row for text in texts.training if len(text.sides) == 2 for row in text.rows())
        self.pairs = encoder.usable(with_progress(rows, "reading"), self._left_out)
        alone = (line for text in texts.training if len(text.sides) == 1 for line in text.sides[0])
        # Sentence by sentence, so that each is paired with its own translation.
        self.document = [each for line in alone for each in encoder.sentences(line)]

    def with_translation(self, translation: Sequence[str]) -> list[Pair]:
        """The pairs of the document and the model's own translation of it."""
        pairs = self._encoder.usable(zip(self.document, translation, strict=True), self._left_out)
        if pairs:
            self._say(f"{len(pairs)} sentences have no --target, so the model translated them")
        return pairs

    def hold_out(self, seed: int) -> list[Example]:
        """Examples whose loss can guide a training. No pair with one of their sources stays."""
        if self.pairs and self.overlap() == len(self.pairs):
            logger.warning("%s holds every pair, so it cannot measure a gain.", self.measured_on)
            self.valid_rows = []
        if self.valid_rows:
            if count := self._drop(self._valid_sources):
                self._left_out["also in the validation set"] = count
            rows = list(filter(all, self.valid_rows))
            if len(rows) < _FEWEST_HELD_OUT:
                logger.warning("%s has too few lines to judge a model well.", self.measured_on)
            return self._encoder.sample(rows, _MOST_HELD_OUT)
        distinct = list({_folded(pair.texts[0]): pair for pair in self.pairs}.values())
        if len(distinct) < _FEWEST_TO_HOLD_OUT_FROM:
            if distinct:
                self._say("Too few pairs to hold any out. Give --valid to measure the gain.")
            return []
        count = min(max(round(_HELD_OUT_PART * len(distinct)), _FEWEST_HELD_OUT), _MOST_HELD_OUT)
        aside = random.Random(seed).sample(distinct, count)
        self._drop({_folded(pair.texts[0]) for pair in aside})
        self.valid_rows = [pair.texts for pair in aside]
        self.measured_on, self.is_holding_out = f"{count} held-out pairs", True
        self._say(f"Holding out {count} pairs")
        return self._encoder.examples(aside)

    def overlap(self) -> int:
        """The number of pairs whose source the validation set has too."""
        return sum(_folded(pair.texts[0]) in self._valid_sources for pair in self.pairs)

    def to_train_on(self, pairs: Sequence[Pair]) -> list[Example]:
        """Their examples. It prints their number, and what was left out since the last call."""
        reasons = ", ".join(f"{count} {why}" for why, count in self._left_out.items()) or "none"
        if not pairs:
            raise UserError(
                f"No pair is fit for training (left out: {reasons}). Give sentences in the "
                "model's languages, line by line with their translations."
            )
        self._say(f"Training on {len(pairs)} pairs; left out: {reasons}")
        self._left_out.clear()
        return self._encoder.examples(pairs)

    def _drop(self, sources: set[str]) -> int:
        before = len(self.pairs)
        self.pairs = [pair for pair in self.pairs if _folded(pair.texts[0]) not in sources]
        return before - len(self.pairs)


def _folded(text: str) -> str:
    return "".join(filter(str.isalnum, text)).casefold()
