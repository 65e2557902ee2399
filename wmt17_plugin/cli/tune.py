"""`wmt17 tune`"""

from pathlib import Path
from typing import Any

import click
from tabulate import tabulate

from wmt17_plugin.cli import options
from wmt17_plugin.translation.manifest import Search
from wmt17_plugin.translation.tuning import choose_search


@click.command("tune")
@click.argument("model", type=options.MODEL)
@click.option(
    "--valid",
    type=options.INPUT_FILE,
    nargs=2,
    metavar="SOURCE REFERENCE",
    required=True,
    help="Text that the model has not seen, and that is no test set.",
)
@click.option(
    "--beam",
    "beams",
    type=click.IntRange(min=1),
    multiple=True,
    default=(5, 10),
    help="Repeat for each to try.",
)
@click.option(
    "--length-penalty",
    "penalties",
    type=click.FloatRange(-10, 10),
    multiple=True,
    default=(0.6, 1.0, 1.4, 2.0),
    help="Repeat for each to try.",
)
@click.option("--no-shortlist", is_flag=True, help="Only choose the search.")
@options.decoding_precision_option
@options.device_option
@options.user_dir_option
@options.encoding_option
def command(model: Path, beams: list[int], penalties: list[float], **settings: Any) -> None:
    """Find the beam and length penalty with the best BLEU, and make them MODEL's defaults.

    It also learns a shortlist of words, with which MODEL translates sooner.
    """
    best, bleu, shortlist = choose_search(model, beams, penalties, **settings)
    rows = [[beam, *(bleu[Search(beam, each)] for each in penalties)] for beam in beams]
    headers = ["Beam", *(f"BLEU at {each:g}" for each in penalties)]
    click.echo(tabulate(rows, headers, floatfmt=".2f"))
    click.echo(f"\n{model} now has --beam {best.beam} --length-penalty {best.length_penalty:g}")
    if shortlist:
        click.echo(f"It has {shortlist}.")
