"""`wmt17 select`: ranking the first of a user's line-aligned files, and cutting them all alike."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, compress, islice, zip_longest
from pathlib import Path

from wmt17_plugin.corpus import segments
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import TextFile, require_same_length
from wmt17_plugin.io.outputs import OutputFolder
from wmt17_plugin.io.storage import file_digest, write_lines
from wmt17_plugin.languages.codes import Side
from wmt17_plugin.languages.identifier import identify, wrong_language
from wmt17_plugin.selection import moore_lewis
from wmt17_plugin.text.case import lowercase
from wmt17_plugin.text.model import TextModel

_LINES_IDENTIFIED = 3000


class Pool:
    """A file to select from."""

    def __init__(self, path: Path, lang: str | None, encoding: str) -> None:
        self.path, self.side, self._encoding = path, Side(lang, 0), encoding
        self._file = segments.locate(TextFile(path, encoding), self.side)

    def segments(self) -> Iterator[str]:
        return segments.read_segments(self.path, self.side, self._encoding)

    def output_name(self) -> str:
        """The file's own, unless it is markup, whose chosen segments become plain lines."""
        if segments.format_of(self._file, self.side) in (segments.Format.PLAIN, *segments.TABLES):
            return self._file.file_name
        return f"{segments.stem_of(self._file.file_name)}.{self.side.lang or 'txt'}"

    def chosen_lines(self, chosen: Iterable[bool]) -> Iterator[str]:
        """A table keeps all of its columns, and its header."""
        if (table := segments.open_table(self._file, self.side)) is None:
            return compress(self.segments(), chosen)
        rows = chain(table.preamble, (row.text for row in compress(table.rows, chosen)))
        return (line for row in rows for line in row.split("\n"))


def select_lines(
    files: Sequence[Path],
    langs: Sequence[str],
    domain: moore_lewis.Domain,
    top: float,
    out: Path,
    scores: Path | None,
    text_model: Path | None,
    workers: int,
    on_output: Callable[[Path, str], None],
) -> tuple[int, int]:
    """Returns how many lines were chosen, and of how many. The arguments are the command's options.

    `on_output` hears of each file before any work is done, with its option, and may refuse it.
    """
    moore_lewis.require_valid_top(top, "--top")
    if not (domain.text or domain.in_domain_lm):
        raise UserError("Say what to select for, with --in-domain FILE or --in-domain-lm FILE.")
    if len(langs) > len(files):
        raise UserError("Give --lang at most once for each file, in the files' order.")
    prepare = _preparer(text_model, domain.lang)
    for path in filter(None, (*files, domain.text, domain.in_domain_lm, domain.general_lm)):
        if not path.is_file():
            raise UserError(f"{path} is a pipe, and is read more than once. Save it to a file.")
    pools, folder = dict[str, Pool](), OutputFolder(out)
    for path, lang in zip_longest(files, langs):
        pool = Pool(path, lang, domain.encoding)
        if (name := pool.output_name()) in pools:
            raise UserError(
                f"Two files would be written as {out / name}. Give each a name of its own, and a "
                "table only once."
            )
        on_output(out / name, "--out")
        pools[name] = pool
    folder.require_free(pools)
    if scores:
        on_output(moore_lewis.record_of(scores), "--scores")
    ranked = next(iter(pools.values()))
    if len(pools) > 1:
        require_same_length([(x.path, sum(1 for _ in x.segments())) for x in pools.values()])
    if next(ranked.segments(), None) is None:
        raise UserError(f"{ranked.path} is empty. Give a corpus with a sentence a line.")
    if domain.text and not domain.lang:
        _require_one_language(ranked, Pool(domain.text, None, domain.encoding))

    def compute() -> moore_lewis.Scores:
        return moore_lewis.score_corpus(ranked.segments, domain, prepare, workers)

    if scores is None:
        chosen = moore_lewis.choose(compute(), top)
    else:
        read = [ranked.path, *(sorted(text_model.glob("*.*")) if text_model else [])]
        inputs = [domain.fingerprint(), list(map(file_digest, read)), domain.lang]
        inputs += segments.reading_of(ranked.path, ranked.side, domain.encoding)
        chosen = moore_lewis.choose(moore_lewis.kept_scores(scores, inputs, compute), top)
    with folder.writing() as scratch:
        for name, pool in pools.items():
            write_lines(scratch / name, pool.chosen_lines(chosen))
    return int(chosen.sum()), len(chosen)


def _require_one_language(ranked: Pool, domain: Pool) -> None:
    """Without --lang, the first file and each file's first language may not be the ones meant."""
    wanted = identify(islice(domain.segments(), _LINES_IDENTIFIED))
    if wanted and (found := wrong_language(islice(ranked.segments(), _LINES_IDENTIFIED), wanted)):
        raise UserError(
            f"{ranked.path} would be ranked in {found}, but {domain.path} is in {wanted}. Put the "
            "file in the domain's language first, or name the language to rank by with --lang."
        )


def _preparer(text_model: Path | None, lang: str | None) -> moore_lewis.Preparer:
    if text_model is None:
        return moore_lewis.plain_text
    if lang is None:
        raise UserError("--text-model needs --lang, the first file's language.")
    encoder = TextModel.load(text_model).encoder(lang)
    return lambda line: lowercase(" ".join(encoder.encode(line)))
