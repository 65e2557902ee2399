"""`wmt17 adapt`"""

import logging
from dataclasses import replace
from itertools import chain
from pathlib import Path

import click

from wmt17_plugin.cli import options
from wmt17_plugin.errors import UserError
from wmt17_plugin.storage import text_digest
from wmt17_plugin.streaming import with_progress
from wmt17_plugin.text.lines import normalise, require_same_length
from wmt17_plugin.text.model import TEXT_MODEL
from wmt17_plugin.text.segments import Side, read_segments
from wmt17_plugin.translation import defaults
from wmt17_plugin.translation.manifest import Manifest, require_new_folder

logger = logging.getLogger(__name__)


@click.command("adapt")
@click.argument("model", type=options.PATH)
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
@click.option("--out", type=options.FOLDER, required=True, help="The model folder to write.")
@click.option(
    "--valid",
    type=options.INPUT_FILE,
    nargs=2,
    metavar="SOURCE REFERENCE",
    help="Print BLEU on this pair, before and after.",
)
@click.option(
    "--lr",
    type=click.FloatRange(0, 100, min_open=True),
    default=defaults.ADAPTATION_RATE,
    help="SGD's rate.",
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
    lr: float,
    epochs: int,
    batch_size: int,
    seed: int,
    precision: str,
    device: str | None,
    encoding: str,
) -> None:
    """Fine-tune MODEL on a document, as the paper's hyper-specialisation does."""
    manifest = Manifest.load(model)
    require_new_folder(out)
    if out.resolve().is_relative_to(model.resolve()):
        raise UserError(f"{out} is inside {model}, which must stay as it is. Name another folder.")
    if len(targets) > len(sources):
        raise UserError("Each --target needs its --source. Give them in the same order.")
    sides = (Side(manifest.source_lang, column=0), Side(manifest.target_lang, column=1))

    def read(*paths: Path) -> list[list[str]]:
        texts = [
            list(map(normalise, read_segments(path, side, encoding)))
            for path, side in zip(paths, sides, strict=False)
        ]
        for path, text in zip(paths, texts, strict=True):
            if not any(text):
                raise UserError(f"{path} holds no text. Give a sentence a line.")
        require_same_length(list(zip(paths, map(len, texts), strict=True)))
        if len(texts) == 2 and texts[0] == texts[1]:
            raise UserError(f"{paths[1]} is the same text as its source. Give the translation.")
        return texts

    real = [read(*pair) for pair in zip(sources, targets, strict=False)]
    documents = [read(path)[0] for path in sources[len(targets) :]]
    validation = read(*valid) if valid else None

    from wmt17_plugin.scoring.scorer import Scorer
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
    schedule = adaptation.Schedule(lr, epochs, batch_size, seed)
    weights = adaptation.fine_tune(folder, examples, schedule, precision, choose_device(device))

    seen = sorted({*manifest.seen_text, *map(text_digest, chain(*real, documents))})
    state = folder.checkpoint | {"model": folder.checkpoint["model"] | weights}
    adapted = replace(manifest, phase="adapted", seen_text=seen)
    export_model(state, model / TEXT_MODEL, model, adapted, out)
    click.echo(f"Wrote {out}", err=True)

    if validation:
        source, scorer = validation[0], Scorer(validation[1], manifest.target_lang)
        before, after = (
            scorer.cased_bleu(each.translate(with_progress(source, "validating", len(source))))[
                "bleu"
            ]
            for each in (translator, Translator(out, device=device))
        )
        click.echo(f"BLEU before: {before:.2f}\nBLEU after:  {after:.2f}")
        if text_digest(validation[1]) in seen:
            logger.warning("The model was trained on these references, so that BLEU means nothing.")
        if round(after, 2) < round(before, 2):
            logger.warning("The model got worse. Keep %s, or try --lr %.2g.", model, lr / 5)
