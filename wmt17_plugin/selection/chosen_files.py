"""A file to select from, and writing its chosen lines."""

import bz2
import gzip
import lzma
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, compress
from pathlib import Path
from typing import Any

from wmt17_plugin.storage import staged
from wmt17_plugin.text.formats.tsv import is_header
from wmt17_plugin.text.lines import read_lines
from wmt17_plugin.text.segments import Side, format_of, read_segments, stem_of

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}


@dataclass(frozen=True)
class Pool:
    path: Path
    lang: str | None
    encoding: str

    def segments(self) -> Iterator[str]:
        return read_segments(self.path, Side(self.lang, column=0), self.encoding)

    def output_name(self) -> str:
        """The file's own, unless it is markup, whose chosen segments become plain lines."""
        if format_of(self.path, self.encoding) in ("plain", "tsv"):
            return self.path.name
        return f"{stem_of(self.path.name)}.{self.lang or 'txt'}"

    def chosen_lines(self, chosen: Iterable[bool]) -> Iterator[str]:
        """A TSV file keeps both columns, and its header."""
        if format_of(self.path, self.encoding) != "tsv":
            return compress(self.segments(), chosen)
        header = [True] * is_header(next(read_lines(self.path, self.encoding)))
        return compress(read_lines(self.path, self.encoding), chain(header, chosen))


def write_chosen(pools: Sequence[Pool], chosen: Iterable[bool], outputs: Sequence[Path]) -> None:
    """All the files or none, each compressed as its name says. `chosen` is read once for each."""
    with ExitStack() as stack:
        for pool, path in zip(pools, outputs, strict=True):
            with _OPENERS.get(path.suffix, open)(stack.enter_context(staged(path)), "wb") as stream:
                for line in pool.chosen_lines(chosen):
                    stream.write(f"{line}\n".encode())
