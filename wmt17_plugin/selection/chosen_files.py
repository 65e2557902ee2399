"""A file to select from, and writing its chosen lines."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress, repeat, zip_longest
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.files import TextFile
from wmt17_plugin.io.formats.names import TABLES, Format, stem_of
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.outputs import OutputFolder, not_ours
from wmt17_plugin.io.segments import Side, format_of, locate, open_table, read_segments
from wmt17_plugin.io.storage import write_lines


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
