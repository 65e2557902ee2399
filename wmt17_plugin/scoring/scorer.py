"""Every figure that we report for a translation: sacreBLEU, chrF and the paper's multi-bleu.

Each figure is computed from counts that add up over lines. So a translation is scored a line at a
time, and files may be pipes of any length.
"""

import unicodedata
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.tokenizers.tokenizer_re import TokenizerRegexp
from sacrebleu.tokenizers.tokenizer_spm import SPM_MODELS
from sacrebleu.utils import SACREBLEU_DIR

from wmt17_plugin.corpus.checks import SUBWORD_MARK
from wmt17_plugin.corpus.segments import Side, read_segments
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import normalise, zip_aligned
from wmt17_plugin.io.streaming import with_progress
from wmt17_plugin.languages.codes import language_of, parse_language
from wmt17_plugin.scoring.significance import Gain, gain, resampled

FIGURES = ("bleu", "bleu_lc", "chrf", "multi_bleu", "multi_bleu_lc")
TOKENISERS = tuple(BLEU.TOKENIZERS)
# Scripts in which spaces do not mark off words, and how their letters' names in Unicode begin.
# Korean has spaces, but its particles are joined to their words.
_UNSPACED_SCRIPTS = (
    *("Jpan", "Hira", "Kana", "Kore", "Hang", "Thai", "Laoo", "Khmr", "Mymr"),
    *("Tibt", "Yiii", "Lana", "Tale", "Talu", "Tavt", "Java", "Bali"),
)
_UNSPACED_LETTERS = (
    *("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR"),
    *("TIBETAN", "YI ", "TAI THAM", "TAI LE", "NEW TAI LUE", "TAI VIET", "JAVANESE", "BALINESE"),
)
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 20, 200  # of the reference, and of each of those lines
_MOST_MARKED = 0.1  # of the lines may hold subword marks, as a system itself may write some

Counts = dict[str, list[int]]  # for each figure, its n-gram counts and lengths so far


@dataclass(frozen=True)
class TranslationScores:
    bleu: float
    bleu_lc: float
    chrf: float
    signature: str
    multi_bleu: float  # as multi-bleu.perl after Moses tokenising: the paper's figure
    multi_bleu_lc: float  # the same, lowercased and with punctuation normalised, as for Multi30k


def suitable_tokeniser(lang: str, reference: Sequence[str]) -> str:
    """One of sacreBLEU's that needs no extra package, so a score is the same on any machine.

    The reference's first lines speak for a code that does not tell the script, such as tgt or jp.
    """
    script = language.maximize().script if (language := parse_language(lang)) else None
    if script in ("Hans", "Hant", "Hani"):
        return "zh"
    sample = "".join(line[:_SAMPLE_CHARACTERS] for line in reference[:_SAMPLE_LINES])
    names = [unicodedata.name(letter, "") for letter in sample if letter.isalpha()]
    is_unspaced = 2 * sum(name.startswith(_UNSPACED_LETTERS) for name in names) > len(names)
    return "char" if is_unspaced or script in _UNSPACED_SCRIPTS else "13a"


class PairedBootstrap:
    """For translations of one test set that are in memory."""

    def __init__(self, reference: Sequence[str], lang: str, lowercase: bool = False) -> None:
        tokeniser = suitable_tokeniser(lang, reference)
        self._metric = BLEU(lowercase, force=True, tokenize=tokeniser, references=[reference])

    def resampled(self, translation: Sequence[str]) -> NDArray[np.float64]:
        return resampled(self._metric._extract_corpus_statistics(translation, None))


