"""Every figure that we report for a translation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from sacrebleu.metrics import BLEU, CHRF
from sacremoses import MosesPunctNormalizer

from wmt17_plugin.text.tokeniser import moses_tokens


@dataclass(frozen=True)
class TranslationScores:
    bleu: float
    bleu_lc: float
    chrf: float
    signature: str
    multi_bleu: float  # as multi-bleu.perl after Moses tokenising: the paper's figure
    multi_bleu_lc: float  # the same, lowercased and with punctuation normalised, as for Multi30k


def bleu_tokeniser(lang: str) -> str:
    """Chinese has no spaces, and sacreBLEU a tokeniser of its own for it."""
    return "zh" if lang == "zh" else "13a"


class Scorer:
    """Scores hypotheses against one reference, which is prepared once."""

    def __init__(self, reference: Sequence[str], lang: str) -> None:
        self._reference = reference
        self._lang = lang
        self._punctuation = MosesPunctNormalizer(lang)
        self._tokeniser = bleu_tokeniser(lang)

    def score(self, hypothesis: Sequence[str]) -> TranslationScores:
        references = [self._reference]
        bleu_lc = BLEU(tokenize=self._tokeniser, force=True, lowercase=True)
        return TranslationScores(
            **self.cased_bleu(hypothesis),
            bleu_lc=bleu_lc.corpus_score(hypothesis, references).score,
            chrf=CHRF().corpus_score(hypothesis, references).score,
            signature=str(self._bleu.get_signature()),
            multi_bleu_lc=_multi_bleu(self._folded(hypothesis), self._folded_reference),
        )

    def cased_bleu(self, hypothesis: Sequence[str]) -> dict[str, float]:
        """Just `bleu` and `multi_bleu`, which is all that an epoch's row shows."""
        return {
            "bleu": self.bleu(hypothesis),
            "multi_bleu": _multi_bleu(self._tokenised(hypothesis), self._tokenised_reference),
        }

    def bleu(self, hypothesis: Sequence[str]) -> float:
        if len(hypothesis) != len(self._reference):
            raise ValueError("the hypothesis and the reference differ in length")
        return float(self._bleu.corpus_score(hypothesis, None).score)

    @cached_property
    def _bleu(self) -> BLEU:
        return BLEU(tokenize=self._tokeniser, force=True, references=[self._reference])

    @cached_property
    def _tokenised_reference(self) -> list[str]:
        return self._tokenised(self._reference)

    @cached_property
    def _folded_reference(self) -> list[str]:
        return self._folded(self._reference)

    def _tokenised(self, lines: Sequence[str]) -> list[str]:
        return [" ".join(moses_tokens(line, self._lang)) for line in lines]

    def _folded(self, lines: Sequence[str]) -> list[str]:
        return self._tokenised([self._punctuation.normalize(line.lower()) for line in lines])


def _multi_bleu(hypothesis: Sequence[str], reference: Sequence[str]) -> float:
    bleu = BLEU(tokenize="none", smooth_method="none", force=True)
    return float(bleu.corpus_score(hypothesis, [reference]).score)
