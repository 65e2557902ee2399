"""Stopping a loop in the search. `text/loops.py` says what one is."""

from collections.abc import Sequence

from wmt17_plugin.nn.transfer import Indices
from wmt17_plugin.text.loops import Allowed, forbidden_after


def forbidden(
    written: Indices,
    allowed: Sequence[Allowed | None],
    symbols: Sequence[str],
    entry_of: Indices | None = None,
) -> tuple[list[int], list[int]]:
    """The rows of `written` [R, T], each with an id that may not come next in it.

    `allowed` is for each row, or None where it may loop. The ids are entries, or else words, of
    each of which `entry_of` gives one.
    """
    rows, pieces = list[int](), list[int]()
    for row, own in enumerate(allowed):
        if own:
            entries = written[row] if entry_of is None else entry_of[written[row]]
            spelt = [symbols[entry] for entry in entries.tolist()]
            for piece in forbidden_after(written[row].tolist(), spelt, own):
                rows.append(row)
                pieces.append(piece)
    return rows, pieces
