"""`wmt17 translate`"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path

import click

from wmt17_plugin.cli import options
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.files import name_of
from wmt17_plugin.io.segments import Side, read_segments
from wmt17_plugin.io.storage import staged, write_text
from wmt17_plugin.io.streaming import progress_bar
from wmt17_plugin.translation.defaults import BATCH_SIZE, BEAM
from wmt17_plugin.translation.manifest import Manifest
from wmt17_plugin.translation.search_file import Search

PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


@click.command("translate")
@click.argument("models", metavar="MODEL...", type=options.MODEL, nargs=-1, required=True)
@options.input_option
@options.output_option
@click.option(
    "--beam",
    type=click.IntRange(min=1),
    show_default=f"the model's, or {BEAM}",
    help="Hypotheses kept.",
)
@click.option("--nbest", type=click.IntRange(min=1), help="Write so many for each line, scored.")
@click.option(
    "--length-penalty",
    type=float,
    show_default="the model's, or 1",
    help="Above 1 favours longer translations.",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "jsonl"]),
    default="text",
    help="jsonl adds scores and word alignments.",
)
@click.option("--plot-attention", type=options.OUTPUT_FILE, help="Draw it, as .png, .svg or .pdf.")
@click.option("--plot-line", type=click.IntRange(min=1), help="Draw this line, not the first.")
@click.option("--batch-size", type=click.IntRange(min=1), default=BATCH_SIZE, help="Sentences.")
@options.decoding_precision_option
@options.device_option
@options.encoding_option
def command(
    models: tuple[Path, ...],
    source: Path | None,
    output: Path | None,
    beam: int | None,
    nbest: int | None,
    length_penalty: float | None,
    form: str,
    plot_attention: Path | None,
    plot_line: int | None,
    batch_size: int,
    precision: str,
    device: str | None,
    encoding: str,
) -> None:
    """Translate raw text, line for line. Several model folders make an ensemble."""
    beam = beam or Search.of(models[0]).beam
    if nbest and nbest > beam:
        raise UserError(f"--nbest {nbest} needs --beam {nbest} or more.")
    if plot_attention and plot_attention.suffix.lower() not in PICTURE_SUFFIXES:
        raise UserError(f"End the name {plot_attention} in {' or '.join(PICTURE_SUFFIXES)}.")
    if plot_line and not plot_attention:
        raise UserError("--plot-line needs --plot-attention FILE.")
    manifests = [Manifest.load(model) for model in models]
    side = Side(manifests[0].source_lang, column=0, other_lang=manifests[0].target_lang)
    # Counting also finds a bad line before any work is done.
    is_file = source is not None and source.is_file()
    total = sum(1 for _ in read_segments(source, side, encoding)) if is_file else None

    from wmt17_plugin.translation.output import TranslationWriter
    from wmt17_plugin.translation.translator import Translator

    search = {"beam": beam, "batch_size": batch_size}
    translator = Translator(
        models, **search, length_penalty=length_penalty, precision=precision, device=device
    )
    plotted: list[str] = []

    def noting_the_plotted(lines: Iterable[str]) -> Iterator[str]:
        for number, line in enumerate(lines, 1):
            if not plotted and (number == plot_line if plot_line else line.strip()):
                plotted.append(line)
            yield line

    is_watched = (sys.stdout.isatty() and not output) or (sys.stdin.isatty() and not source)
    with (
        write_text(output) if output else nullcontext(sys.stdout) as stream,
        progress_bar("translating", total, hidden=is_watched) as bar,
    ):
        writer = TranslationWriter(translator, stream, nbest, form == "jsonl", bar.update)
        lines = read_segments(source, side, encoding, before_waiting=writer.flush)
        writer.write(noting_the_plotted(lines))
    if plot_attention:
        from wmt17_plugin.report.pictures import attention_figure, save_figure

        attention = translator.attention("".join(plotted))
        if attention is None:
            raise UserError(f"{name_of(source)} has no such sentence to draw. Check --plot-line.")
        with staged(plot_attention) as temporary, temporary.open("wb") as picture:
            save_figure(attention_figure(*attention), picture, plot_attention.suffix[1:].lower())
