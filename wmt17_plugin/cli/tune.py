"""`wmt17 tune`"""

import logging
from pathlib import Path

import click
from tabulate import tabulate

from wmt17_plugin.cli import options
from wmt17_plugin.cli.model_text import read_sides
from wmt17_plugin.io.outputs import require_our_json, require_writable
from wmt17_plugin.io.storage import text_digest
from wmt17_plugin.io.streaming import with_progress
from wmt17_plugin.translation.manifest import Manifest
from wmt17_plugin.translation.search_file import SEARCH_FILE, Search, save_best

logger = logging.getLogger(__name__)


@click.command("tune")
@click.argument("model", type=options.MODEL)
@click.option(
    "--valid",
    type=options.INPUT_FILE,
    nargs=2,
    metavar="SOURCE REFERENCE",
    required=True,
    help="Text that the model has not seen, and that is no test set.",
)
@click.option(
    "--beam",
    "beams",
    type=click.IntRange(min=1),
    multiple=True,
    default=(5, 10),
    help="Repeat for each to try.",
)
@click.option(
    "--length-penalty",
    "penalties",
    type=click.FloatRange(-10, 10),
    multiple=True,
    default=(0.6, 1.0, 1.4, 2.0),
    help="Repeat for each to try.",
)
@options.decoding_precision_option
@options.device_option
@options.encoding_option
def command(
    model: Path,
    valid: tuple[Path, Path],
    beams: tuple[int, ...],
    penalties: tuple[float, ...],
    precision: str,
    device: str | None,
    encoding: str,
) -> None:
    """Find the beam and length penalty with the best BLEU, and make them MODEL's defaults."""
    manifest, saved = Manifest.load(model), model / SEARCH_FILE
    require_our_json(saved, "beam")
    for path in (model, saved):
        require_writable(path)
    source, reference = read_sides(valid, manifest, encoding)

    if text_digest(reference) in manifest.seen_text:
        logger.warning("The model was trained on %s, so its BLEU there is a poor guide.", valid[1])

    from wmt17_plugin.scoring.scorer import Scorer
    from wmt17_plugin.translation.translator import Translator

    scorer, bleu = Scorer(reference, manifest.target_lang), {}
    for beam in beams:
        translator = Translator(
            model, beam=beam, length_penalty=1, precision=precision, device=device
        )
        lines = with_progress(source, f"beam {beam}", len(source))
        for penalty, found in translator.by_length_penalty(lines, penalties).items():
            bleu[Search(beam, penalty)] = scorer.bleu(found)
    rows = [[beam, *(bleu[Search(beam, each)] for each in penalties)] for beam in beams]
    click.echo(
        tabulate(rows, ["Beam", *(f"BLEU at {each:g}" for each in penalties)], floatfmt=".2f")
    )
    best = save_best(model, bleu)
    click.echo(f"\n{model} now has --beam {best.beam} --length-penalty {best.length_penalty:g}")