class Scorer:
    """Scores translations against one reference or, a line at a time, against several."""

    def __init__(self, reference: Sequence[str], lang: str, tokeniser: str | None = None) -> None:
        """`tokeniser` is for `bleu` and `bleu_lc`, in place of the one that suits the reference."""
        # Here, because sacremoses is slow to load and a report does not need it.
        from wmt17_plugin.text.moses import PunctuationNormalizer
        from wmt17_plugin.text.tokeniser import moses_tokens

        suitable, language = suitable_tokeniser(lang, reference), language_of(lang)
        is_spaced = suitable == "13a"  # or Moses would take a clause for one word
        punctuation = PunctuationNormalizer(language)

        def tokenised(line: str) -> str:
            return " ".join(moses_tokens(line, language)) if is_spaced else line

        moses = BLEU(tokenize="none" if is_spaced else suitable, smooth_method="none", force=True)
        self._reference = reference
        # Each figure's metric, and what is done to a line first.
        self._metrics: dict[str, tuple[Any, Callable[[str], str]]] = {
            "bleu": (BLEU(tokenize=tokeniser or suitable, force=True), str),
            "bleu_lc": (BLEU(tokenize=tokeniser or suitable, force=True, lowercase=True), str),
            "chrf": (CHRF(), str),
            "multi_bleu": (moses, tokenised),
            "multi_bleu_lc": (moses, lambda line: tokenised(punctuation.normalize(line.lower()))),
        }

    def score(self, hypothesis: Sequence[str]) -> TranslationScores:
        return self.scores_of(self._counts(hypothesis, FIGURES))

    def cased_bleu(self, hypothesis: Sequence[str]) -> dict[str, float]:
        """Just `bleu` and `multi_bleu`, which is all that an epoch's row shows."""
        return self._figures(self._counts(hypothesis, ["bleu", "multi_bleu"]))

    def bleu_and_chrf(self, hypothesis: Sequence[str]) -> dict[str, float]:
        return self._figures(self._counts(hypothesis, ["bleu", "chrf"]))

    def bleu(self, hypothesis: Sequence[str]) -> float:
        return self._figures(self._counts(hypothesis, ["bleu"]))["bleu"]

    def add(self, counts: Counts, line: str, *expected: str) -> Counts:
        """Count one more line, by the method of sacreBLEU's that its own bootstrap calls.

        Returns that line's own counts.
        """
        own: Counts = {}
        for name, sums in counts.items():
            metric, prepare = self._metrics[name]
            references = [[prepare(each)] for each in expected]
            (own[name],) = metric._extract_corpus_statistics([prepare(line)], references)
            sums[:] = map(sum, zip_longest(sums, own[name], fillvalue=0))
            # sacreBLEU's tokenisers keep their last 65,536 lines, however long those are.
            for kind in (type(metric.tokenizer), TokenizerRegexp) if name != "chrf" else ():
                if hasattr(kind.__call__, "cache_clear"):
                    kind.__call__.cache_clear()
        return own

    def scores_of(self, counts: Counts) -> TranslationScores:
        signature = str(self._metrics["bleu"][0].get_signature())
        return TranslationScores(**self._figures(counts), signature=signature)

    def _counts(self, hypothesis: Sequence[str], figures: Sequence[str]) -> Counts:
        counts: Counts = {name: [] for name in figures}
        for line, expected in zip(hypothesis, self._reference, strict=True):
            self.add(counts, line, expected)
        return counts

    def _figures(self, counts: Counts) -> dict[str, float]:
        found = {x: self._metrics[x][0]._compute_score_from_stats(counts[x]) for x in counts}
        return {name: float(each.score) for name, each in found.items()}


def score_files(
    hypotheses: Sequence[Path], ref: Sequence[Path], lang: str, tokenize: str | None, encoding: str
) -> tuple[dict[Path, TranslationScores], dict[Path, Gain]]:
    """The scores, and each further system's gain over the first. Each file is read once.

    The arguments are the options of `wmt17 score`.
    """

    def read(path: Path, is_hypothesis: bool) -> Iterator[str]:
        return map(normalise, read_segments(path, Side(lang, 1, is_hypothesis), encoding))

    _require_usable(tokenize)
    translations = {path: read(path, True) for path in hypotheses}
    references = [(path, read(path, False)) for path in ref]
    start = list(islice(references[0][1], _SAMPLE_LINES))
    references[0] = ref[0], chain(start, references[0][1])
    scorer, empty, number = Scorer(start, lang, tokenize), set(ref), 0
    counts: dict[Path, Counts] = {path: {name: [] for name in FIGURES} for path in translations}
    by_line = {path: array("i") for path in translations if len(translations) > 1}  # 40 bytes each
    rows = zip_aligned([*translations.items(), *references]) if start else ()
    marked: dict[Path, list[int]] = {path: [] for path in translations}  # lines with subword marks
    for number, row in enumerate(with_progress(rows, "scoring"), 1):
        empty -= set(compress(ref, expected := row[len(translations) :]))
        for path, line in zip(translations, row, strict=False):
            own = scorer.add(counts[path], line, *expected)
            if by_line:
                by_line[path].extend(own["bleu"])
            if SUBWORD_MARK.search(line) and not SUBWORD_MARK.search(expected[0]):
                marked[path].append(number)
    for path in (path for path in ref if path in empty):
        raise UserError(f"The reference {path} is empty. Give a sentence a line.")
    for path, places in marked.items():
        if len(places) > _MOST_MARKED * number:
            raise UserError(
                f"{path}, line {places[0]}: it is still in subwords, as {len(places)} of its "
                f"{number} lines are. Decode it first, as with `wmt17 text decode`."
            )
    bleu = {path: resampled(each) for path, each in by_line.items()}
    gains = {path: gain(bleu[hypotheses[0]], bleu[path]) for path in [*bleu][1:]}
    return {path: scorer.scores_of(each) for path, each in counts.items()}, gains


def _require_usable(tokeniser: str | None) -> None:
    """sacreBLEU would download a model unasked, or end in a traceback."""
    if tokeniser in SPM_MODELS:
        url = SPM_MODELS[tokeniser]["url"]
        model = Path(SACREBLEU_DIR, "models", Path(url).name)
        if not model.exists():
            raise UserError(f"--tokenize {tokeniser} needs a model. Download {url} as {model}.")
    try:
        BLEU(tokenize=tokeniser)
    except (ImportError, RuntimeError) as error:  # which says what to install
        raise UserError(f"--tokenize {tokeniser}: {' '.join(str(error).split())}") from None
