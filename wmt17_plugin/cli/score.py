"""`wmt17 score`"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
from tabulate import tabulate

from wmt17_plugin.cli import options
from wmt17_plugin.scoring.scorer import TOKENISERS, score_files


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
def command(hypotheses: tuple[Path, ...], as_json: bool, **settings: Any) -> None:
    """BLEU, chrF and the paper's multi-bleu of raw translations."""
    scores = score_files(hypotheses, **settings)
    rows = [{"hypothesis": str(path), **asdict(scores[path])} for path in hypotheses]
    if as_json:
        click.echo(json.dumps(rows, indent=2))
        return
    signatures = {row.pop("signature") for row in rows}
    click.echo(tabulate(rows, "keys", floatfmt=".2f", disable_numparse=[0]))
    click.echo(f"\nbleu: {signatures.pop()}")
