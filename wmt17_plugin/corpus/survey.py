"""One quick pass over a corpus, in bounded memory, for the checks and for sizing a run.

It keeps evenly spaced windows of consecutive lines, and a sample of the lines' hashes from which
the distinct ones are counted. Whenever either grows too large, every second one is dropped.
"""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from wmt17_plugin.io.lines import normalise
from wmt17_plugin.io.streaming import chunks

Row = tuple[str, ...]  # a pair, or a monolingual line

_WINDOW, _SMALLEST_WINDOW, _FEWEST_WINDOWS, _MOST_WINDOWS = 200, 30, 10, 128
_LONGEST_KEPT = 1000  # characters of a line
_MOST_HASHES = 50_000


class Window(NamedTuple):
    start: int  # lines before it
    rows: list[Row]

    @property
    def end(self) -> int:
        return self.start + len(self.rows)


class Survey(NamedTuple):
    lines: int
    windows: list[Window]  # evenly spaced, and the last lines too
    hashes: set[int]  # those of the distinct rows that are multiples of `one_in`
    one_in: int

    @property
    def distinct(self) -> int:
        """The number of distinct rows. Above 50,000 it is an estimate."""
        return min(self.lines, len(self.hashes) * self.one_in)

    @property
    def rows(self) -> list[Row]:
        return [row for window in self.windows for row in window.rows]

    @property
    def numbered_rows(self) -> list[tuple[int, Row]]:
        return [pair for each in self.windows for pair in enumerate(each.rows, each.start + 1)]


def survey(rows: Iterable[Row]) -> Survey:
    windows: list[Window] = []
    lines, stride, last = 0, _WINDOW, list[Row]()
    hashes, one_in = set[int](), 1
    for chunk in chunks(rows, _WINDOW):
        if lines % stride == 0:
            windows.append(Window(lines, kept(chunk)))
        if len(windows) > _MOST_WINDOWS:
            windows, stride = windows[::2], 2 * stride
        hashes.update(each for each in map(hash, chunk) if each % one_in == 0)
        if len(hashes) > _MOST_HASHES:
            one_in *= 2
            hashes = {each for each in hashes if each % one_in == 0}
        lines, last = lines + len(chunk), [*last[len(chunk) :], *chunk]
    if lines < _WINDOW * _FEWEST_WINDOWS:
        windows = _smaller([row for window in windows for row in window.rows])
    else:  # a short last window would show too little
        windows = [each for each in windows if each.end < lines]
        windows.append(Window(lines - len(last), kept(last)))
    return Survey(lines, windows, hashes, one_in)


def kept(rows: Iterable[Row]) -> list[Row]:
    """The rows as the checks read them: normalised, and with very long lines cut short."""
    return [tuple(normalise(line[:_LONGEST_KEPT]) for line in row) for row in rows]


def _smaller(rows: list[Row]) -> list[Window]:
    """Cut a short corpus into smaller windows, so that a fault in a part of it still shows."""
    size = _WINDOW // 2 if len(rows) >= _WINDOW else _SMALLEST_WINDOW
    count = max(1, min(_FEWEST_WINDOWS, len(rows) // size))
    ends = [len(rows) * n // count for n in range(count + 1)]
    return [Window(a, rows[a:b]) for a, b in pairwise(ends) if rows]
