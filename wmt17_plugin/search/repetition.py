"""The rule for loops: a translation loops if it repeats itself more often than its source does.

Two kinds of repeat are limited: the same run of subwords several times in a row, and the same
phrase of four subwords anywhere. Each is looked for twice, with the punctuation and without it, so
that "or tea or tea, or tea" is a loop too.

`LoopRule` names the subwords that would make a loop if they came next. The search forbids those,
and `has_loop` asks the same rule about a finished translation.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int64]

PHRASE = 4  # subwords
_ALWAYS_ALLOWED = 2  # copies of anything
_UNSEEN, _WORD, _NUMBER, _PUNCTUATION = range(4)
_BLANK = -1  # pads a row on the left


class Repeats(NamedTuple):
    """How often a translation may have the same thing."""

    in_a_row: int  # a subword or a run of them, as in "no, no, no"
    in_all: int  # a phrase


class Allowed(NamedTuple):
    """Words have limits of their own, so that a source's "????" or "1,000,000" lets none loop."""

    of_subwords: Repeats
    of_words: Repeats


_UNLIMITED = Allowed(*[Repeats(1 << 30, 1 << 30)] * 2)


def allowed_by(source: Sequence[str]) -> Allowed:
    """The repeats that a translation of these subwords may have."""
    subwords = [subword.lower() for subword in source]
    return Allowed(_repeats_in(subwords), _repeats_in(list(filter(_has_letters, subwords))))


def has_loop(translation: Sequence[str], source: Sequence[str]) -> bool:
    """Whether the rule forbids one of the translation's subwords. Case is ignored."""
    written = [subword.lower() for subword in translation]
    thrice = {subword for subword, n in Counter(written).items() if n > _ALWAYS_ALLOWED}
    if not thrice:
        return False
    # Only a subword that follows the same neighbour twice can be forbidden, and few do.
    pairs = (Counter(pairwise(each)) for each in (written, filter(_has_letters, written)))
    suspects = thrice & {second for each in pairs for (_, second), n in each.items() if n > 1}
    if not suspects:
        return False
    rule, ids = LoopRule([allowed_by(source)], written), np.array([[*map(written.index, written)]])
    return any(
        ids[0, place] in rule.forbidden(ids[:, :place], np.array([0]))[1]
        for place, subword in enumerate(written)
        if subword in suspects and written[:place].count(subword) >= _ALWAYS_ALLOWED
    )


class LoopRule:
    """The rule for all hypotheses of a batch at once."""

    def __init__(
        self, allowed: Sequence[Allowed | None], symbols: Sequence[str], entry_of: Ids | None = None
    ) -> None:
        """`allowed` has each sentence's limits, or None for a sentence that may loop.

        An id is a place in `symbols`. If ids are those of lowercased words, `entry_of` maps each
        to such a place.
        """
        self._is_on, self._allowed = any(allowed), np.array([x or _UNLIMITED for x in allowed])
        self._symbols, self._entry_of = symbols, entry_of
        self._kinds = np.full(len(symbols), _UNSEEN, np.int8)

    def forbidden(self, written: Ids, sentences: Ids) -> tuple[Ids, Ids]:
        """Rows of `written` [R, T], each with an id that may not come next in it.

        `sentences` [R] says which sentence each row translates.
        """
        # Few rows are suspects: their last id, or with punctuation their last word, is no new one.
        written = written if self._is_on else written[:0]
        ordered = np.sort(written)
        suspects = (ordered[:, 1:] == ordered[:, :-1]).any(1).nonzero()[0]
        if len(suspects):
            earlier, last = written[suspects, :-1], written[suspects, -1:]
            suspects = suspects[((earlier == last) | (self._kinds_of(last) != _WORD)).any(1)]
        if not len(suspects):
            return suspects, suspects
        written, sentences = written[suspects], sentences[suspects]
        kinds, ids = self._kinds_of(written), len(self._symbols)
        # Only the words after the last number count: "1 euro, 2 euros, 3 euros" is a list.
        is_word = kinds == _WORD
        is_word &= ~np.logical_or.accumulate((kinds == _NUMBER)[:, ::-1], 1)[:, ::-1]
        words, counts = np.full_like(written, _BLANK), is_word.sum(1, keepdims=True)
        words[np.arange(-written.shape[1], 0) >= -counts] = written[is_word]
        allowed = np.concatenate(self._allowed[sentences].swapaxes(0, 1))
        rows, following = np.divmod(_looping(np.concatenate([written, words]), allowed, ids), ids)
        return suspects[rows % len(suspects)], following

    def _kinds_of(self, written: Ids) -> NDArray[np.int8]:
        for each in set(written[self._kinds[written] == _UNSEEN].tolist()):
            subword = self._symbols[each if self._entry_of is None else self._entry_of[each]]
            other = _NUMBER if any(map(str.isdecimal, subword)) else _PUNCTUATION
            self._kinds[each] = _WORD if _has_letters(subword) else other
        return self._kinds[written]


def _looping(written: Ids, allowed: Ids, ids: int) -> Ids:
    """The ids that would begin a copy too many, and those that would end a phrase too many.

    We find each earlier place of a row's last id, and count how many ids before that place match
    the row's end. If the match is long enough, the id that followed it may not follow again.
    `allowed` [R, 2] has each row's `Repeats`, and each id is given as row * `ids` + id.
    """
    last = written[:, -1:]
    rows, places = np.nonzero((written[:, :-1] == last) & (last != _BLANK))
    matched, growing = np.ones_like(rows), np.arange(len(rows))
    for back in range(1, written.shape[1]):
        if not len(growing := growing[places[growing] >= back]):
            break
        earlier = written[rows[growing], places[growing] - back]
        growing = growing[earlier == written[rows[growing], -1 - back]]
        matched[growing] += 1
    following, periods = rows * ids + written[rows, places + 1], written.shape[1] - 1 - places
    found: Ids = following[matched >= (allowed[rows, 0] - 1) * periods]
    if len(phrases := following[matched >= PHRASE - 1]):
        phrases, times = np.unique(phrases, return_counts=True)
        found = np.append(found, phrases[times >= allowed[phrases // ids, 1]])
    return found


def _repeats_in(source: Sequence[str]) -> Repeats:
    """One word may be translated by a whole phrase, so the commonest subword sets `in_all`."""
    most = max(Counter(source).values(), default=0)
    if most <= _ALWAYS_ALLOWED:
        return Repeats(_ALWAYS_ALLOWED, _ALWAYS_ALLOWED)
    in_a_row, places = _ALWAYS_ALLOWED, defaultdict[str, list[int]](list)
    runs: dict[int, int] = {}  # for each period, how many subwords up to here repeat with it
    for place, subword in enumerate(source):
        periods = (place - earlier for earlier in places[subword])
        runs = {each: runs.get(each, 0) + 1 for each in periods if each <= len(source) // 2}
        for period, run in runs.items():
            in_a_row = max(in_a_row, 1 + -(-run // period))
        places[subword].append(place)
    return Repeats(in_a_row, most)


def _has_letters(subword: str) -> bool:
    return subword.isalpha() or any(map(str.isalpha, subword))
