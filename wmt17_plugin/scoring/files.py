"""Scoring files of translations in one pass, so that they may be pipes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import normalise, zip_aligned
from wmt17_plugin.io.segments import Side, read_segments
from wmt17_plugin.io.streaming import with_progress
from wmt17_plugin.scoring.scorer import RunningScores, TranslationScores
from wmt17_plugin.scoring.tokenisers import SAMPLE_LINES, require_usable
from wmt17_plugin.text.marks import holds_marks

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
