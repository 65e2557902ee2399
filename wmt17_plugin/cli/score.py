"""`wmt17 score`"""

import json
import logging
from dataclasses import asdict
from pathlib import Path

import click
from tabulate import tabulate

from wmt17_plugin.cli import options
from wmt17_plugin.errors import UserError
from wmt17_plugin.scoring.scorer import Scorer
from wmt17_plugin.text.lines import normalise, require_same_length
from wmt17_plugin.text.marks import holds_marks
from wmt17_plugin.text.segments import Side, read_segments

logger = logging.getLogger(__name__)


@click.command("score")
@click.argument("hypotheses", type=options.INPUT_FILE, nargs=-1, required=True)
@click.option("--ref", type=options.INPUT_FILE, required=True, help="The raw reference.")
@options.lang_option
@options.json_option
@options.encoding_option
def command(
    hypotheses: tuple[Path, ...], ref: Path, lang: str, as_json: bool, encoding: str
) -> None:
    """BLEU, chrF and the paper's multi-bleu of raw translations."""

    def read(path: Path, is_hypothesis: bool) -> list[str]:
        return list(map(normalise, read_segments(path, Side(lang, 1, is_hypothesis), encoding)))

    reference, text = read(ref, False), {path: read(path, True) for path in hypotheses}
    if not any(reference):
        raise UserError(f"The reference {ref} is empty. Give a sentence a line.")
    for path in hypotheses:
        require_same_length([(path, len(text[path])), (ref, len(reference))])
        for number, (line, expected) in enumerate(zip(text[path], reference, strict=True), 1):
            if holds_marks(line) and not holds_marks(expected):
                logger.warning(
                    "%s, line %d still holds BPE marks, which lower its scores. "
                    "Run `wmt17 text decode` first.",
                    *(path, number),
                )
                break
    scorer = Scorer(reference, lang)
    rows = [{"hypothesis": str(path), **asdict(scorer.score(text[path]))} for path in hypotheses]
    if as_json:
        click.echo(json.dumps(rows, indent=2))
        return
    signatures = {row.pop("signature") for row in rows}
    click.echo(tabulate(rows, "keys", floatfmt=".2f", disable_numparse=[0]))
    click.echo(f"\nbleu: {signatures.pop()}")
