"""`wmt17 score`"""

import json
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

import click
from tabulate import tabulate

from wmt17_plugin.cli import options
from wmt17_plugin.scoring.scorer import TOKENISERS, score_files


@click.command("score")
@click.argument("hypotheses", type=options.INPUT_FILE, nargs=-1, required=True)
@options.input_files("--ref", required=True, help="A reference. Repeatable.")
@options.lang_option
@click.option(
    "--tokenize",
    type=click.Choice(TOKENISERS),
    show_default="13a, zh or char, by the language",
    help="sacreBLEU's tokeniser, for bleu and bleu_lc.",
)
@options.json_option
@options.encoding_option
def command(hypotheses: tuple[Path, ...], as_json: bool, **settings: Any) -> None:
    """BLEU, chrF and the paper's multi-bleu of raw translations.

    Each further translation's gain in BLEU over the first is tested, by a paired bootstrap.
    """
    scores, gains = score_files(hypotheses, **settings)
    rows = [{"hypothesis": str(path), **asdict(scores[path])} for path in hypotheses]
    for path, row in zip(hypotheses, rows, strict=True):
        if path in gains:
            row.update(zip(("gain", "low", "high", "p"), astuple(gains[path]), strict=True))
    if as_json:
        click.echo(json.dumps(rows, indent=2))
        return
    signatures = {row.pop("signature") for row in rows}
    click.echo(tabulate(rows, "keys", floatfmt=[".2f"] * 9 + [".4f"], disable_numparse=[0]))
    click.echo(f"\nbleu: {signatures.pop()}")
