"""The commands that make and tune model folders: export, average, ensemble, graphs and tune."""

from functools import partial
from pathlib import Path
from typing import Any

import click
from tabulate import tabulate

from wmt17_plugin.cli import options
from wmt17_plugin.errors import UserError
from wmt17_plugin.translation.manifest import Search, require_outside
from wmt17_plugin.translation.tuning import choose_search

_tried_option = partial(click.option, multiple=True, help="Repeat for each to try.")


@click.command("export")
@click.argument("checkpoint", type=options.INPUT_FILE)
@options.new_model_option
@click.option(
    "--dictionaries",
    type=options.INPUT_PATH,
    show_default="the text model's",
    help="The data-bin that it was trained on, or its one dictionary.",
)
@options.input_files(
    "--sentencepiece",
    help="The model that segmented the data. Repeat for the target's, if that had its own.",
)
@options.input_files("--bpe-codes", help="Or subword-nmt's codes, likewise.")
@options.flag("--moses", help="Moses' tokeniser came before those codes.")
@click.option("--text-model", type=options.INPUT_FOLDER, help="Or our text model.")
@click.option("--source-lang", help="Needed only if the checkpoint cannot tell.")
@click.option("--target-lang", help="Needed only if the checkpoint cannot tell.")
@options.input_file("--lang-dict", help="A multilingual model's languages.")
@options.user_dir_option
def export(out: Path, dictionaries: Path | None, **settings: Any) -> None:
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


@click.command("average")
@click.argument(
    "paths", metavar="CHECKPOINT... | SAVE_DIR", type=options.INPUT_PATH, nargs=-1, required=True
)
@options.count("--last", help="Take only a --save-dir's last epochs.")
@click.option("--out", type=options.OUTPUT_FILE, required=True, help="The checkpoint to write.")
def average(paths: tuple[Path, ...], last: int | None, out: Path) -> None:
    """Average the weights of fairseq checkpoints from one training run."""
    from wmt17_plugin.translation.averaging import checkpoints_named, write_average

    checkpoints = checkpoints_named(paths, last)
    for path in checkpoints:
        options.command_files().reads(path)
    write_average(checkpoints, out)
    click.echo(f"{out}: the mean of {', '.join(path.name for path in checkpoints)}", err=True)


@click.command("ensemble")
@options.models_argument
@options.new_model_option
@options.user_dir_option
def ensemble(models: tuple[Path, ...], out: Path, user_dir: Path | None) -> None:
    """Bundle model folders as one, which translates with all of them."""
    require_outside(out, models)

    from wmt17_plugin.translation.export import bundle  # which loads torch

    click.echo(f"{out}: {bundle(models, out, user_dir)} models", err=True)


@click.command("graphs")
@options.models_argument
def graphs(models: tuple[Path, ...]) -> None:
    """Add graphs to model folders, or renew them, so that they translate without torch."""
    from wmt17_plugin.translation.export import add_graphs
    from wmt17_plugin.translation.folder import open_members

    for folder in (each for model in models for each in open_members([model])):
        add_graphs(folder)
        click.echo(f"{folder.path} has its graphs", err=True)


@click.command("tune")
@click.argument("model", type=options.MODEL)
@options.valid_option(
    required=True, help="Text that the model has not seen, and that is no test set."
)
@_tried_option("--beam", "beams", type=click.IntRange(min=1), default=(5, 10))
@_tried_option(
    "--length-penalty", "penalties", type=click.FloatRange(-10, 10), default=(0.6, 1.0, 1.4, 2.0)
)
@options.flag("--no-shortlist", help="Only choose the search.")
@options.decoding_precision_option(default="fp32")
@options.device_option
@options.user_dir_option
@options.encoding_option
def tune(model: Path, beams: list[int], penalties: list[float], **settings: Any) -> None:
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
