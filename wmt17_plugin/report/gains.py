"""How a run's models descend from one another, and what each gains in BLEU over its start.

The descent comes from `results["models"]`, and nothing is read into a phase's name. A gain has an
interval from a paired bootstrap over the translations that the run saved.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.recipe.corpora.parts import EVALUATION, SCORED_ROLES
from wmt17_plugin.recipe.layout import CORPUS, translations_folder
from wmt17_plugin.recipe.results import Results, Row
from wmt17_plugin.scoring.scorer import PairedBootstrap
from wmt17_plugin.scoring.significance import gain


def model_of(row: Row, results: Results) -> Row:
    """The model that a score, an epoch or a sample belongs to."""
    models: list[Row] = results["models"]
    return next(m for m in models if all(m[key] == row[key] for key in ("direction", "phase")))


def is_main_line(row: Row, results: Results) -> bool:
    """True if the row's model is in the first seed's chain, in which each starts from the last.

    Of two models with the same start, the first is in the chain.
    """
    line: list[str | None] = [None]
    for model in results["models"]:
        if (model["direction"], model["seed"], model["start"]) == (row["direction"], 1, line[-1]):
            line.append(model["phase"])
    return row["phase"] in line


def leading_sets(results: Results) -> list[str]:
    """Every evaluation set, and the last two of the others that have references."""
    own = [each["name"] for each in results["corpora"] if each["role"] == EVALUATION]
    scored = dict.fromkeys(score["test_set"] for score in results["scores"])
    return [name for name in scored if name not in own][-2:] + [x for x in own if x in scored]


class Translations:
    """A run's translations of its test sets, resampled for the bootstrap."""

    def __init__(self, work: Path, results: Results) -> None:
        self._work, self._corpora = work, results["corpora"]
        self.resampled = cache(self._resampled)
        self._bootstrap = cache(lambda name, lang: PairedBootstrap(self.text(name, lang), lang))

    def text(self, test_set: str, lang: str) -> list[str]:
        """The test set's own text. All the sets of one role are in one file."""
        part = next(x for x in self._corpora if x["name"] == test_set and x["role"] in SCORED_ROLES)
        before = takewhile(lambda each: each is not part, self._corpora)
        start = sum(each["lines"] for each in before if each["role"] == part["role"])
        lines = self._lines(f"{CORPUS}/{part['role']}.{lang}")
        return list(islice(lines, start, start + part["lines"]))

    def _resampled(self, direction: str, phase: str, test_set: str) -> NDArray[np.float64]:
        lang = direction.partition("-")[2]
        lines = self._lines(f"{translations_folder(direction, phase)}/{test_set}.{lang}")
        return self._bootstrap(test_set, lang).resampled(list(lines))

    def _lines(self, path: str) -> Iterator[str]:
        """A missing file raises FileNotFoundError, which `read_lines` would make a `UserError`."""
        return read_lines((self._work / path).resolve(strict=True))


def phase_gains(work: Path, results: Results) -> list[Row]:
    """Each model's gain over the one that it came from, except on references it was trained on."""
    translations, rows, sets = Translations(work, results), [], leading_sets(results)
    scored = {(score["direction"], score["phase"]) for score in results["scores"]}
    for score in results["scores"]:
        direction, phase, test_set = score["direction"], score["phase"], score["test_set"]
        over, seen = _baseline(model_of(score, results), results), score["seen_in_training"]
        if (direction, over) in scored and test_set in sets and seen != "reference":
            with suppress(FileNotFoundError):  # as in a folder that was trimmed to save room
                both = [translations.resampled(direction, x, test_set) for x in (over, phase)]
                label = {"direction": direction, "phase": phase, "test_set": test_set, "over": over}
                rows.append(label | asdict(gain(*both)) | {"seen_in_training": seen})
    return rows


def _baseline(model: Row, results: Results) -> str | None:
    """A model's start, or an ensemble's first member. The other seeds only repeat the first."""
    if model["seed"] is None:
        member = {"seed": 1} | {key: model[key] for key in ("direction", "base", "round")}
        return next(str(x["phase"]) for x in results["models"] if member.items() <= x.items())
    return model["start"] if model["seed"] == 1 else None
