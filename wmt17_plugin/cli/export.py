"""`wmt17 export`"""

from pathlib import Path
from typing import Any

import click

from wmt17_plugin.cli import options
from wmt17_plugin.errors import UserError


@click.command("export")
@click.argument("checkpoint", type=options.INPUT_FILE)
@options.new_model_option
@click.option(
    "--dictionaries",
    type=options.INPUT_FOLDER,
    show_default="the text model's",
    help="The data-bin that it was trained on.",
)
@click.option(
    "--sentencepiece",
    type=options.INPUT_FILE,
    multiple=True,
    help="The model that segmented the data. Repeat for the target's, if that had its own.",
)
@click.option(
    "--bpe-codes", type=options.INPUT_FILE, multiple=True, help="Or subword-nmt's codes, likewise."
)
@click.option("--moses", is_flag=True, help="Moses' tokeniser came before those codes.")
@click.option("--text-model", type=options.INPUT_FOLDER, help="Or our text model.")
@click.option("--source-lang", help="Needed only if the checkpoint cannot tell.")
@click.option("--target-lang", help="Needed only if the checkpoint cannot tell.")
@options.user_dir_option
def command(out: Path, dictionaries: Path | None, **settings: Any) -> None:
    """Make a model folder of a fairseq checkpoint of any architecture."""
    files = [settings["sentencepiece"], settings["bpe_codes"]]
    if sum(map(bool, [*files, settings["text_model"]])) != 1:
        raise UserError(
            "Say what segmented the training text, with one of --sentencepiece, --bpe-codes and "
            "--text-model."
        )
    if max(map(len, files)) > 2:
        raise UserError("Give one such file for both languages, or the source's and the target's.")
    if settings["moses"] and not settings["bpe_codes"]:
        raise UserError("--moses goes with --bpe-codes. The other segmenters read raw text.")
    if not (dictionaries := dictionaries or settings["text_model"]):
        raise UserError("Give the data-bin that the model was trained on, as --dictionaries.")

    from wmt17_plugin.translation.export import export_checkpoint

    manifest = export_checkpoint(out=out, dictionaries=dictionaries, **settings)
    click.echo(f"{out}: {manifest.source_lang} to {manifest.target_lang}", err=True)
