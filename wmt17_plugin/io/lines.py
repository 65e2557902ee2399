"""Plain text, a line at a time, and the normal form of a line."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.composition import compose
from wmt17_plugin.io.files import LONGEST_LINE, TextFile

_SPACE_OR_CONTROL = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


def normalise(line: str) -> str:
    """NFC, each run of white space and control characters made one space, and the ends stripped."""
    if not line.isprintable() or "  " in line:  # which few lines are, and is quick to rule out
        line = _SPACE_OR_CONTROL.sub(" ", line)
    return compose(line.strip())


def read_lines(
    path: Path | None, encoding: str = "utf-8", encoding_option: str | None = "--encoding"
) -> Iterator[str]:
    """Stream the lines of a file, or of stdin for None. For users' corpora, see `read_segments`."""
    return lines_of(TextFile(path, encoding, encoding_option))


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


def read_aligned(paths: Sequence[Path], encoding: str = "utf-8") -> Iterator[tuple[str, ...]]:
    """Stream line-aligned files side by side, refusing them if one ends early."""
    for row in zip_longest(*(read_lines(path, encoding) for path in paths)):
        if None in row:
            require_same_length([(path, count_lines(path, encoding)) for path in paths])
            raise UserError(f"{' and '.join(map(str, paths))} differ in length. Align them.")
        yield row


def count_lines(path: Path, encoding: str = "utf-8") -> int:
    return sum(1 for _ in read_lines(path, encoding))


def require_same_length(counts: Sequence[tuple[Path, int]]) -> None:
    if len({count for _, count in counts}) > 1:
        sizes = ", but ".join(f"{path} has {count} lines" for path, count in counts)
        raise UserError(f"{sizes}. They must match line for line, blank lines included.")
