"""The faults that would make a training worthless, as far as a survey shows them."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import islice

from wmt17_plugin.corpus.alignment import Misalignment, first_misaligned, misalignments
from wmt17_plugin.corpus.survey import Row, Survey
from wmt17_plugin.languages.codes import language_of, name_of_language
from wmt17_plugin.languages.identifier import could_be, identify, is_close, is_sentence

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
