"""Is this corpus in subwords, in the wrong language, swapped or shifted?

Each of these faults makes a training worthless, and none shows as an error later. `fault_in` judges
a corpus of any size from its survey, and forgives a short bad stretch, as crawled text has them.
`require_fit_to_adapt` judges the small text of a fine-tuning with the model's help, and forgives
none. A fault is a message that names the file, the line and the cure.
"""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby, islice
from pathlib import Path

from wmt17_plugin.corpus.alignment import CLEAR_GAIN, first_misaligned, fit_of
from wmt17_plugin.corpus.survey import Row, Survey, kept
from wmt17_plugin.errors import UserError
from wmt17_plugin.languages import identifier
from wmt17_plugin.languages.codes import language_of, name_of_language

logger = logging.getLogger(__name__)

Files = Mapping[str, str]  # names by language, in the order of a row's lines
Translate = Callable[[Sequence[str]], Sequence[str]]

# The marks of subword-nmt and ours, OpenNMT, SentencePiece, WordPiece and byte-level BPE.
SUBWORD_MARK = re.compile(r"\w@@(?: |$)|￭|(?:^| )▁\w|\w ##[^\W\d]| Ġ[a-z]+ Ġ")
_MOST_IN_SUBWORDS = 0.05  # of the lines
_STRETCHES, _SENTENCES_READ, _FEWEST_WORDS = 8, 60, 40  # in judging the language
_MOST_SHIFTED, _MOST_UNRELATED = 0.05, 0.25  # of the lines
_MOST_REPEATS = 4  # of the average pair

# For a fine-tuning. A long text gets long windows, or some would fail by chance.
_WINDOW, _LONG_WINDOW, _MOST_TRANSLATED = 40, 80, 10  # lines, lines and windows
_LANGUAGE_RUN = 100  # lines, since a translation memory may be joined from both directions


def fault_in(survey: Survey, files: Files, read: Callable[[], Iterable[Row]]) -> str | None:
    """The corpus's first fault, if it has one. `read` streams it again, to find the very line."""
    if not survey.lines:
        return None
    for side, name in enumerate(files.values()):
        if fault := subwords_in(name, [(n, row[side]) for n, row in survey.numbered_rows]):
            return fault
    fault = _language_fault(survey, files)
    return fault or (_alignment_fault(survey, files, read) if len(files) > 1 else None)


def warn_of_repeats(survey: Survey, files: Files) -> None:
    if survey.lines > _MOST_REPEATS * survey.distinct:
        counts = f"{survey.lines:,} lines of {_names(files)}, only {survey.distinct:,} are distinct"
        logger.warning("Of the %s. A model learns no more than from those.", counts)


def subwords_in(name: str, numbered_lines: Sequence[tuple[int, str]]) -> str | None:
    """The fault of a text that should be raw, if its lines have been cut into subwords."""
    marked = [(n, found[0].strip()) for n, x in numbered_lines if (found := SUBWORD_MARK.search(x))]
    accidents = 1 if len(numbered_lines) > 3 else 0  # unless there is hardly another line
    if len(marked) <= max(accidents, _MOST_IN_SUBWORDS * len(numbered_lines)):
        return None
    return (
        f"{name}, line {marked[0][0]}: the text is already in subwords, as {marked[0][1]!r} shows. "
        "Give the raw text, from before BPE or SentencePiece."
    )


def _language_fault(survey: Survey, files: Files) -> str | None:
    """A side is refused if half of it is in another language. Less gets a warning."""
    wrong, sides = {}, [_identified(survey, side) for side in range(len(files))]
    # Close languages are taken for one another, but not each for the other throughout.
    codes = [{language_of(lang)} for lang in files]
    is_swapped = [{each for _, each in found} for found in sides] == codes[::-1] != codes
    for (lang, name), found in zip(files.items(), sides, strict=True):
        known = [(line, code) for line, code in found if code]
        others = [each for each in known if is_swapped or not identifier.could_be(each[1], lang)]
        if others and 2 * len(others) >= len(found):
            wrong[lang] = others[0][0], Counter(each for _, each in others).most_common(1)[0][0]
        elif others:
            line, actual = others[0]
            problem = f"{name} is in {name_of_language(actual)}, and not {name_of_language(lang)}"
            logger.warning("%s, from about line %d on. Check that part of it.", problem, line)
    if not wrong:
        return None
    lang, (line, actual) = next(iter(wrong.items()))
    place = f"{files[lang]}, from about line {line} on," if line > 1 else files[lang]
    problem = f"{place} is in {name_of_language(actual)} where {name_of_language(lang)} should be"
    if not any(identifier.is_close(actual, other) for other in files):
        return f"{problem}. Give text in {name_of_language(lang)}, or correct the language's code."
    if len(wrong) > 1:
        return f"{problem}, and the other side is wrong too. The sides are swapped: swap them back."
    if line > 1:
        return f"{problem}, so that part is untranslated. Translate it, or take it out."
    return f"{problem}, so both sides are in one language. Give the translations."


