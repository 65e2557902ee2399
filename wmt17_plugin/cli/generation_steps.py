"""`wmt17 step …`: the recipe's steps before and after fairseq-generate."""

from pathlib import Path

import click

from wmt17_plugin.cli import options
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.storage import write_lines
from wmt17_plugin.text.model import TextModel
from wmt17_plugin.translation.generation import collect_translations, encode_sources

_source = click.argument("source", type=options.INPUT_FILE)
_text_model = click.option("--text-model", type=options.FOLDER, required=True)
_out = click.option("--out", type=options.PATH, required=True)
_blank_above = click.option(
    "--blank-above",
    default=0,
    help="For back-translation: split no line, and take one of more pieces as blank.",
)


@click.command("encode-source")
@_source
@_text_model
@options.lang_option
@_out
@_blank_above
def encode_source(source: Path, text_model: Path, lang: str, out: Path, blank_above: int) -> None:
    """Encode text to translate. Each address becomes <unk>, for `collect` to copy."""
    encoder = TextModel.load(text_model).encoder(lang)
    write_lines(out, encode_sources(read_lines(source), encoder, blank_above))


@click.command()
@_source
@_text_model
@options.lang_option
@_out
@_blank_above
def collect(source: Path, text_model: Path, lang: str, out: Path, blank_above: int) -> None:
    """Turn fairseq-generate's output for SOURCE, on stdin, into raw lines in order."""
    encoder, lines = TextModel.load(text_model).encoder(lang), list(read_lines(source))
    write_lines(out, collect_translations(read_lines(None), lines, encoder, blank_above))


STEPS = (encode_source, collect)
