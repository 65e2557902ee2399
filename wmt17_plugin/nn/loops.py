"""Stopping a loop in the search. `text/loops.py` says what one is."""

from collections.abc import Sequence

from torch import Tensor

from wmt17_plugin.text.loops import Allowed, forbidden_after


def forbidden(
    written: Tensor,
    allowed: Sequence[Allowed | None],
    symbols: Sequence[str],
    word_of: Tensor | None = None,
) -> tuple[list[int], list[int]]:
    """The rows of `written` [R, T], each with an entry that may not come next in it.

    `allowed` is for each sentence, or None where it may loop. Every sentence has the same number
    of rows. With `word_of`, an entry's casings count as one, and words are given for entries.
    """
    rows, pieces = list[int](), list[int]()
    beam = len(written) // len(allowed)
    watched = {row: own for row in range(len(written)) if (own := allowed[row // beam])}
    if not watched:
        return rows, pieces
    entries = written[list(watched)]
    words = entries if word_of is None else word_of[entries]
    for row, own, ids in zip(watched, words.tolist(), entries.tolist(), strict=True):
        for piece in forbidden_after(own, [symbols[n] for n in ids], watched[row]):
            rows.append(row)
            pieces.append(piece)
    return rows, pieces