def _identified(survey: Survey, side: int) -> list[tuple[int, str | None]]:
    """The first line and the language of each stretch that has enough distinct words."""
    rows, found = survey.numbered_rows, []
    count = max(1, min(_STRETCHES, len(rows) // _SENTENCES_READ))
    for n in range(count):
        stretch = rows[len(rows) * n // count : len(rows) * (n + 1) // count]
        distinct = dict.fromkeys(row[side] for _, row in stretch)
        spread = _spread(list(filter(identifier.is_sentence, distinct)))
        if len(set(re.findall(r"[^\W\d]+", " ".join(spread).lower()))) >= _FEWEST_WORDS:
            found.append((stretch[0][0], identifier.identify(spread)))
    return found


def _spread(lines: Sequence[str]) -> Sequence[str]:
    """As many lines as the identifier needs, from all along the text."""
    return lines[:: 1 + len(lines) // _SENTENCES_READ]


def _alignment_fault(survey: Survey, files: Files, read: Callable[[], Iterable[Row]]) -> str | None:
    """A misaligned stretch is refused if it is long, or is a shift that runs to the end."""
    fits = [(window, fit_of(window.rows)) for window in survey.windows]
    fits = [(window, fit) for window, fit in fits if fit.is_aligned is not None]
    last_aligned, stretches = 0, []  # each with its windows, its shift, and the aligned line before
    for is_aligned, group in groupby(fits, lambda each: each[1].is_aligned):
        windows, found = zip(*group, strict=True)
        if is_aligned:
            last_aligned = windows[-1].start
        else:
            stretches.append((windows, next((x.shift for x in found if x.shift), 0), last_aligned))
    if not stretches:
        return None

    windows, shift, start = max(stretches, key=lambda each: len(each[0]))
    first = start + first_misaligned(islice(read(), start, windows[0].end), shift) + 1
    end = "on" if windows[-1] is fits[-1][0] else f"to about line {windows[-1].end}"
    fault = _misaligned(files, f"from about line {first} {end}", shift)
    judged = max(len(fits), len(survey.windows) / 3)  # a few windows speak for only a few lines
    if (
        sum(len(windows) for windows, shift, _ in stretches if shift) > _MOST_SHIFTED * judged
        or sum(len(windows) for windows, _, _ in stretches) > _MOST_UNRELATED * judged
        or (stretches[-1][1] and not fits[-1][1].is_aligned)  # a shift that runs to the end
    ):
        return fault
    logger.warning("%s", fault)
    return None


def _misaligned(files: Files, where: str, shift: int) -> str:
    problem = f"{_names(files)}: {where}, the sides are not translations of each other"
    if not shift:
        return f"{problem}. Align them line for line, or take that part out."
    lines = f"{abs(shift)} line{'s' * (abs(shift) > 1)} further {'down' if shift > 0 else 'up'}"
    target = name_of_language(list(files)[1])
    return f"{problem}: the {target} is {lines}. Look for a missing or added line there."


def _names(files: Files) -> str:
    return " and ".join(dict.fromkeys(files.values()))


def require_fit_to_adapt(
    paths: Sequence[Path],
    sides: Sequence[Sequence[str]],
    languages: Sequence[str],
    model: Translate,
) -> None:
    """Refuse a source, or a source and its translation, that `model` should not be trained on.

    `languages` are the model's two. Text in a third is accepted, since the model may know it.
    """

    def is_turned(lines: Sequence[str], side: int) -> bool:
        found = identifier.wrong_language(_spread(lines), languages[side])
        return bool(found and identifier.is_close(found, languages[1 - side]))

    for side, (path, lines) in enumerate(zip(paths, sides, strict=True)):
        if fault := subwords_in(str(path), list(enumerate(lines, 1))):
            raise UserError(fault)
        if is_turned(lines, side):
            raise UserError(
                f"{path} is in {languages[1 - side]}, where {languages[side]} is needed: the model "
                f"translates {' to '.join(languages)}. Swap the source and its translation, or "
                "give another file."
            )
    if len(sides) < 2:
        return
    files = dict(zip(languages, map(str, paths), strict=True))
    for start in range(0, len(sides[0]), _LANGUAGE_RUN):
        if all(is_turned(x[start : start + _LANGUAGE_RUN : 4], n) for n, x in enumerate(sides)):
            raise UserError(
                f"From about line {start + 1}, the languages of {_names(files)} are the wrong way "
                "round. Swap those lines."
            )
    pairs = enumerate(kept(zip(*sides, strict=True)), 1)
    rows = [(number, row) for number, row in pairs if all(row)]
    if len(rows) > 1:
        _require_aligned(rows, files, model)


def _require_aligned(rows: Sequence[tuple[int, Row]], files: Files, model: Translate) -> None:
    """Every window is judged without the model, which then translates the most doubtful ones.

    A window's halves are judged too, because a shift may begin in its middle.
    """
    size = min(len(rows), _WINDOW if len(rows) <= _WINDOW * _MOST_TRANSLATED else _LONG_WINDOW)
    halves, last = (slice(size // 2), slice(size // 2, None)), len(rows) - size
    windows = {n: [row for _, row in rows[n : n + size]] for n in (*range(0, last, size), last)}
    gains = {n: min(fit_of(x[half]).gain for half in halves) for n, x in windows.items()}
    doubtful = sorted((n for n in gains if gains[n] < CLEAR_GAIN), key=gains.__getitem__)
    for start in sorted(doubtful[:_MOST_TRANSLATED]):
        window = windows[start]
        translations = model([source for source, _ in window])
        whole = fit_of(window, translations)
        parts = [fit_of(window[half], translations[half]) for half in halves]
        shift = next((fit.shift for fit in (whole, *parts) if fit.shift), 0)
        if shift or whole.is_aligned is False:
            where = f"in lines {rows[start][0]} to {rows[start + size - 1][0]}"
            raise UserError(_misaligned(files, where, shift))
