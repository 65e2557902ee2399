"""Stopping a loop in the search: `forbidden_after` of `text/loops.py`, for all rows at once."""

from collections.abc import Sequence

import numpy as np

from wmt17_plugin.nn.transfer import Indices
from wmt17_plugin.text.loops import PHRASE, Allowed, Repeats, has_digits, has_letters

_UNSEEN, _WORD, _NUMBER, _SIGN = range(4)
_BLANK = -1
_ANY = Allowed(*[Repeats(1 << 30, 1 << 30)] * 2)


class LoopRule:
    def __init__(
        self,
        allowed: Sequence[Allowed | None],
        symbols: Sequence[str],
        entry_of: Indices | None = None,
    ) -> None:
        """`allowed` is for each sentence, or None where it may loop.

        The ids are entries, or else words, of each of which `entry_of` gives one.
        """
        self._allowed = np.array([each or _ANY for each in allowed])
        self._symbols, self._entry_of = symbols, entry_of
        self._kinds = np.full(len(symbols), _UNSEEN, np.int8)

    def forbidden(self, written: Indices, sentences: Indices) -> tuple[Indices, Indices]:
        """The rows of `written` [R, T], each with an id that may not come next in it."""
        kinds, ids = self._kinds_of(written), len(self._symbols)
        is_word = kinds == _WORD
        is_word &= ~np.logical_or.accumulate((kinds == _NUMBER)[:, ::-1], 1)[:, ::-1]
        words, counts = np.full_like(written, _BLANK), is_word.sum(1, keepdims=True)
        words[np.arange(-written.shape[1], 0) >= -counts] = written[is_word]
        of_pieces, of_words = self._allowed[sentences].swapaxes(0, 1)
        found = [*_looping(written, of_pieces, ids), *_looping(words, of_words, ids)]
        rows, pieces = np.divmod(np.unique(np.concatenate(found)), ids)
        return rows, pieces

    def _kinds_of(self, written: Indices) -> Indices:
        for each in set(written[self._kinds[written] == _UNSEEN].tolist()):
            piece = self._symbols[each if self._entry_of is None else self._entry_of[each]]
            kind = _WORD if has_letters(piece) else _NUMBER if has_digits(piece) else _SIGN
            self._kinds[each] = kind
        return self._kinds[written].astype(np.int64)


def _looping(written: Indices, allowed: Indices, ids: int) -> tuple[Indices, Indices]:
    """What begins a copy too many, and what ends a phrase too many, each as row * `ids` + id.

    A row of `written` may begin with blanks. `allowed` [R, 2] has each row's `Repeats`.
    """
    last = written[:, -1:]
    rows, places = np.nonzero((written[:, :-1] == last) & (last != _BLANK))
    same, live = np.ones_like(rows), np.arange(len(rows))  # pieces that end both there and here
    for back in range(1, written.shape[1]):
        if not len(live := live[places[live] >= back]):
            break
        earlier = written[rows[live], places[live] - back]
        live = live[earlier == written[rows[live], -1 - back]]
        same[live] += 1
    following, periods = rows * ids + written[rows, places + 1], written.shape[1] - 1 - places
    phrases, times = np.unique(following[same >= PHRASE - 1], return_counts=True)
    in_a_row, in_all = allowed[rows, 0], allowed[phrases // ids, 1]
    return following[same >= (in_a_row - 1) * periods], phrases[times >= in_all]
