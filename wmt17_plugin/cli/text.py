"""`wmt17 text learn|encode|decode|stats`"""

import json
import sys
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
from tabulate import tabulate

from wmt17_plugin.cli import options
from wmt17_plugin.io.names import Side
from wmt17_plugin.io.segments import read_segments
from wmt17_plugin.io.storage import write_text
from wmt17_plugin.io.streaming import with_progress
from wmt17_plugin.text.files import corpus_statistics, decode_file, encode_file, learn_from_files
from wmt17_plugin.text.joint_bpe import JointBpe

_text_model = click.argument("text_model", type=options.INPUT_FOLDER)


@click.group("text")
def command() -> None:
    """Turn raw text into pieces, and back."""


@command.command()
@click.option(
    "--corpus",
    "corpora",
    type=(str, options.INPUT_FILE),
    metavar="LANG FILE",
    multiple=True,
    required=True,
    help="Raw training text. Repeat for each file.",
)
@click.option("--merges", type=click.IntRange(min=0), required=True, help="Joint BPE merges.")
@click.option("--out", type=options.OUTPUT_FOLDER, required=True, help="The text model to write.")
@click.option(
    "--split-compounds",
    metavar="LANG,...",
    show_default="German",
    help="Languages whose compounds are split; '' for none.",
)
@click.option("--joined-dictionary", is_flag=True, help="One dictionary for all languages.")
@options.encoding_option
@options.workers_option
def learn(out: Path, split_compounds: str | None, **settings: Any) -> None:
    """Learn compound counts, joint BPE and the dictionaries."""
    split = None if split_compounds is None else split_compounds.replace(",", " ").split()
    model = learn_from_files(out=out, split_compounds=split, **settings)
    sizes = ", ".join(f"{lang} {len(each)}" for lang, each in model.dictionaries.items())
    assert isinstance(model.segmenter, JointBpe)
    merges = len(model.segmenter.bpe.merges)
    click.echo(f"{out}: {merges} merges; dictionary entries: {sizes}", err=True)


@command.command()
@_text_model
@options.lang_option
@options.input_option
@options.output_option
@options.encoding_option
@options.workers_option
def encode(output: Path | None, **settings: Any) -> None:
    """Raw lines to pieces."""
    _write(encode_file(**settings), output)


@command.command()
@_text_model
@options.lang_option
@options.input_option
@options.output_option
@options.encoding_option
def decode(output: Path | None, **settings: Any) -> None:
    """Pieces to raw lines."""
    _write(decode_file(**settings), output)


@command.command()
@click.argument("files", type=options.INPUT_FILE, nargs=-1, required=True)
@options.lang_option
@options.json_option
@options.encoding_option
@options.workers_option
def stats(files: tuple[Path, ...], lang: str, as_json: bool, encoding: str, workers: int) -> None:
    """Sentences, words, vocabulary and mean length, as in the paper's Table 1."""
    texts = ((path, read_segments(path, Side(lang), encoding)) for path in files)
    rows = [{"file": str(p), **asdict(corpus_statistics(text, lang, workers))} for p, text in texts]
    table = tabulate(rows, "keys", floatfmt=".1f", disable_numparse=[0])
    click.echo(json.dumps(rows, indent=2) if as_json else table)


def _write(lines: Iterable[str], output: Path | None) -> None:
    if output or not sys.stdout.isatty():
        lines = with_progress(lines, "writing")
    with write_text(output) if output else nullcontext(sys.stdout) as stream:
        stream.writelines(f"{line}\n" for line in lines)
