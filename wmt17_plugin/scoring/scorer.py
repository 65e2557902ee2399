"""Every figure that we report for a translation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.tokenizers.tokenizer_re import TokenizerRegexp

from wmt17_plugin.languages.codes import language_of
from wmt17_plugin.scoring.tokenisers import FOR_SPACED_TEXT, suitable_tokeniser
from wmt17_plugin.text.moses import PunctuationNormalizer
from wmt17_plugin.text.tokeniser import moses_tokens

FIGURES = ("bleu", "bleu_lc", "chrf", "multi_bleu", "multi_bleu_lc")


@dataclass(frozen=True)
class TranslationScores:
    bleu: float
    bleu_lc: float
    chrf: float
    signature: str
    multi_bleu: float  # as multi-bleu.perl after Moses tokenising: the paper's figure
    multi_bleu_lc: float  # the same, lowercased and with punctuation normalised, as for Multi30k


class RunningScores:
    """A translation's figures, from a line at a time. It keeps their counts, and no text."""

    def __init__(
        self,
        lang: str,
        reference_start: Sequence[str],
        tokeniser: str | None = None,
        figures: Sequence[str] = FIGURES,
    ) -> None:
        """`tokeniser` is for `bleu` and `bleu_lc`, in place of the one that suits the reference."""
        suitable, language = suitable_tokeniser(lang, reference_start), language_of(lang)
        is_spaced = suitable == FOR_SPACED_TEXT  # or Moses would take a clause for one word
        punctuation = PunctuationNormalizer(language)

        def tokenised(line: str) -> str:
            return " ".join(moses_tokens(line, language)) if is_spaced else line

        def folded(line: str) -> str:
            return tokenised(punctuation.normalize(line.lower()))

        tokeniser = tokeniser or suitable
        unsmoothed = BLEU(
            tokenize="none" if is_spaced else suitable, smooth_method="none", force=True
        )
        tallies = {
            "bleu": _Tally(BLEU(tokenize=tokeniser, force=True)),
            "bleu_lc": _Tally(BLEU(tokenize=tokeniser, force=True, lowercase=True)),
            "chrf": _Tally(CHRF()),
            "multi_bleu": _Tally(unsmoothed, tokenised),
            "multi_bleu_lc": _Tally(unsmoothed, folded),
        }
        self._tallies = {name: tallies[name] for name in figures}

    def add(self, hypothesis: str, reference: str) -> None:
        for tally in self._tallies.values():
            tally.add(hypothesis, reference)

    def figures(self) -> dict[str, float]:
        return {name: tally.score() for name, tally in self._tallies.items()}

    def scores(self) -> TranslationScores:
        signature = str(self._tallies["bleu"].metric.get_signature())
        return TranslationScores(**self.figures(), signature=signature)


class Scorer:
    """Scores whole translations against one reference."""

    def __init__(self, reference: Sequence[str], lang: str) -> None:
        self._reference = reference
        self._lang = lang

    def score(self, hypothesis: Sequence[str]) -> TranslationScores:
        return self._run(hypothesis, FIGURES).scores()

    def cased_bleu(self, hypothesis: Sequence[str]) -> dict[str, float]:
        """Just `bleu` and `multi_bleu`, which is all that an epoch's row shows."""
        return self._run(hypothesis, ["bleu", "multi_bleu"]).figures()

    def bleu_and_chrf(self, hypothesis: Sequence[str]) -> dict[str, float]:
        return self._run(hypothesis, ["bleu", "chrf"]).figures()

    def bleu(self, hypothesis: Sequence[str]) -> float:
        return self._run(hypothesis, ["bleu"]).figures()["bleu"]

    def _run(self, hypothesis: Sequence[str], figures: Sequence[str]) -> RunningScores:
        running = RunningScores(self._lang, self._reference, figures=figures)
        for line, expected in zip(hypothesis, self._reference, strict=True):
            running.add(line, expected)
        return running


class _Tally:
    """One metric's sums of n-gram counts, by the two methods that sacreBLEU's bootstrap calls."""

    def __init__(self, metric: Any, prepare: Callable[[str], str] = str) -> None:
        self.metric, self._prepare = metric, prepare
        self._sums: list[int] = []

    def add(self, hypothesis: str, reference: str) -> None:
        hypothesis, reference = self._prepare(hypothesis), self._prepare(reference)
        (counts,) = self.metric._extract_corpus_statistics([hypothesis], [[reference]])
        self._sums = list(map(sum, zip_longest(self._sums, counts, fillvalue=0)))
        if isinstance(self.metric, BLEU):
            _clear_caches(self.metric.tokenizer)

    def score(self) -> float:
        return float(self.metric._compute_score_from_stats(self._sums).score)


def _clear_caches(tokeniser: object) -> None:
    """sacreBLEU's tokenisers keep their last 65,536 lines, however long those are."""
    for kind in (type(tokeniser), TokenizerRegexp):
        if hasattr(kind.__call__, "cache_clear"):
            kind.__call__.cache_clear()
