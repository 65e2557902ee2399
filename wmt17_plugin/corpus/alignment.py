"""Are these lines each other's translations, or has one side shifted?

A line and its translation are alike in length, punctuation, names and numbers. For a window of
consecutive pairs, we fill a matrix with the likeness of every source to every target. If the lines
are aligned, its main diagonal stands out. If one side has lost or gained lines, another diagonal
does, and if the sides are unrelated, none does. Lengths alone would show nothing in a corpus that
is sorted by them.

This needs no model. Where one is at hand, the overlap of its translations with the targets is
added to the likeness, and then far fewer lines are enough.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wmt17_plugin.corpus.survey import Row, kept
from wmt17_plugin.io.streaming import chunks

Matrix = NDArray[np.float64]

# The distinct pairs that a window needs to show a shift, and to show that its sides are unrelated.
_FEWEST_PAIRS, _FEWEST_TRANSLATED = (20, 80), (8, 20)
CLEAR_GAIN, _NO_GAIN = 4.5, 2.5  # of a diagonal over the rest, in standard errors
# Weights in the likeness, in standard deviations of one feature.
_MOST_APART, _SHARED_WORD, _SAME_TRANSLATION = 2.0, 2.0, 20.0
_LEAST_SPREAD = 0.2  # of the logarithm of length, or lines may be too alike to tell apart
_RUN = 100  # pairs that are compared at once, in finding the very line
_WORD = re.compile(r"\w{3,}|\d+")
_MARKS = ("?？؟", "!！", ",，、،", ":：", "(（", '"“„«「', "0123456789")


class Fit(NamedTuple):
    is_aligned: bool | None  # None if the lines do not show it
    gain: float  # of the main diagonal, in standard errors
    shift: int = 0  # a source's translation is so many lines further down, if it was found


def fit_of(rows: Sequence[Row], translations: Sequence[str] = ()) -> Fit:
    """Judge a window of pairs. `translations` are a model's, one for each source."""
    sources, targets = zip(*rows, strict=True)
    distinct = min(len(set(sources)), len(set(targets)))
    for_shift, for_unrelated = _FEWEST_TRANSLATED if translations else _FEWEST_PAIRS
    if distinct < for_shift:
        return Fit(None, 0.0)
    likeness, reach = _likeness(rows), len(rows) // 3
    if translations:
        likeness += _SAME_TRANSLATION * overlaps(translations, targets)
    # Compare with each line's usual likeness, as some are like nothing and others like everything.
    likeness -= likeness.mean(0) + likeness.mean(1)[:, None] - likeness.mean()
    shift = max(range(-reach, reach + 1), key=lambda each: likeness.diagonal(each).mean())
    own, moved = likeness.diagonal(), likeness.diagonal(shift)
    gain = _gain(own)
    if not shift and gain > CLEAR_GAIN:
        return Fit(True, gain)
    if shift and min(_gain(moved), _gain(moved - own[max(0, -shift) :][: len(moved)])) > CLEAR_GAIN:
        return Fit(False, gain, shift)
    spread = np.log1p([list(map(len, row)) for row in rows]).std(0).min()
    can_tell = distinct >= for_unrelated and (spread > _LEAST_SPREAD or bool(translations))
    return Fit(False if can_tell and gain < _NO_GAIN else None, gain)


def first_misaligned(rows: Iterable[Row], shift: int) -> int:
    """How many rows come before the sides go out of step. Up to there, their total fit rises."""
    gains = [np.zeros(1)]
    for chunk in chunks(rows, _RUN):
        likeness = _likeness(kept(chunk))
        if shift:
            rival = np.roll(likeness, -shift, axis=1).diagonal()
        else:  # against this, an unrelated line loses and a translation still gains
            rival = np.quantile(likeness, 0.7, axis=1)
        gains.append(likeness.diagonal() - rival)
    return int(np.concatenate(gains).cumsum().argmax())


def overlaps(translations: Sequence[str], targets: Sequence[str]) -> Matrix:
    """[translation, target]: the Dice coefficient of their character trigrams, from 0 to 1."""
    rows, columns = (list(map(_trigrams, lines)) for lines in (translations, targets))
    return np.array([[2 * len(a & b) / (len(a) + len(b) or 1) for b in columns] for a in rows])


def _trigrams(line: str) -> set[str]:
    return set(re.findall("(?=(...))", f" {line.lower()} "))


def _gain(values: Matrix) -> float:
    return float(values.mean() * len(values) ** 0.5 / (values.std() + 1e-9))


def _likeness(rows: Sequence[Row]) -> Matrix:
    """[source, target]"""
    sources, targets = zip(*rows, strict=True)
    apart = np.abs(_features(sources)[:, None] - _features(targets)[None])
    shares_a_word = np.zeros((len(rows), len(rows)))
    places, others = _places_of_words(sources), _places_of_words(targets)
    for word in places.keys() & others.keys():
        shares_a_word[np.ix_(places[word], others[word])] = 1
    return np.asarray(_SHARED_WORD * shares_a_word - apart.clip(max=_MOST_APART).sum(2))


def _features(lines: Sequence[str]) -> Matrix:
    """[line, feature]: its standardised length in characters and in words, and its punctuation."""
    sizes = np.log1p([[len(line), line.count(" ")] for line in lines])
    marks = [[not each.isdisjoint(kind) for kind in _MARKS] for each in map(set, lines)]
    return np.hstack([(sizes - sizes.mean(0)) / (sizes.std(0) + 0.05), marks])


def _places_of_words(lines: Sequence[str]) -> dict[str, list[int]]:
    places = defaultdict(list)
    for place, line in enumerate(lines):
        for word in set(_WORD.findall(line)):
            places[word].append(place)
    return places
