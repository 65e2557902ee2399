"""`wmt17 export`"""

from pathlib import Path

import click

from wmt17_plugin.cli import options
from wmt17_plugin.translation.manifest import Manifest, require_new_folder


@click.command("export")
@click.argument("checkpoint", type=options.INPUT_FILE)
@click.option("--text-model", type=options.INPUT_FOLDER, required=True, help="It encoded the data.")
@click.option("--out", type=options.OUTPUT_FOLDER, required=True, help="The model folder to write.")
@click.option(
    "--dictionaries",
    type=options.INPUT_FOLDER,
    show_default="the text model's",
    help="The data-bin, if fairseq-preprocess made dictionaries of its own.",
)
@click.option("--source-lang", help="Needed only if the checkpoint cannot tell.")
@click.option("--target-lang", help="Needed only if the checkpoint cannot tell.")
def command(
    checkpoint: Path,
    text_model: Path,
    out: Path,
    dictionaries: Path | None,
    source_lang: str | None,
    target_lang: str | None,
) -> None:
    """Make a model folder of a fairseq checkpoint, without its optimiser state."""
    require_new_folder(out)

    from wmt17_plugin.translation.checkpoints import read_our_checkpoint
    from wmt17_plugin.translation.export import export_model, find_languages

    state, dictionaries = read_our_checkpoint(checkpoint), dictionaries or text_model
    source, target = find_languages(state, text_model, dictionaries, (source_lang, target_lang))
    export_model(state, text_model, dictionaries, Manifest(source, target, "exported", []), out)
    click.echo(f"{out}: {source} to {target}", err=True)
