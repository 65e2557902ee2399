"""`wmt17 ensemble`"""

from pathlib import Path

import click

from wmt17_plugin.cli import options
from wmt17_plugin.errors import UserError
from wmt17_plugin.translation.manifest import member_folders, require_new_folder


@click.command("ensemble")
@click.argument("models", metavar="MODEL...", type=options.MODEL, nargs=-1, required=True)
@click.option("--out", type=options.OUTPUT_FOLDER, required=True, help="The model folder to write.")
def command(models: tuple[Path, ...], out: Path) -> None:
    """Bundle model folders as one, which translates with all of them."""
    require_new_folder(out)
    members = [member for model in models for member in member_folders(model)]
    if len(members) < 2:
        raise UserError("An ensemble needs two model folders or more. Give another.")
    if any(out.resolve().is_relative_to(model.resolve()) for model in models):
        raise UserError(f"{out} is inside one of the models. Name another folder.")

    from wmt17_plugin.translation.ensemble import bundle

    bundle(members, out)
    click.echo(f"{out}: {len(members)} models", err=True)
