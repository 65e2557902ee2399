"""`wmt17 adapt`"""

import logging
import shutil
from dataclasses import replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from wmt17_plugin.cli import options
from wmt17_plugin.cli.model_text import read_sides
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import remove, staged, text_digest
from wmt17_plugin.text.model import TEXT_MODEL
from wmt17_plugin.translation import defaults
from wmt17_plugin.translation.choosing import best_rate, validation_bleu
from wmt17_plugin.translation.manifest import Manifest, require_new_folder
from wmt17_plugin.translation.search_file import SEARCH_FILE

logger = logging.getLogger(__name__)


@click.command("adapt")
@click.argument("model", type=options.MODEL)
@click.option(
    "--source",
    "sources",
    type=options.INPUT_FILE,
    multiple=True,
    required=True,
    help="Text to adapt to. Repeat for each file.",
)
@click.option(
    "--target",
    "targets",
    type=options.INPUT_FILE,
    multiple=True,
    help="A real translation of the --source in the same place. The model translates the others.",
)
@click.option("--out", type=options.OUTPUT_FOLDER, required=True, help="The model folder to write.")
@click.option(
    "--valid",
    type=options.INPUT_FILE,
    nargs=2,
    metavar="SOURCE REFERENCE",
    help="Print BLEU on this pair, before and after.",
)
@click.option(
    "--lr",
    "rates",
    type=click.FloatRange(0, 100, min_open=True),
    multiple=True,
    default=[defaults.ADAPTATION_RATE],
    help="SGD's rate. Of several, the best on --valid is kept.",
)
@click.option(
    "--epochs",
    type=click.IntRange(min=1),
    default=defaults.ADAPTATION_EPOCHS,
    help="Passes over the text.",
)
@click.option(
    "--batch-size", type=click.IntRange(min=1), default=defaults.BATCH_SIZE, help="Sentences."
)
@click.option("--seed", type=click.IntRange(0, 2**31), default=1, help="For order and dropout.")
@click.option(
    "--precision",
    type=click.Choice(["auto", "fp32", "bf16"]),
    default="fp32",
    help="auto is the fastest that this machine has.",
)
@options.device_option
@options.encoding_option
def command(
    model: Path,
    sources: tuple[Path, ...],
    targets: tuple[Path, ...],
    out: Path,
    valid: tuple[Path, Path] | None,
    rates: tuple[float, ...],
    epochs: int,
    batch_size: int,
    seed: int,
    precision: str,
    device: str | None,
    encoding: str,
) -> None:
    """Fine-tune MODEL on a document, as the paper's hyper-specialisation does."""
    manifest = Manifest.of_one_model(model)
    require_new_folder(out)
    if out.resolve().is_relative_to(model.resolve()):
        raise UserError(f"{out} is inside {model}, which must stay as it is. Name another folder.")
    if len(targets) > len(sources):
        raise UserError("Each --target needs its --source. Give them in the same order.")
    if len(rates) > 1 and not valid:
        raise UserError("Choosing among several --lr needs --valid SOURCE REFERENCE.")
    real = [read_sides(pair, manifest, encoding) for pair in zip(sources, targets, strict=False)]
    documents = [read_sides([path], manifest, encoding)[0] for path in sources[len(targets) :]]
    validation = read_sides(valid, manifest, encoding) if valid else None

    from wmt17_plugin.translation import adaptation
    from wmt17_plugin.translation.export import export_model
    from wmt17_plugin.translation.folder import ModelFolder, choose_device
    from wmt17_plugin.translation.translator import Translator

    folder, translator = ModelFolder.open(model), Translator(model, device=device)
    own = adaptation.own_translations(chain(*documents), folder, translator)
    pairs = chain(*(zip(*texts, strict=True) for texts in real), own)
    examples, left_out = adaptation.encode_examples(pairs, folder)
    reasons = ", ".join(f"{n} {why.replace('_', ' ')}" for why, n in left_out.items())
    if not examples:
        raise UserError(f"No pair is fit for training ({reasons}). Check the files' languages.")
    click.echo(f"Training on {len(examples)} pairs; left out: {reasons or 'none'}", err=True)
    seen = sorted({*manifest.seen_text, *map(text_digest, chain(*real, documents))})
    adapted = replace(manifest, phase="adapted", seen_text=seen)

    def train(lr: float, into: Path) -> None:
        schedule = adaptation.Schedule(lr, epochs, batch_size, seed)
        weights = adaptation.fine_tune(folder, examples, schedule, precision, choose_device(device))
        state = folder.checkpoint | {"model": folder.checkpoint["model"] | weights}
        export_model(state, model / TEXT_MODEL, model, adapted, into)
        if (model / SEARCH_FILE).exists():
            shutil.copyfile(model / SEARCH_FILE, into / SEARCH_FILE)

    if not validation:
        with staged(out) as temporary:
            train(rates[0], temporary)
        click.echo(f"Wrote {out}", err=True)
        return

    source, reference = validation
    before = validation_bleu(model, source, reference, device=device)
    bleu: dict[float, float] = {}
    with staged(out) as best:
        for lr in rates:
            with TemporaryDirectory(prefix=".", dir=best.parent) as scratch:
                trial = Path(scratch, "model")
                train(lr, trial)
                bleu[lr] = validation_bleu(trial, source, reference, device=device)
                if len(rates) > 1:
                    click.echo(f"BLEU at --lr {lr:g}: {bleu[lr]:.2f}")
                if best_rate(bleu) == lr:
                    remove(best)
                    trial.rename(best)
    chosen = best_rate(bleu)
    after = bleu[chosen]
    click.echo(f"Wrote {out}" + f", at --lr {chosen:g}" * (len(rates) > 1), err=True)
    click.echo(f"BLEU before: {before:.2f}\nBLEU after:  {after:.2f}")
    if text_digest(validation[1]) in seen:
        logger.warning("The model was trained on these references, so that BLEU means nothing.")
    if round(after, 2) < round(before, 2):
        logger.warning("The model got worse. Keep %s, or try --lr %.2g.", model, min(rates) / 5)
