"""Finding where a corpus's lines cease to be each other's translations, with no model.

A line and its translation are alike in length, punctuation, names and numbers. So in a run of
pairs, the targets should be more like their own sources than like those some lines away. Lengths
alone would show nothing in a corpus that is sorted by them.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from wmt17_plugin.corpus.survey import Row, Survey, kept
from wmt17_plugin.io.streaming import chunks

_FEWEST_PAIRS, _FEWEST_FOR_UNRELATED = 20, 80  # distinct ones, in a window
# In standard errors of the gain in likeness.
_CLEAR_GAIN, _NO_GAIN = 4.5, 2.5
_MOST_APART = 2.0  # standard deviations that one feature can count for
_SHARED_WORD = 2.0  # in the same units
_LEAST_SPREAD = 0.2  # of the logarithm of length, or lines may be too alike to tell apart
_RUN = 100  # pairs that are compared at once, in finding the very line
_WORD = re.compile(r"\w{3,}|\d+")
_MARKS = ("?？؟", "!！", ",，、،", ":：", "(（", '"“„«「', "0123456789")


class _Fit(Enum):
    ALIGNED = auto()
    SHIFTED = auto()
    UNRELATED = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Misalignment:
    """A stretch of lines, counted from 0. It begins after `earliest`, and before `latest`."""

    earliest: int
    latest: int
    end: int
    shift: int | None  # a source's translation is so many lines further down, if it was found
    lines: int  # that are judged to be in it


def misalignments(survey: Survey) -> Iterator[Misalignment]:
    judged = [(window, *_judge(window.rows)) for window in survey.windows]
    judged = [each for each in judged if each[1] is not _Fit.UNKNOWN]
    last_aligned, counted = 0, max(len(judged), len(survey.windows) / 3)  # a few speak for few
    for is_aligned, group in groupby(judged, lambda each: each[1] is _Fit.ALIGNED):
        windows, _, shifts = zip(*group, strict=True)
        if is_aligned:
            last_aligned = windows[-1].start
            continue
        end = survey.lines if windows[-1] is judged[-1][0] else windows[-1].end
        lines = round(survey.lines * len(windows) / counted)
        yield Misalignment(
            last_aligned, windows[0].end, end, next(filter(None, shifts), None), lines
        )


def first_misaligned(rows: Iterable[Row], shift: int | None) -> int:
    """How many of `rows` come before they go out of step: up to there, their fit keeps rising."""
    best, total, found, done = 0.0, 0.0, 0, 0
    for chunk in chunks(rows, _RUN):
        likeness = _likeness(kept(chunk))
        places = np.arange(len(chunk))
        if shift:
            other = likeness[places, (places + shift) % len(chunk)]
        else:  # an unrelated line then loses, and a translation still gains
            other = np.quantile(likeness, 0.7, axis=1)
        totals = total + np.cumsum(likeness.diagonal() - other)
        if totals.max() > best:
            best, found = float(totals.max()), done + int(totals.argmax()) + 1
        total, done = float(totals[-1]), done + len(chunk)
    return found


def _judge(rows: Sequence[Row]) -> tuple[_Fit, int | None]:
    distinct = min(len(set(side)) for side in zip(*rows, strict=True))
    if distinct < _FEWEST_PAIRS:
        return _Fit.UNKNOWN, None
    likeness, reach = _likeness(rows), len(rows) // 3
    # Against a line's usual likeness, since some are like nothing and others like everything.
    likeness -= likeness.mean(0) + likeness.mean(1)[:, None] - likeness.mean()
    shift = max(range(-reach, reach + 1), key=lambda each: likeness.diagonal(each).mean())
    own = likeness.diagonal()
    if shift:
        sources = slice(max(0, -shift), len(rows) - max(0, shift))
        moved = likeness.diagonal(shift)
        if min(_gain(moved), _gain(moved - own[sources])) > _CLEAR_GAIN:
            return _Fit.SHIFTED, shift
    elif _gain(own) > _CLEAR_GAIN:
        return _Fit.ALIGNED, None
    spread = np.log1p([list(map(len, row)) for row in rows]).std(0).min()
    can_tell = distinct >= _FEWEST_FOR_UNRELATED and spread > _LEAST_SPREAD
    return _Fit.UNRELATED if can_tell and _gain(own) < _NO_GAIN else _Fit.UNKNOWN, None


def _gain(values: NDArray[np.float64]) -> float:
    return float(values.mean() * len(values) ** 0.5 / (values.std() + 1e-9))


def _likeness(rows: Sequence[Row]) -> NDArray[np.float64]:
    """[source, target]"""
    sources, targets = zip(*rows, strict=True)
    apart = np.abs(_features(sources)[:, None] - _features(targets)[None])
    shares_a_word = np.zeros((len(rows), len(rows)))
    places, others = _places_of_words(sources), _places_of_words(targets)
    for word in places.keys() & others.keys():
        shares_a_word[np.ix_(places[word], others[word])] = 1
    likeness: NDArray[np.float64] = -apart.clip(max=_MOST_APART).sum(2)
    return likeness + _SHARED_WORD * shares_a_word


def _features(lines: Sequence[str]) -> NDArray[np.float64]:
    """[line, feature], each with a mean of 0 and, if it varies much, a deviation near 1."""
    counts = [Counter(line) for line in lines]
    sizes = np.log1p([[len(line), line.count(" ")] for line in lines])
    marks = np.array([[any(each[mark] for mark in kind) for kind in _MARKS] for each in counts])
    scaled = (sizes - sizes.mean(0)) / (sizes.std(0) + 0.05)
    return np.hstack([scaled, marks.astype(float)])


def _places_of_words(lines: Sequence[str]) -> dict[str, list[int]]:
    places = defaultdict(list)
    for place, line in enumerate(lines):
        for word in set(_WORD.findall(line)):
            places[word].append(place)
    return places
