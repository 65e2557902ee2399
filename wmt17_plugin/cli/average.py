"""`wmt17 average`"""

import re
from pathlib import Path

import click

from wmt17_plugin.cli import options
from wmt17_plugin.errors import UserError
from wmt17_plugin.translation.manifest import MANIFEST

FAIRSEQS_OWN = re.compile(r"checkpoint(_last|_best|[\d_]+)\.pt")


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
    from wmt17_plugin.translation.averaging import average_checkpoints, epoch_checkpoints
    from wmt17_plugin.translation.checkpoints import write_checkpoint

    paths, folders = list(checkpoints), [path for path in checkpoints if path.is_dir()]
    if folders and len(paths) > 1:
        raise UserError(f"{folders[0]} is a folder. Give checkpoint files, or one --save-dir.")
    if folders:
        if (folders[0] / MANIFEST).exists():
            raise UserError(
                f"{folders[0]} is a model folder, which holds one checkpoint. Give the training's "
                "--save-dir, or combine models with `wmt17 ensemble`."
            )
        paths = epoch_checkpoints(folders[0])[-(last or 0) :]
        if len(paths) < (last or 2):
            raise UserError(
                f"{folders[0]} has {len(paths)} epochs' checkpoints, not {last or 'several'}. "
                + ("Lower --last, or train" if last and len(paths) > 1 else "Train")
                + " with more kept (--keep-last-epochs)."
            )
    elif last:
        raise UserError("--last picks from a --save-dir. Give that folder, or drop --last.")
    for path in paths:
        options.command_files().reads(path)
    if out.exists() and FAIRSEQS_OWN.fullmatch(out.name):
        raise UserError(f"Training needs {out} to go on. Name another file, such as average.pt.")
    write_checkpoint(average_checkpoints(paths), out)
    click.echo(f"{out}: the mean of {', '.join(path.name for path in paths)}", err=True)
