"""`wmt17 text learn|encode|decode|stats`"""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click
from tabulate import tabulate

from wmt17_plugin.cli import options
from wmt17_plugin.corpus.segments import Side, locate, read_segments
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import LONGEST_ENCODED_LINE, TextFile, lines_of
from wmt17_plugin.io.storage import write_text
from wmt17_plugin.io.streaming import map_in_order, with_progress
from wmt17_plugin.text.learning import corpus_statistics, learn_text_model
from wmt17_plugin.text.model import TextModel, require_replaceable

Corpora = tuple[tuple[str, Path], ...]  # each is a language and a file
_text_model = click.argument("folder", metavar="TEXT_MODEL", type=options.INPUT_FOLDER)


@click.group("text")
def command() -> None:
    """Turn raw text into subwords, and back."""


@command.command()
@options.repeatable(
    "--corpus",
    "corpora",
    type=(str, options.INPUT_FILE),
    metavar="LANG FILE",
    required=True,
    help="Raw training text. Repeat for each file.",
)
@click.option("--merges", type=click.IntRange(min=0), required=True, help="Joint BPE merges.")
@options.out_option(help="The text model to write.")
@click.option(
    "--split-compounds",
    metavar="LANG,...",
    show_default="German",
    help="Languages whose compounds are split; '' for none.",
)
@options.flag("--joined-dictionary", help="One dictionary for all languages.")
@options.encoding_option
@options.workers_option
def learn(
    corpora: Corpora, out: Path, split_compounds: str | None, encoding: str, **rest: Any
) -> None:
    """Learn compound counts, joint BPE and the dictionaries."""
    require_replaceable(out)

    def lines(wanted: str) -> Iterator[str]:
        for path in (path for lang, path in corpora if lang == wanted):
            # A table is named once for each of its languages.
            other = next((lang for lang, each in corpora if each == path and lang != wanted), None)
            yield from read_segments(path, Side(wanted, other_lang=other), encoding)

    texts = {lang: lines(lang) for lang, _ in corpora}
    split = None if split_compounds is None else split_compounds.replace(",", " ").split()
    if unknown := [lang for lang in split or () if lang not in texts]:
        raise UserError(f"--split-compounds names {unknown[0]}, but no --corpus has that language.")
    model = learn_text_model(texts, split_compounds=split, **rest)
    model.save(out)
    sizes = ", ".join(f"{lang} {len(each)}" for lang, each in model.dictionaries.items())
    merges = len(model.segmenter.subwords(corpora[0][0]))  # each merge makes one
    click.echo(f"{out}: {merges} merges; dictionary entries: {sizes}", err=True)


@command.command()
@_text_model
@options.lang_option
@options.input_option
@options.output_option
@options.encoding_option
@options.workers_option
def encode(
    folder: Path, lang: str, source: Path | None, output: Path | None, encoding: str, workers: int
) -> None:
    """Raw lines to subwords."""
    encoder = TextModel.load(folder).encoder(lang)
    if source is None and sys.stdin.isatty():
        workers = 1  # answer each line as it is typed
    lines = read_segments(source, Side(lang), encoding)
    _write(map_in_order(lambda line: " ".join(encoder.encode(line)), lines, workers), output)


@command.command()
@_text_model
@options.lang_option
@options.input_option
@options.output_option
@options.encoding_option
def decode(
    folder: Path, lang: str, source: Path | None, output: Path | None, encoding: str
) -> None:
    """Subwords to raw lines."""
    encoder = TextModel.load(folder).encoder(lang)
    file = locate(TextFile(source, encoding, longest_line=LONGEST_ENCODED_LINE), Side(lang))
    _write((encoder.decode(line.split()) for line in lines_of(file)), output)


@command.command()
@options.files_argument
@options.lang_option
@options.json_option
@options.encoding_option
@options.workers_option
def stats(files: tuple[Path, ...], lang: str, as_json: bool, encoding: str, workers: int) -> None:
    """Sentences, words, vocabulary and mean length, as in the paper's Table 1."""
    texts = ((path, read_segments(path, Side(lang), encoding)) for path in files)
    rows = [{"file": str(p), **corpus_statistics(text, lang, workers)} for p, text in texts]
    table = tabulate(rows, "keys", floatfmt=".1f", disable_numparse=[0])
    click.echo(json.dumps(rows, indent=2) if as_json else table)


def _write(lines: Iterable[str], output: Path | None) -> None:
    if output or not sys.stdout.isatty():
        lines = with_progress(lines, "writing")
    with write_text(output) if output else nullcontext(sys.stdout) as stream:
        stream.writelines(f"{line}\n" for line in lines)
