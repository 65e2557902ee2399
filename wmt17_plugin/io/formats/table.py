"""A table as a stream of rows, with a sample of the first ones to judge its columns by."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

# A corpus that is sorted by length has few sentences in its first thousand rows.
SAMPLE_ROWS, _SAMPLE_CHARACTERS = 3000, 300_000
_KEY = re.compile(r"(?=.*?(?:[\d_]|://|[a-z]\.[a-z]))\S+|[\W\d_]+")  # menu.open, an address, 12
_LONGEST_KEY = 2000  # characters that are looked at
_CATEGORY = re.compile(r"[\w-]+( [\w-]+){0,2}")  # such as eng, News or New York Times
_FEWEST_ROWS_PER_CATEGORY = 5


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


def filled(cells: Iterable[str]) -> list[str]:
    return [cell for cell in map(str.strip, cells) if cell]


def holds_text(column: Iterable[str], may_be_a_category: bool) -> bool:
    """Whether a column holds text to translate, and not numbers, keys or a few categories."""
    cells = filled(column)
    keys = sum(bool(_KEY.fullmatch(cell[:_LONGEST_KEY])) for cell in cells)
    values = set(cells)
    are_few = len(cells) > 1 and len(values) <= max(1, len(cells) // _FEWEST_ROWS_PER_CATEGORY)
    is_a_category = may_be_a_category and are_few and all(map(_CATEGORY.fullmatch, values))
    return 2 * keys < len(cells) and not is_a_category
