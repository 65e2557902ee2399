"""`wmt17 ensemble`"""

from pathlib import Path

import click

from wmt17_plugin.cli import options


@click.command("ensemble")
@options.models_argument
@options.new_model_option
@options.user_dir_option
def command(models: tuple[Path, ...], out: Path, user_dir: Path | None) -> None:
    """Bundle model folders as one, which translates with all of them."""
    from wmt17_plugin.translation.export import bundle  # which loads torch

    click.echo(f"{out}: {bundle(models, out, user_dir)} models", err=True)
