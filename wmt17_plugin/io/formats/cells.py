"""Telling a column of text from one of numbers, keys or categories."""

import re
from collections.abc import Iterable

_KEY = re.compile(r"(?=.*?(?:[\d_]|://|[a-z]\.[a-z]))\S+|[\W\d_]+")  # menu.open, an address, 12
_LONGEST_KEY = 2000  # characters that are looked at
_CATEGORY = re.compile(r"[\w-]+( [\w-]+){0,2}")  # such as eng, News or New York Times
_ROWS_A_CATEGORY = 5  # at least, where there are several


def filled(cells: Iterable[str]) -> list[str]:
    return [cell for cell in map(str.strip, cells) if cell]


def holds_text(column: Iterable[str], may_be_a_category: bool) -> bool:
    cells = filled(column)
    keys = sum(bool(_KEY.fullmatch(cell[:_LONGEST_KEY])) for cell in cells)
    return 2 * keys < len(cells) and not (may_be_a_category and _is_a_category(cells))


def _is_a_category(cells: list[str]) -> bool:
    values = set(cells)
    are_few = len(cells) > 1 and len(values) <= max(1, len(cells) // _ROWS_A_CATEGORY)
    return are_few and all(map(_CATEGORY.fullmatch, values))
