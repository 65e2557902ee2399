"""The faults that would make a training worthless, as far as a survey shows them."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import groupby, islice

import numpy as np
from numpy.typing import NDArray

from wmt17_plugin.corpus.survey import Row, Survey, kept
from wmt17_plugin.io.streaming import chunks
from wmt17_plugin.languages.codes import language_of, name_of_language
from wmt17_plugin.languages.identifier import could_be, identify, is_close, is_sentence

# Finding where a corpus's lines cease to be each other's translations, with no model.
#
# A line and its translation are alike in length, punctuation, names and numbers. So in a run of
# pairs, the targets should be more like their own sources than like those some lines away. Lengths
# alone would show nothing in a corpus that is sorted by them.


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


logger = logging.getLogger(__name__)

# subword-nmt's and ours, OpenNMT's, SentencePiece's, WordPiece's and byte-level BPE's.
_PIECES = re.compile(r"\w@@ \w|￭|(?:^| )▁\w|\w ##[^\W\d]| Ġ[a-z]+ Ġ")
_MOST_IN_PIECES = 0.05
_STRETCHES, _SENTENCES_READ, _FEWEST_WORDS = 8, 60, 40  # in judging the language
_MOST_SHIFTED, _MOST_UNRELATED = 0.05, 0.25  # of the lines. Crawled corpora have bad stretches
_MOST_REPEATS = 4  # of the average pair


def fault_in(
    survey: Survey, files: Mapping[str, str], read: Callable[[], Iterable[Row]]
) -> str | None:
    """With its cure. `files` are names by language, and `read` streams the corpus again."""
    if not survey.lines:
        return None
    fault = _pieces(survey, files) or _languages(survey, files)
    return fault or (_alignment(survey, files, read) if len(files) > 1 else None)


def warn_of_repeats(survey: Survey, files: Mapping[str, str]) -> None:
    if survey.lines > _MOST_REPEATS * survey.distinct:
        logger.warning(
            "Of the %s lines of %s, only %s are distinct. A model learns no more than from those.",
            *(f"{survey.lines:,}", _names(files), f"{survey.distinct:,}"),
        )


def _pieces(survey: Survey, files: Mapping[str, str]) -> str | None:
    for side, name in enumerate(files.values()):
        marked = [
            (number, found[0].strip())
            for window in survey.windows
            for number, row in enumerate(window.rows, window.start + 1)
            if (found := _PIECES.search(row[side]))
        ]
        if len(marked) > max(1, _MOST_IN_PIECES * len(survey.rows)):
            return (
                f"{name}, line {marked[0][0]}: the text is already in BPE pieces, as in "
                f"{marked[0][1]!r}. Give the raw text, which the run cuts into pieces itself."
            )
    return None


def _languages(survey: Survey, files: Mapping[str, str]) -> str | None:
    wrong, sides = {}, [_identified(survey, side) for side in range(len(files))]
    # Close languages are taken for one another, but not each for the other throughout.
    codes = [{language_of(lang)} for lang in files]
    is_swapped = [{each for _, each in found} for found in sides] == codes[::-1] != codes
    for (lang, name), found in zip(files.items(), sides, strict=True):
        others = [
            (n, each) for n, each in found if each and (is_swapped or not could_be(each, lang))
        ]
        if others and 2 * len(others) >= len(found):
            wrong[lang] = others[0][0], Counter(each for _, each in others).most_common(1)[0][0]
        elif others:
            logger.warning(
                "%s is in %s, and not %s, from about line %d on. Check that part of it.",
                *(name, name_of_language(others[0][1]), name_of_language(lang), others[0][0]),
            )
    if not wrong:
        return None
    lang, (line, actual) = next(iter(wrong.items()))
    place = f"{files[lang]}, from about line {line} on," if line > 1 else files[lang]
    problem = f"{place} is in {name_of_language(actual)} where {name_of_language(lang)} should be"
    if not any(is_close(actual, other) for other in files):
        return f"{problem}. Give text in {name_of_language(lang)}, or correct the language's code."
    if len(wrong) > 1:
        return f"{problem}, and the other side is wrong too. The sides are swapped: swap them back."
    if line > 1:
        return f"{problem}, so that part is untranslated. Translate it, or take it out."
    return f"{problem}, so both sides are in one language. Give the translations."


def _identified(survey: Survey, side: int) -> list[tuple[int, str | None]]:
    """The first line and the language of each stretch that has enough distinct words."""
    numbered = [
        (number, row[side])
        for window in survey.windows
        for number, row in enumerate(window.rows, window.start + 1)
    ]
    count = max(1, min(_STRETCHES, len(numbered) // _SENTENCES_READ))
    found = []
    for n in range(count):
        stretch = numbered[len(numbered) * n // count : len(numbered) * (n + 1) // count]
        sentences = list(filter(is_sentence, dict.fromkeys(line for _, line in stretch)))
        spread = sentences[:: 1 + len(sentences) // _SENTENCES_READ]
        if len(set(re.findall(r"[^\W\d]+", " ".join(spread).lower()))) >= _FEWEST_WORDS:
            found.append((stretch[0][0], identify(spread)))
    return found


def _alignment(
    survey: Survey, files: Mapping[str, str], read: Callable[[], Iterable[Row]]
) -> str | None:
    stretches = list(misalignments(survey))
    if not stretches:
        return None
    shifted = sum(each.lines for each in stretches if each.shift)
    is_fatal = (
        shifted > _MOST_SHIFTED * survey.lines
        or sum(each.lines for each in stretches) > _MOST_UNRELATED * survey.lines
        or (stretches[-1].shift and stretches[-1].end == survey.lines)
    )
    fault = _misaligned(max(stretches, key=lambda each: each.lines), survey.lines, files, read)
    if is_fatal:
        return fault
    logger.warning("%s", fault)
    return None


def _misaligned(
    stretch: Misalignment, lines: int, files: Mapping[str, str], read: Callable[[], Iterable[Row]]
) -> str:
    near = islice(read(), stretch.earliest, stretch.latest)
    first = stretch.earliest + first_misaligned(near, stretch.shift) + 1
    end = "on" if stretch.end == lines else f"to about line {stretch.end}"
    problem = f"{_names(files)}: from about line {first} {end}, the sides are not translations"
    if not stretch.shift:
        return f"{problem} of each other. Align them line for line, or take that part out."
    count, way = abs(stretch.shift), "further down" if stretch.shift > 0 else "further up"
    return (
        f"{problem} of each other: the {name_of_language(list(files)[1])} is {count} "
        f"line{'s' if count > 1 else ''} {way}. Look for a missing or added line there."
    )


def _names(files: Mapping[str, str]) -> str:
    return " and ".join(dict.fromkeys(files.values()))
