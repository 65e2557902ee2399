"""Selecting from a user's line-aligned files, which are ranked by the first."""

from collections.abc import Callable, Sequence
from itertools import islice, zip_longest
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import require_same_length
from wmt17_plugin.io.segments import Side, reading_of
from wmt17_plugin.io.storage import file_digest
from wmt17_plugin.languages.identifier import identify, is_close
from wmt17_plugin.selection.choice import choose, require_valid_top
from wmt17_plugin.selection.chosen_files import ChosenFiles, Pool
from wmt17_plugin.selection.moore_lewis import Domain, Preparer, Scores, plain_text, score_corpus
from wmt17_plugin.selection.score_file import kept_scores, record_of
from wmt17_plugin.text.case import lowercase
from wmt17_plugin.text.model import TextModel

_LINES_IDENTIFIED = 3000


def select_lines(
    files: Sequence[Path],
    in_domain: Path | None,
    top: float,
    out: Path,
    scores: Path | None,
    text_model: Path | None,
    langs: Sequence[str],
    in_domain_lm: Path | None,
    general_lm: Path | None,
    order: int,
    seed: int,
    encoding: str,
    workers: int,
    on_output: Callable[[Path, str], None],
) -> tuple[int, int]:
    """Returns how many lines were chosen, and of how many. The options are `wmt17 select`'s.

    `on_output` hears of each file before it is written, with its option, and may refuse it.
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
    for path in filter(None, (*files, in_domain, in_domain_lm, general_lm)):
        if not path.is_file():
            raise UserError(f"{path} is a pipe, and is read more than once. Save it to a file.")
    chosen_files = ChosenFiles(pools, out)
    for path in chosen_files.paths:
        on_output(path, "--out")
    if scores:
        on_output(record_of(scores), "--scores")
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
    return int(chosen.sum()), len(chosen)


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
