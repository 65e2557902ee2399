"""Plain text, a line at a time, and the normal form of a line."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, zip_longest
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.files import LONGEST_LINE, TextFile, name_of

_SPACE_OR_CONTROL = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
# Combining marks are neither ASCII, nor letters or digits. Real text has a few in a row at most.
_MAYBE_MANY_MARKS = re.compile(r"[^\x00-\x7f\w]{32,}")
_SHORT_TEXT = 500  # characters, for which the search would cost more than it saves


def normalise(line: str) -> str:
    """NFC, each run of white space and control characters made one space, and the ends stripped."""
    if not line.isprintable() or "  " in line:  # a quick test, which spares most lines the search
        line = _SPACE_OR_CONTROL.sub(" ", line)
    return compose(line.strip())


def compose(text: str) -> str:
    """NFC in linear time. `unicodedata` sorts a run of marks slowly, so we sort long runs first."""
    if len(text) > _SHORT_TEXT:
        text = _MAYBE_MANY_MARKS.sub(_in_canonical_order, text)
    return unicodedata.normalize("NFC", text)


def _in_canonical_order(run: re.Match[str]) -> str:
    decomposed = "".join(unicodedata.normalize("NFD", character) for character in run[0])
    groups = groupby(decomposed, lambda character: unicodedata.combining(character) > 0)
    return "".join("".join(sorted(group, key=unicodedata.combining)) for _, group in groups)


def read_lines(
    path: Path | None, encoding: str = "utf-8", encoding_option: str | None = "--encoding"
) -> Iterator[str]:
    """Stream the lines of a file, or of stdin for None. For users' corpora, see `read_segments`."""
    return lines_of(TextFile(path, encoding, encoding_option))


def read_verbatim(path: Path) -> Iterator[str]:
    """The lines that `write_lines` wrote, even if one begins like a byte order mark."""
    with path.open(encoding="utf-8", newline="\n") as stream:
        yield from (line.removesuffix("\n") for line in stream)


def lines_of(file: TextFile) -> Iterator[str]:
    return split_lines(file.chunks(), file.name, file.longest_line)


def split_lines(chunks: Iterable[str], name: str, longest: int = LONGEST_LINE) -> Iterator[str]:
    """Only LF and CRLF end a line, and CR in a file that has no LF. The ends are dropped."""
    remaining = iter(chunks)
    first = next(remaining, "")
    every = chain([first], remaining)
    lines = every if first.endswith("\n") else _lines_ended_by_cr(every, longest)
    for number, line in enumerate(lines, 1):
        line = line.removesuffix("\n").removesuffix("\r")
        if len(line) > longest:
            raise too_long(name, number, longest)
        yield line


def too_long(name: str, line: int, longest: int = LONGEST_LINE) -> UserError:
    return UserError(
        f"{name}, line {line}: over {longest:,} characters. Give text with a sentence or a "
        "paragraph a line."
    )


def _lines_ended_by_cr(chunks: Iterable[str], longest: int) -> Iterator[str]:
    rest = ""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split("\r")
        yield from lines
        if len(rest) > longest:
            break
    if rest:
        yield rest


def read_aligned(paths: Sequence[Path]) -> Iterator[tuple[str, ...]]:
    return zip_aligned([(path, read_lines(path)) for path in paths])


def zip_aligned(
    texts: Sequence[tuple[Path | str | None, Iterable[str]]],
) -> Iterator[tuple[str, ...]]:
    """Stream line-aligned texts side by side. Each is a name for the error, and its lines.

    A text that is not as long as the last one is refused. Each is read once, so pipes will do.
    """
    streams = [iter(lines) for _, lines in texts]
    for done, row in enumerate(zip_longest(*streams)):
        if None in row:
            *counts, last = (
                (name, done if line is None else done + 1 + sum(1 for _ in rest))
                for (name, _), line, rest in zip(texts, row, streams, strict=True)
            )
            for count in counts:
                require_same_length([count, last])
        yield row


def count_lines(path: Path) -> int:
    return sum(1 for _ in read_lines(path))


def require_same_length(counts: Sequence[tuple[Path | str | None, int]]) -> None:
    if len({count for _, count in counts}) > 1:
        sizes = ", but ".join(f"{name_of(name)} has {count} lines" for name, count in counts)
        raise UserError(f"{sizes}. They must match line for line, blank lines included.")
