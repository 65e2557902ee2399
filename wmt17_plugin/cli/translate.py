"""`wmt17 translate`"""

import gc
from pathlib import Path
from typing import Any

import click

from wmt17_plugin.cli import options
from wmt17_plugin.corpus.segments import unzipped
from wmt17_plugin.documents.files import FORMATS, PARAGRAPHS, DocumentFile, document_format
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import TextFile, name_of
from wmt17_plugin.io.storage import staged
from wmt17_plugin.model.options import IMPLEMENTATIONS
from wmt17_plugin.translation.manifest import Manifest
from wmt17_plugin.translation.user_files import glossaries_for, sides_of

PICTURE_SUFFIXES = (".png", ".svg", ".pdf")
_OBJECTS_BETWEEN_COLLECTIONS = 200_000  # with Python's 700, a tenth of the start-up is collecting


@click.command("translate")
@options.models_argument
@options.input_option
@options.output_option
@click.option(
    "--input-format",
    type=click.Choice(["text", *FORMATS]),
    show_default="by the suffix",
    help="A document comes back in its own format.",
)
@click.option("--paragraphs", is_flag=True, help="Plain text is wrapped: join its lines.")
@options.glossary_option
@options.glossary_encoding_option
@click.option("--protect", metavar="REGEX", multiple=True, help="Copy what it matches. Repeatable.")
@click.option("--no-split", is_flag=True, help="Do not split a line into sentences.")
@options.beam_option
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
    help="jsonl adds scores, word alignments and flags.",
)
@click.option("--plot-attention", type=options.OUTPUT_FILE, help="Draw it, as .png, .svg or .pdf.")
@click.option("--plot-line", type=click.IntRange(min=1), help="Draw this line, not the first.")
@options.exact_option
@options.batch_size_option
@options.decoding_precision_option(show_default="auto, or fp32 with --exact or on a GPU")
@click.option(
    "--implementation",
    type=click.Choice(IMPLEMENTATIONS),
    default="tuned",
    help="plain is the slower reference, in fp32.",
)
@options.device_option
@options.user_dir_option
@options.encoding_option
def command(
    source: Path | None,
    output: Path | None,
    encoding: str,
    input_format: str | None,
    paragraphs: bool,
    form: str,
    nbest: int | None,
    plot_attention: Path | None,
    plot_line: int | None,
    no_split: bool,
    **settings: Any,
) -> None:
    """Translate raw text line for line, or a document. Several model folders make an ensemble."""
    if plot_attention and plot_attention.suffix.lower() not in PICTURE_SUFFIXES:
        raise UserError(f"End the name {plot_attention} in {' or '.join(PICTURE_SUFFIXES)}.")
    if plot_line and not plot_attention:
        raise UserError("--plot-line needs --plot-attention FILE.")
    models, glossary_encoding = settings.pop("models"), settings.pop("glossary_encoding")
    manifest = Manifest.load(models[0])
    [settings["glossary"]] = glossaries_for(settings["glossary"], [manifest], glossary_encoding)
    file, sides = TextFile(source, encoding), sides_of(*manifest.languages)
    kind = FORMATS.get(input_format or "")
    if not input_format:
        file = unzipped(file, sides[0])
        kind = document_format(file.file_name, sides[0].lang)
    document = None
    if kind := kind or (PARAGRAPHS if paragraphs else None):
        if nbest or form != "text" or plot_attention:
            raise UserError(
                "--nbest, --format jsonl and --plot-attention are for plain lines, not a document. "
                "Leave them out, or read it as lines with --input-format text."
            )
        document = DocumentFile(file.in_memory(), kind, manifest.languages[1])
        document.require_direction(*sides)

    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Only now, since they are slow to load.
    from wmt17_plugin.translation.translating import translate_document, translate_file
    from wmt17_plugin.translation.translator import Translator

    translator = Translator(models, split=not no_split, **settings)
    if document:
        translate_document(translator, document, output)
        return
    line = translate_file(
        translator, source, encoding, output, nbest, form, plot_line, bool(input_format)
    )
    if plot_attention:
        from wmt17_plugin.report.charts import attention_figure, save_figure

        if not (attention := translator.attention(line)):
            raise UserError(
                f"{name_of(source)} has no such sentence to draw, or the model has no attention. "
                "Check --plot-line."
            )
        with staged(plot_attention) as temporary, temporary.open("wb") as picture:
            save_figure(attention_figure(*attention), picture, plot_attention.suffix[1:].lower())
