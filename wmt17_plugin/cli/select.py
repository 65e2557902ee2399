"""`wmt17 select`"""

from itertools import islice, zip_longest
from pathlib import Path

import click

from wmt17_plugin.cli import options
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import require_same_length
from wmt17_plugin.io.segments import Side, reading_of
from wmt17_plugin.io.storage import file_digest
from wmt17_plugin.languages.identifier import identify, is_close
from wmt17_plugin.selection.choice import choose, require_valid_top
from wmt17_plugin.selection.chosen_files import ChosenFiles, Pool
from wmt17_plugin.selection.moore_lewis import (
    DEFAULT_ORDER,
    Domain,
    Preparer,
    Scores,
    plain_text,
    score_corpus,
)
from wmt17_plugin.selection.score_file import kept_scores, record_of
from wmt17_plugin.text.case import lowercase
from wmt17_plugin.text.model import TextModel

_LINES_IDENTIFIED = 3000


@click.command("select")
@click.argument("files", type=options.INPUT_FILE, nargs=-1, required=True)
@click.option("--in-domain", type=options.INPUT_FILE, help="Text like what you want to select.")
@click.option("--top", type=float, required=True, help="A count of lines, or a fraction below 1.")
@click.option(
    "--out", type=options.OUTPUT_FOLDER, required=True, help="Folder for the chosen lines."
)
@click.option("--scores", type=options.OUTPUT_FILE, help="Keep the scores here, and reuse them.")
@click.option(
    "--text-model", type=options.INPUT_FOLDER, help="Rank raw text by this model's pieces."
)
@click.option(
    "--lang",
    "langs",
    multiple=True,
    help="The first file's language. Repeat for the next files', if they hold several.",
)
@click.option("--in-domain-lm", type=options.INPUT_FILE, help="Your own ARPA or binary model.")
@click.option("--general-lm", type=options.INPUT_FILE, help="Your own ARPA or binary model.")
@click.option("--order", default=DEFAULT_ORDER, help="Order of the n-gram models.")
@click.option("--seed", default=1, help="Seed of the general model's sample.")
@options.encoding_option
@options.workers_option
def command(
    files: tuple[Path, ...],
    in_domain: Path | None,
    top: float,
    out: Path,
    scores: Path | None,
    text_model: Path | None,
    langs: tuple[str, ...],
    in_domain_lm: Path | None,
    general_lm: Path | None,
    order: int,
    seed: int,
    encoding: str,
    workers: int,
) -> None:
    """Choose the lines closest to a domain (Moore-Lewis).

    Ranks by the first of the line-aligned FILES, and writes each one's chosen lines into --out.
    """
    require_valid_top(top, "--top")
    if not (in_domain or in_domain_lm):
        raise UserError("Say what to select for, with --in-domain FILE or --in-domain-lm FILE.")
    if len(langs) > len(files):
        raise UserError("Give --lang at most once for each file, in the files' order.")
    pools = [Pool(path, Side(lang, 0), encoding) for path, lang in zip_longest(files, langs)]
    lang = pools[0].side.lang
    domain = Domain(in_domain, in_domain_lm, general_lm, order, seed, encoding, lang)
    prepare = _preparer(text_model, lang)
    inputs = [*files, *filter(None, (in_domain, in_domain_lm, general_lm))]
    for path in inputs:
        if not path.is_file():
            raise UserError(f"{path} is a pipe, and is read more than once. Save it to a file.")
    chosen_files = ChosenFiles(pools, out)
    for path in chosen_files.paths:
        options.command_files().writes(path, "--out")
    if scores:
        options.command_files().writes(record_of(scores), "--scores")
    chosen_files.require_free()
    if len(pools) > 1:
        require_same_length([(pool.path, sum(1 for _ in pool.segments())) for pool in pools])
    if next(pools[0].segments(), None) is None:
        raise UserError(f"{files[0]} is empty. Give a corpus with a sentence a line.")
    if in_domain and not lang:
        _require_one_language(pools[0], Pool(in_domain, pools[0].side, encoding))

    def compute() -> Scores:
        return score_corpus(pools[0].segments, domain, prepare, workers)

    if scores is None:
        ranking = compute()
    else:
        read = [files[0], *(sorted(text_model.glob("*.*")) if text_model else [])]
        fingerprint = [domain.fingerprint(), list(map(file_digest, read)), lang]
        fingerprint += reading_of(files[0], pools[0].side, encoding)
        ranking = kept_scores(scores, fingerprint, compute)
    chosen = choose(ranking, top)
    chosen_files.write(chosen)
    click.echo(f"{out}: {chosen.sum()} of {len(chosen)} lines", err=True)


def _require_one_language(ranked: Pool, domain: Pool) -> None:
    """Without --lang, the first file and each file's first language may not be the ones meant."""
    ours, theirs = (
        identify(islice(each.segments(), _LINES_IDENTIFIED)) for each in (ranked, domain)
    )
    if ours and theirs and not is_close(ours, theirs):
        raise UserError(
            f"{ranked.path} would be ranked in {ours}, but {domain.path} is in {theirs}. Put the "
            "file in the domain's language first, or name the language to rank by with --lang."
        )


def _preparer(text_model: Path | None, lang: str | None) -> Preparer:
    if text_model is None:
        return plain_text
    if lang is None:
        raise UserError("--text-model needs --lang, the first file's language.")
    encoder = TextModel.load(text_model).encoder(lang)
    return lambda line: lowercase(" ".join(encoder.encode(line)))
