"""Stopping a loop in the search. `text/loops.py` says what one is."""

from collections.abc import Sequence

from torch import Tensor

from wmt17_plugin.text.loops import PHRASE, Repeats, looping


def forbidden(written: Tensor, allowed: Sequence[Repeats]) -> tuple[list[int], list[int]]:
    """The rows of `written` [R, T], each with a piece that may not come next in it.

    `allowed` is for each sentence, and every sentence has the same number of rows.
    """
    rows, pieces = list[int](), list[int]()
    if written.size(1) < 2:
        return rows, pieces
    # Few rows end in a doubled piece, a doubled pair or a repeated phrase. Only those need a look.
    matches = written[:, :-1] == written[:, -1:]
    is_suspect = matches[:, -1].clone()
    for back in range(1, min(PHRASE, written.size(1)) - 1):
        matches = matches[:, 1:] & (written[:, : -1 - back] == written[:, -1 - back, None])
        if matches.size(1) > back:
            is_suspect |= matches[:, -1 - back]
    suspects = (is_suspect | matches.any(1)).nonzero()[:, 0]
    for row, own in zip(suspects.tolist(), written[suspects].tolist(), strict=True):
        for piece in looping(own, allowed[row * len(allowed) // len(written)]):
            rows.append(row)
            pieces.append(piece)
    return rows, pieces
