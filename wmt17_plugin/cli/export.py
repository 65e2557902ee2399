"""`wmt17 export`"""

from pathlib import Path
from typing import Any

import click

from wmt17_plugin.cli import options


@click.command("export")
@click.argument("checkpoint", type=options.INPUT_FILE)
@click.option("--text-model", type=options.INPUT_FOLDER, required=True, help="It encoded the data.")
@options.new_model_option
@click.option(
    "--dictionaries",
    type=options.INPUT_FOLDER,
    show_default="the text model's",
    help="The data-bin, if fairseq-preprocess made dictionaries of its own.",
)
@click.option("--source-lang", help="Needed only if the checkpoint cannot tell.")
@click.option("--target-lang", help="Needed only if the checkpoint cannot tell.")
def command(out: Path, **settings: Any) -> None:
    """Make a model folder of a fairseq checkpoint, without its optimiser state."""
    from wmt17_plugin.translation.export import export_checkpoint

    manifest = export_checkpoint(out=out, **settings)
    click.echo(f"{out}: {manifest.source_lang} to {manifest.target_lang}", err=True)
