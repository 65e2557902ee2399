"""The settings that follow from the size of a corpus and the time that there is to train on it.

Two things are chosen: the model's width, and a training budget of lines, epochs and seeds. All else
follows from them. For each width, the budget is the one whose run comes closest to the hours. The
width is the largest that this budget trains well.

- More text can teach more subwords and a wider model. A wide model that the time cannot train is
  worse than a narrow one, so a width above the usual one must be earned.
- Depth grows with the width, and Muon's learning rate falls with it.
- Dropout grows with the passes over the text, since only repeated text can be overfitted.
- On a CPU, two seeds side by side use two cores better than two threads do.
- No real pair makes way for a synthetic one. The model gets narrower first, and then the
  monolingual text is left out.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from wmt17_plugin.recipe.config import Config
from wmt17_plugin.recipe.corpora.held_out import usual_size
from wmt17_plugin.recipe.estimator import READING_SECONDS, Estimator
from wmt17_plugin.recipe.phases import distill
from wmt17_plugin.recipe.phases.parallel import MOST_EPOCHS

Table = dict[str, Any]  # a config as TOML holds it, or a part of one

MAX_LENGTH = 120  # subwords: a small vocabulary makes lines longer than the paper's

_WIDTHS = (128, 192, 256, 320, 384, 448, 512, 640, 768, 896, 1024)
_USUAL_WIDTH, _USUAL_WORDS = 256, 330_000  # the width that suits Multi30k, and its words
_BYTES_PER_WORD = 6  # which also gives a measure for scripts without spaces
_SUBWORDS_PER_PARAMETER = 2.5  # that training must get through, or a narrower model learns more
_MOST_EPOCHS_BEFORE_SYNTHETIC, _MOST_SEEDS = 12, 4
_FEWEST_UPDATES = 2000
_SAMPLED_WORDS = 5000  # of 30,000, these raise the perplexity by 1%, and 2,000 by 3%
_FEWEST_FOR_TUNING = 500  # validation pairs
_CLOSE_ENOUGH = 0.08  # of the hours
_EPOCHS_FOR_ONE_OF_A_STUDENT = 4


class TrainingBudget(NamedTuple):
    fraction: float  # of the parallel text
    epochs: int  # on it, before any synthetic data
    seeds: int


class Choice(NamedTuple):
    width: int
    budget: TrainingBudget
    synthetic: int  # lines that are back-translated
    settings: Table
    estimator: Estimator
    seconds: float  # that the run should take
    is_well_trained: bool


@dataclass(frozen=True)
class Rule:
    pairs: int  # that cleaning leaves
    monolingual: int  # lines that it leaves to back-translate
    line_bytes: float
    hours: float
    jobs: int  # trainings side by side
    gpus: int
    slowdown: float  # the seconds that one of them takes, for each of the estimator's
    subwords_per_line: float = 0  # needed for a choice, but not for `merges`, which it depends on
    distilled: int | None = None  # with a student: the monolingual source lines that it may get

    def best(self) -> Choice:
        """No real pair is left out to make time for synthetic ones."""
        choice = self._widest()
        if choice.synthetic and choice.budget.fraction < 1:
            return replace(self, monolingual=0).best()
        return choice

    def merges(self, fraction: float) -> int:
        return int(_within(500, round(7.5 * math.sqrt(fraction * self._words) / 500) * 500, 32_000))

    @property
    def _words(self) -> float:
        return self.pairs * self.line_bytes / _BYTES_PER_WORD

    def _widest(self) -> Choice:
        """The widest model that can be trained well, or a neighbour that fits the hours better."""
        widest = max(_USUAL_WIDTH * (self._words / _USUAL_WORDS) ** 0.3 + 32, _WIDTHS[0])
        for width in (each for each in reversed(_WIDTHS) if each <= widest):
            choice = self._fitted(width)
            if choice.is_well_trained or width <= _USUAL_WIDTH:
                break
        if choice.budget.seeds > self.jobs or choice.budget == self._budgets()[-1]:
            return choice  # the corpus is used up, and a wider model would be no better
        place = _WIDTHS.index(width)
        for other in (place + 1, place - 1):
            if self._miss(choice) > _CLOSE_ENOUGH and 0 <= other < len(_WIDTHS):
                neighbour = self._fitted(_WIDTHS[other])
                if other < place or neighbour.is_well_trained:
                    choice = min(choice, neighbour, key=self._miss)
        return choice

    def _fitted(self, width: int) -> Choice:
        return min((self._choice(width, budget) for budget in self._budgets()), key=self._miss)

    def _miss(self, choice: Choice) -> float:
        return abs(choice.seconds / (3600 * self.hours) - 1)

    def _budgets(self) -> list[TrainingBudget]:
        """From the least to the most that is of any use: more lines, then epochs, then seeds."""
        fractions, jobs = (float(f"{0.93**n:.2g}") for n in range(150, 0, -1)), self.jobs
        most = _MOST_EPOCHS_BEFORE_SYNTHETIC if self.monolingual else MOST_EPOCHS
        return [
            *(TrainingBudget(each, 1, jobs) for each in fractions if each * self.pairs >= 5000),
            *(TrainingBudget(1, epochs, jobs) for epochs in range(1, most)),
            *(TrainingBudget(1, most, seeds) for seeds in range(jobs, _MOST_SEEDS + 1, jobs)),
        ]

    def _choice(self, width: int, budget: TrainingBudget) -> Choice:
        """The settings for this width and budget, and the time that their run would take.

        The seeds train side by side, `jobs` at a time, and the jobs share all decoding.
        """
        settings, (fraction, epochs, seeds) = self._settings(width, budget), budget
        config = Config.model_validate(settings)
        estimator = Estimator(config, self.line_bytes)
        estimator.subwords_per_line = self.subwords_per_line
        held_out, merges = settings["data"]["hold_out_test"], settings["text"]["merges"]
        pairs = round(fraction * self.pairs) - 2 * held_out
        trained, synthetic, reverse, models = epochs * pairs, 0, 0, seeds
        if self.monolingual:
            shards = settings["back_translation"]["shards"]
            synthetic, reverse, models = min(self.monolingual, shards * pairs), trained, 3 * seeds
            trained += (shards + settings["polish"]["epochs"]) * pairs + synthetic
            trained += settings["synthetic"]["decay_epochs"] * (pairs + synthetic)
        # Each model, and each member of the ensemble, is scored with a beam of 5. It may also try
        # three length penalties, and learn a shortlist.
        tunes, shortlists = "tune_length_penalty" in settings["decoding"], merges >= 4000
        decoded = 6 * held_out * (1 + 3 * tunes) + 4 * merges * shortlists
        decoded = (models + seeds * (seeds > 1)) * decoded + 3 * synthetic
        stages = (models + 1) * (2 + tunes + shortlists) / self.jobs + (6 if synthetic else 2)
        alone, taught = reverse, 0  # pairs that are trained on while the other jobs wait
        if self.distilled is not None:
            student, taught = config.section(distill.Settings), pairs + min(self.distilled, pairs)
            alone, stages = alone + taught * student.epochs, stages + 5 + shortlists
            decoded += taught * (1 + student.beam) * seeds + 2 * held_out + 4 * merges * shortlists
        network = estimator.network_seconds(
            trained * seeds / self.jobs + alone, decoded / self.jobs, on_gpu=bool(self.gpus)
        )
        overhead = estimator.overhead_seconds(stages, encoded=3 * pairs + 2 * synthetic + taught)
        overhead += READING_SECONDS * (2 * self.pairs + self.monolingual)
        # A slow CPU is slow at text too, but threads and bf16 speed up only the network.
        seconds = self.slowdown * network + overhead * (1 if self.gpus else max(1, self.slowdown))
        needed = _SUBWORDS_PER_PARAMETER * estimator.network.parameters / self.subwords_per_line
        is_well_trained = trained >= needed and not (synthetic and fraction < 1)
        return Choice(width, budget, synthetic, settings, estimator, seconds, is_well_trained)

    def _settings(self, width: int, budget: TrainingBudget) -> Table:
        pairs, layers = round(budget.fraction * self.pairs), max(1, width // 256)
        passes = budget.epochs * (3 if self.monolingual else 1)  # over the pairs, in all phases
        # Dropout only slows a model that meets each pair once or twice, or has many to meet.
        dropout = _within(0, 0.1 * math.log2(passes / 2), 0.2 if pairs > 10**6 else 0.3)
        subwords = passes * pairs * self.subwords_per_line
        batch = _within(1000, round(subwords / _FEWEST_UPDATES, -2), 8000 * self.gpus or 4000)
        settings: Table = {
            "jobs": self.jobs,
            "data": {"hold_out_test": usual_size(pairs)},
            "text": {
                "merges": self.merges(budget.fraction),
                "joined_dictionary": True,
                "max_length": MAX_LENGTH,
                "uppercase": 0.01,
            },
            "model": {
                "hidden_size": width,
                "embed_dim": 512 if width >= 512 else min(width, _USUAL_WIDTH),
                "encoder_layers": layers,
                "decoder_layers": layers,
                **({"residual": True} if layers > 1 else {}),
                "layer_norm": True,
                "share_all_embeddings": True,
                "dropout": round(dropout, 2),
                "embed_dropout": round(max(0, dropout - 0.1), 2),
            },
            "training": {
                "optimizer": "muon",
                "lr": float(f"{0.007 * min(1, _USUAL_WIDTH / width):.2g}"),
                **({"decay": "linear"} if self.monolingual else {}),
                "max_tokens": max(int(batch), (MAX_LENGTH + 2) * self.gpus),
                "label_smoothing": 0.1,
                "weight_decay": 0.05 if pairs > 10**6 else 0.1,
                "precision": "auto",
                "hours": self.hours,
                "seeds": budget.seeds,
                **({"processes": self.gpus} if self.gpus > 1 else {}),
            },
            "parallel": {"schedule": "linear"},
        }
        if not self.gpus:  # on which neither has been tried
            settings["training"]["rough_muon"] = True
            if settings["text"]["merges"] > 2 * _SAMPLED_WORDS:
                settings["training"]["sampled_words"] = _SAMPLED_WORDS
        if budget.seeds > self.jobs:  # the corpus is used up, so the run need not fill its hours
            settings["parallel"]["epochs"] = budget.epochs
        if self.monolingual:
            shards = min(budget.epochs, math.ceil(self.monolingual / pairs))
            settings["back_translation"] = {"shards": shards, "beam": 2, "tag": True}
            settings["synthetic"] = {"decay_epochs": max(1, round(budget.epochs / (shards + 1)))}
            settings["polish"] = {"epochs": math.ceil(budget.epochs / 2)}
        if self.distilled is not None:
            settings["distill"] = {"epochs": math.ceil(passes / _EPOCHS_FOR_ONE_OF_A_STUDENT)}
        settings["decoding"] = {"precision": "auto"}
        if self.hours >= 1 and usual_size(pairs) >= _FEWEST_FOR_TUNING:
            settings["decoding"]["tune_length_penalty"] = [0.6, 1.0, 1.4]
        return settings


def _within(least: float, value: float, most: float) -> float:
    return max(least, min(value, most))
