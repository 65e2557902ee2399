"""Selecting from a user's line-aligned files, which are ranked by the first."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress, islice, repeat, zip_longest
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import TextFile, read_lines, require_same_length
from wmt17_plugin.io.outputs import OutputFolder, not_ours
from wmt17_plugin.io.segments import (
    TABLES,
    Format,
    Side,
    format_of,
    locate,
    open_table,
    read_segments,
    reading_of,
    stem_of,
)
from wmt17_plugin.io.storage import file_digest, write_lines
from wmt17_plugin.languages.identifier import identify, is_close
from wmt17_plugin.selection.moore_lewis import (
    Domain,
    Preparer,
    Scores,
    choose,
    kept_scores,
    plain_text,
    record_of,
    require_valid_top,
    score_corpus,
)
from wmt17_plugin.text.case import lowercase
from wmt17_plugin.text.model import TextModel

# A file to select from, and writing its chosen lines.


@dataclass(frozen=True)
class Pool:
    path: Path
    side: Side
    encoding: str

    def segments(self) -> Iterator[str]:
        return read_segments(self.path, self.side, self.encoding)

    def output_name(self) -> str:
        """The file's own, unless it is markup, whose chosen segments become plain lines."""
        file = self._file()
        if format_of(file, self.side) in (Format.PLAIN, *TABLES):
            return file.file_name
        return f"{stem_of(file.file_name)}.{self.side.lang or 'txt'}"

    def chosen_lines(self, chosen: Iterable[bool]) -> Iterator[str]:
        """A table keeps all of its columns, and its header."""
        table = open_table(self._file(), self.side)
        if table is None:
            return compress(self.segments(), chosen)
        rows = chain(table.preamble, (row.text for row in compress(table.rows, chosen)))
        return (line for row in rows for line in row.split("\n"))

    def _file(self) -> TextFile:
        return locate(TextFile(self.path, self.encoding), self.side)


class ChosenFiles:
    """The files of chosen lines. What could not be written is refused before any work is done.

    A file that the folder's ledger does not list is never replaced. But the first release kept no
    ledger, so such a file is accepted, and left as it is, if it holds just the chosen lines.
    """

    def __init__(self, pools: Sequence[Pool], out: Path) -> None:
        self._folder = OutputFolder(out)
        self._pools: dict[str, Pool] = {}
        for pool in pools:
            if self._pools.setdefault(name := pool.output_name(), pool) is not pool:
                raise UserError(
                    f"Two files would be written as {out / name}. Give each a name of its own, "
                    "and a table only once."
                )
        self.paths = [out / name for name in self._pools]

    def require_free(self) -> None:
        for name, pool in self._pools.items():
            if not self._folder.is_free(name):
                lines = pool.chosen_lines(repeat(True))
                # Each `in` reads on from the last, so this asks for a subsequence of the pool.
                self._require(name, (line in lines for line in self._lines_in(name)))

    def write(self, chosen: Iterable[bool]) -> None:
        """All the files or none, each compressed as its name says. `chosen` is read for each."""
        with self._folder.writing() as scratch:
            for name, pool in self._pools.items():
                lines = pool.chosen_lines(chosen)
                if self._folder.is_free(name):
                    write_lines(scratch / name, lines)
                else:
                    self._require(
                        name, (a == b for a, b in zip_longest(lines, self._lines_in(name)))
                    )

    def _lines_in(self, name: str) -> Iterator[str]:
        return read_lines(self._folder.path / name)

    def _require(self, name: str, lines_agree: Iterable[bool]) -> None:
        try:
            is_same = all(lines_agree)
        except UserError:  # it is not even text
            is_same = False
        if not is_same:
            raise not_ours(self._folder.path / name)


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
