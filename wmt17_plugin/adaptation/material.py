"""The pairs that an adaptation trains on, and those that it is measured by."""

import logging
import random
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from wmt17_plugin.adaptation.request import Texts
from wmt17_plugin.adaptation.sentence_pairs import Pair, PairEncoder
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.streaming import with_progress

logger = logging.getLogger(__name__)

_FEWEST_TO_HOLD_OUT_FROM = 30  # distinct sources
_HELD_OUT_SHARE, _FEWEST_HELD_OUT, _MOST_HELD_OUT = 0.1, 10, 500


class Material:
    def __init__(
        self, texts: Texts, encoder: PairEncoder, on_step: Callable[[str], object]
    ) -> None:
        self._encoder, self._on_step, self._left_out = encoder, on_step, Counter[str]()
        self.measured_on = ""
        self.valid_rows: list[Sequence[str]] = []  # the sources and references that give a BLEU
        if texts.valid:
            self.valid_rows = list(zip(*texts.valid.sides, strict=True))
            self.measured_on = str(texts.valid.paths[1])
        lines = [source for source, _ in self.valid_rows]
        sentences = (each for line in lines for each in encoder.sentences(line))
        self._valid_sources = set(map(_folded, (*lines, *sentences)))
        paired = (text.sides for text in texts.training if text.has_references)
        rows = (row for sides in paired for row in zip(*sides, strict=True))
        self.real = self._fit(with_progress(rows, "reading"), self._left_out)
        alone = (text.sides[0] for text in texts.training if not text.has_references)
        # Sentence by sentence, so that each is paired with its own translation.
        self.document = [each for line in chain(*alone) for each in encoder.sentences(line)]

    def own(self, translation: Sequence[str]) -> list[Pair]:
        """Of the document."""
        pairs = self._fit(zip(self.document, translation, strict=True), self._left_out)
        if pairs:
            self._on_step(f"{len(pairs)} sentences have no --target, so the model translated them")
        return pairs

    def hold_out(self, seed: int) -> list[Pair]:
        """Pairs whose loss can guide a training. No real pair with one of their sources stays."""
        if self.real and self.overlap() == len(self.real):
            logger.warning("%s holds every pair, so it cannot measure a gain.", self.measured_on)
            self.valid_rows = []
        if self.valid_rows:
            if count := self._drop(self._valid_sources):
                self._left_out["also in the validation set"] = count
            rows = list(filter(all, self.valid_rows))
            if len(rows) < _FEWEST_HELD_OUT:
                logger.warning("%s has too few lines to judge a model well.", self.measured_on)
            return self._fit(rows[:: 1 + len(rows) // _MOST_HELD_OUT], Counter())
        distinct = list({_folded(pair.texts[0]): pair for pair in self.real}.values())
        if len(distinct) < _FEWEST_TO_HOLD_OUT_FROM:
            if distinct:
                self._on_step("Too few pairs to hold any out. Give --valid to measure the gain.")
            return []
        count = min(max(round(_HELD_OUT_SHARE * len(distinct)), _FEWEST_HELD_OUT), _MOST_HELD_OUT)
        aside = random.Random(seed).sample(distinct, count)
        self._drop({_folded(pair.texts[0]) for pair in aside})
        self.valid_rows = [pair.texts for pair in aside]
        self.measured_on = f"{count} held-out pairs"
        self._on_step(f"Holding out {count} pairs")
        return aside

    def overlap(self) -> int:
        """The number of real pairs whose source the validation set has too."""
        return sum(_folded(pair.texts[0]) in self._valid_sources for pair in self.real)

    def announce(self, pairs: Sequence[Pair]) -> None:
        """What a training takes, and what has been left out since the last one."""
        reasons = ", ".join(f"{count} {why}" for why, count in self._left_out.items()) or "none"
        if not pairs:
            raise UserError(
                f"No pair is fit for training (left out: {reasons}). Give sentences in the "
                "model's languages, line by line with their translations."
            )
        self._on_step(f"Training on {len(pairs)} pairs; left out: {reasons}")
        self._left_out.clear()

    def _drop(self, sources: set[str]) -> int:
        before = len(self.real)
        self.real = [pair for pair in self.real if _folded(pair.texts[0]) not in sources]
        return before - len(self.real)

    def _fit(self, rows: Iterable[Sequence[str]], left_out: Counter[str]) -> list[Pair]:
        pairs = []
        for pair in (pair for row in rows if any(row) for pair in self._encoder.pairs(*row)):
            if reason := self._encoder.rejection_reason(pair):
                left_out[reason] += 1
            else:
                pairs.append(pair)
        return pairs


def _folded(text: str) -> str:
    return "".join(filter(str.isalnum, text)).casefold()
