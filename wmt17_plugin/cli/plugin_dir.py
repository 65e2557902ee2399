"""`wmt17 plugin-dir`"""

from pathlib import Path

import click


@click.command("plugin-dir")
def command() -> None:
    """Print the path to give fairseq's --user-dir."""
    click.echo(Path(__file__).parents[1])
