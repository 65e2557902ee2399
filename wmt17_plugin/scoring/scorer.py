"""Every figure that we report for a translation."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.tokenizers.tokenizer_re import TokenizerRegexp

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import normalise, zip_aligned
from wmt17_plugin.io.segments import Side, read_segments
from wmt17_plugin.io.streaming import with_progress
from wmt17_plugin.languages.codes import language_of
from wmt17_plugin.scoring.tokenisers import (
    FOR_SPACED_TEXT,
    SAMPLE_LINES,
    require_usable,
    suitable_tokeniser,
)
from wmt17_plugin.text.encoder import holds_marks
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


# Scoring files of translations in one pass, so that they may be pipes.


_MOST_MARKED = 0.1  # the share of lines that may hold BPE marks, as a system itself may write some


def score_files(
    hypotheses: Sequence[Path], ref: Path, lang: str, tokenize: str | None, encoding: str
) -> dict[Path, TranslationScores]:
    def read(path: Path, is_hypothesis: bool) -> Iterator[str]:
        return map(normalise, read_segments(path, Side(lang, 1, is_hypothesis), encoding))

    if tokenize:
        require_usable(tokenize)
    translations, reference = {path: read(path, True) for path in hypotheses}, read(ref, False)
    start = list(islice(reference, SAMPLE_LINES))
    running = {path: RunningScores(lang, start, tokenize) for path in translations}
    rows = zip_aligned([*translations.items(), (ref, chain(start, reference))]) if start else ()
    has_text, number = False, 0
    marked: Counter[Path] = Counter()
    first_marked: dict[Path, int] = {}
    for number, (*lines, expected) in enumerate(with_progress(rows, "scoring"), 1):
        has_text = has_text or bool(expected)
        for path, line in zip(translations, lines, strict=True):
            running[path].add(line, expected)
            if holds_marks(line) and not holds_marks(expected):
                marked[path] += 1
                first_marked.setdefault(path, number)
    if not has_text:
        raise UserError(f"The reference {ref} is empty. Give a sentence a line.")
    for path, count in marked.items():
        if count > _MOST_MARKED * number:
            raise UserError(
                f"{path}, line {first_marked[path]}: it still holds BPE marks, as {count} of its "
                f"{number} lines do. Decode it first, as with `wmt17 text decode`."
            )
    return {path: each.scores() for path, each in running.items()}
