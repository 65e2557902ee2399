"""`wmt17 average`"""

from pathlib import Path

import click

from wmt17_plugin.cli import options


@click.command("average")
@click.argument(
    "checkpoints",
    metavar="CHECKPOINT... | SAVE_DIR",
    type=options.INPUT_PATH,
    nargs=-1,
    required=True,
)
@click.option(
    "--last",
    type=click.IntRange(min=1),
    show_default="all",
    help="Of a --save-dir's epochs, take only so many.",
)
@click.option("--out", type=options.OUTPUT_FILE, required=True, help="The checkpoint to write.")
def command(checkpoints: tuple[Path, ...], last: int | None, out: Path) -> None:
    """Average the weights of fairseq checkpoints from one training run."""
    from wmt17_plugin.translation.averaging import checkpoints_named, write_average

    paths = checkpoints_named(checkpoints, last)
    for path in paths:
        options.command_files().reads(path)
    write_average(paths, out)
    click.echo(f"{out}: the mean of {', '.join(path.name for path in paths)}", err=True)
