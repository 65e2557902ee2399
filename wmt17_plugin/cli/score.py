"""`wmt17 score`"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import chain, islice, zip_longest
from pathlib import Path

import click
from tabulate import tabulate

from wmt17_plugin.cli import options
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import normalise, require_same_length
from wmt17_plugin.io.segments import Side, read_segments
from wmt17_plugin.io.streaming import with_progress
from wmt17_plugin.scoring.scorer import RunningScores, TranslationScores
from wmt17_plugin.scoring.tokenisers import SAMPLE_LINES, TOKENISERS, require_usable
from wmt17_plugin.text.marks import holds_marks

_MOST_MARKED = 0.1  # of the lines; a few may be what the system wrote


@click.command("score")
@click.argument("hypotheses", type=options.INPUT_FILE, nargs=-1, required=True)
@click.option("--ref", type=options.INPUT_FILE, required=True, help="The raw reference.")
@options.lang_option
@click.option(
    "--tokenize",
    type=click.Choice(TOKENISERS),
    show_default="13a, zh or char, by the language",
    help="sacreBLEU's tokeniser, for bleu and bleu_lc.",
)
@options.json_option
@options.encoding_option
def command(
    hypotheses: tuple[Path, ...],
    ref: Path,
    lang: str,
    tokenize: str | None,
    as_json: bool,
    encoding: str,
) -> None:
    """BLEU, chrF and the paper's multi-bleu of raw translations."""

    def read(path: Path, is_hypothesis: bool) -> Iterator[str]:
        return map(normalise, read_segments(path, Side(lang, 1, is_hypothesis), encoding))

    if tokenize:
        require_usable(tokenize)
    translations = {path: read(path, True) for path in hypotheses}
    scores = _score(translations, ref, read(ref, False), lang, tokenize)
    rows = [{"hypothesis": str(path), **asdict(scores[path])} for path in hypotheses]
    if as_json:
        click.echo(json.dumps(rows, indent=2))
        return
    signatures = {row.pop("signature") for row in rows}
    click.echo(tabulate(rows, "keys", floatfmt=".2f", disable_numparse=[0]))
    click.echo(f"\nbleu: {signatures.pop()}")


def _score(
    translations: dict[Path, Iterator[str]],
    ref: Path,
    reference: Iterator[str],
    lang: str,
    tokeniser: str | None,
) -> dict[Path, TranslationScores]:
    """In one pass over the files, which may be pipes."""
    start = list(islice(reference, SAMPLE_LINES))
    running = {path: RunningScores(lang, start, tokeniser) for path in translations}
    rows = _side_by_side([*translations, ref], [*translations.values(), chain(start, reference)])
    has_text, number = False, 0
    marked: Counter[Path] = Counter()
    first_marked: dict[Path, int] = {}
    for number, (*lines, expected) in enumerate(with_progress(rows if start else (), "scoring"), 1):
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


def _side_by_side(
    paths: Sequence[Path], texts: Sequence[Iterator[str]]
) -> Iterator[tuple[str, ...]]:
    """The reference is last. If a text ends early, the others are counted to their ends."""
    for done, row in enumerate(zip_longest(*texts)):
        if None in row:
            *counts, expected = (
                (path, done if line is None else done + 1 + sum(1 for _ in rest))
                for path, line, rest in zip(paths, row, texts, strict=True)
            )
            for count in counts:
                require_same_length([count, expected])
        yield row
