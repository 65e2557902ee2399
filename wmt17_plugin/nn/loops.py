"""Stopping a loop in the search. `text/loops.py` says what one is."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wmt17_plugin.nn.transfer import Indices
from wmt17_plugin.text.loops import Allowed, forbidden_after, has_letters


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
    if written.shape[1] < 2:
        return rows, pieces
    entries = written if entry_of is None else entry_of[written]
    is_word = np.zeros(len(symbols), bool)
    is_word[entries] = True
    met = np.flatnonzero(is_word)
    is_word[met] = [has_letters(symbols[entry]) for entry in met.tolist()]
    words_last = np.take_along_axis(written, is_word[entries].argsort(1, kind="stable"), 1)
    for row in np.flatnonzero(_may_loop(written) | _may_loop(words_last)).tolist():
        if own := allowed[row]:
            spelt = [symbols[entry] for entry in entries[row].tolist()]
            for piece in forbidden_after(written[row].tolist(), spelt, own):
                rows.append(row)
                pieces.append(piece)
    return rows, pieces


def _may_loop(written: Indices) -> NDArray[np.bool_]:
    """Only if a row's last two pieces are the same, or have come together before. Few rows' do."""
    is_last, is_before = written == written[:, -1:], written == written[:, -2:-1]
    found: NDArray[np.bool_] = is_last[:, -2] | (is_before[:, :-2] & is_last[:, 1:-1]).any(1)
    return found
