"""A table as a stream of rows, with its start at hand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

# A corpus that is sorted by length has few sentences in its first thousand rows.
SAMPLE_ROWS, _SAMPLE_CHARACTERS = 3000, 300_000


class Row(NamedTuple):
    line: int  # on which it starts
    cells: Sequence[str]
    text: str  # as in the file


@dataclass(frozen=True)
class Table:
    preamble: Sequence[str]  # the title and the header, as in the file
    headings: Sequence[str]  # none without a header
    header_line: int
    width: int
    sample: Sequence[Row]  # the first of `rows`
    rows: Iterator[Row]

    def sample_of(self, column: int) -> list[str]:
        return [row.cells[column] for row in self.sample if column < len(row.cells)]


def take_sample(rows: Iterator[Row], count: int = SAMPLE_ROWS) -> list[Row]:
    sample, size = [], 0
    for row in rows:
        sample.append(row)
        size += len(row.text)
        if len(sample) >= count or size >= _SAMPLE_CHARACTERS:
            break
    return sample
