"""`wmt17 init`"""

import shlex
from typing import Any

import click

from wmt17_plugin.cli import options
from wmt17_plugin.recipe.init.run import Request, write_config


def _positive(_context: click.Context, _option: click.Parameter, hours: float) -> float:
    if not 0 < hours < 100_000:
        raise click.BadParameter("give a number above 0, such as 0.5 or 12.")
    return hours


@click.command("init")
@click.argument("corpora", metavar="CORPUS...", nargs=-1, required=True)
@click.option(
    "--languages", nargs=2, metavar="SRC TGT", required=True, help="The direction to translate."
)
@click.option(
    "--monolingual",
    nargs=2,
    metavar="LANG FILE",
    multiple=True,
    help="Text in the target language, to back-translate. Repeat for each file.",
)
@click.option("--hours", default=2.0, callback=_positive, help="How long the run may take.")
@click.option(
    "--gpus",
    type=click.IntRange(min=1, max=64),
    show_default="this machine's",
    help="Plan for so many GPUs, such as a cluster's.",
)
@options.encoding_option
@click.option("--skip-checks", is_flag=True, help="Accept a corpus that looks broken.")
@click.option(
    "-o", "--output", type=options.OUTPUT_FILE, required=True, help="The config to write."
)
def command(**arguments: Any) -> None:
    """Write a config that suits a corpus, this machine and the time that you have.

    CORPUS is a name with {lang} in it, such as train.{lang}.gz, or one file that holds both
    languages, such as memory.tmx.
    """
    request = Request(**arguments)
    for line in write_config(request, options.command_files().reads):
        click.echo(line)
    click.echo(f"Next: wmt17 run {shlex.quote(str(request.output))}")
