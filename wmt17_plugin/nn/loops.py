"""Stopping a loop in the search. `text/loops.py` says what one is."""

from collections.abc import Sequence
from itertools import compress

from torch import Tensor

from wmt17_plugin.text.loops import Repeats, is_of_a_word, looping


def forbidden(
    written: Tensor,
    allowed: Sequence[Repeats | None],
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
        unpunctuated = list(compress(own, (is_of_a_word(symbols[n]) for n in ids)))
        for piece in looping(own, watched[row]) | looping(unpunctuated, watched[row]):
            rows.append(row)
            pieces.append(piece)
    return rows, pieces
