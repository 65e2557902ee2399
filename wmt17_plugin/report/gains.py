"""Differences in BLEU between models, each with its interval, from the saved translations."""

from dataclasses import asdict
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.recipe.corpora.parts import SCORED_ROLES
from wmt17_plugin.recipe.layout import CORPUS, translations_folder
from wmt17_plugin.recipe.results import Results
from wmt17_plugin.scoring.significance import Gain, PairedBootstrap, gain

# How a run's models are related, from the list in `results["models"]`.


def model_of(row: Results, results: Results) -> Results:
    """The model that a score, an epoch or a sample belongs to."""
    models: list[Results] = results["models"]
    return next(m for m in models if all(m[key] == row[key] for key in ("direction", "phase")))


def is_main_line(row: Results, results: Results) -> bool:
    """Whether the row's model is in the chain in which each goes on from the one before.

    The chain is the first seed's. Of two models with the same start, the first is in it.
    """
    line: list[str | None] = [None]
    for model in results["models"]:
        if (model["direction"], model["seed"], model["start"]) == (row["direction"], 1, line[-1]):
            line.append(model["phase"])
    return row["phase"] in line


def baseline_of(row: Results, results: Results) -> str | None:
    """The model that a gain is over: its start, or an ensemble's first member.

    The other seeds only repeat the first, and get no gain.
    """
    model = model_of(row, results)
    if model["seed"] is None:
        member = {"seed": 1} | {key: model[key] for key in ("direction", "base", "round")}
        model = next(each for each in results["models"] if member.items() <= each.items())
        return str(model["phase"])
    return model["start"] if model["seed"] == 1 else None


_SETS_SHOWN = 2


def leading_sets(results: Results) -> list[str]:
    """The final test and the last of the earlier ones, if they have references."""
    return list(dict.fromkeys(score["test_set"] for score in results["scores"]))[-_SETS_SHOWN:]


class Translations:
    """A run's translations of its test sets, resampled for the bootstrap."""

    def __init__(self, work: Path, results: Results) -> None:
        self._work, self._corpora = work, results["corpora"]
        self.resampled = cache(self._resampled)
        self._bootstrap = cache(lambda name, lang: PairedBootstrap(self.text(name, lang), lang))

    def text(self, test_set: str, lang: str) -> list[str]:
        """The test set's own text. All the sets of one role are in one file."""
        starts = dict.fromkeys(SCORED_ROLES, 0)
        for part in (part for part in self._corpora if part["role"] in starts):
            role = part["role"]
            if part["name"] == test_set:
                lines = read_lines(self._work / CORPUS / f"{role}.{lang}")
                return list(islice(lines, starts[role], starts[role] + part["lines"]))
            starts[role] += part["lines"]
        raise KeyError(test_set)

    def _resampled(self, direction: str, phase: str, test_set: str) -> NDArray[np.float64] | None:
        """None if the files are gone, as from a folder that was trimmed to save room."""
        lang = direction.partition("-")[2]
        path = self._work / translations_folder(direction, phase) / f"{test_set}.{lang}"
        try:
            return self._bootstrap(test_set, lang).resampled(list(read_lines(path)))
        except FileNotFoundError:
            return None


def gain_between(
    before: NDArray[np.float64] | None, after: NDArray[np.float64] | None
) -> Gain | None:
    return None if before is None or after is None else gain(before, after)


def phase_gains(work: Path, results: Results) -> list[Results]:
    """Each model's gain over the one that it came from, except on references it was trained on."""
    translations, rows, sets = Translations(work, results), [], leading_sets(results)
    scored = {(score["direction"], score["phase"]) for score in results["scores"]}
    for score in results["scores"]:
        direction, phase, test_set = score["direction"], score["phase"], score["test_set"]
        over, seen = baseline_of(score, results), score["seen_in_training"]
        if (direction, over) in scored and test_set in sets and seen != "reference":
            both = (translations.resampled(direction, each, test_set) for each in (over, phase))
            if found := gain_between(*both):
                label = {"direction": direction, "phase": phase, "test_set": test_set, "over": over}
                rows.append(label | asdict(found) | {"seen_in_training": seen})
    return rows
