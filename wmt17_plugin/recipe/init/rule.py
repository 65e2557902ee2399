"""The settings that follow from a corpus's size and from the effort spent on it.

docs/your-corpus.md states this rule.
"""

import io
import math
import random
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from wmt17_plugin.corpus.cleaning import Cleaner, usual_ratio
from wmt17_plugin.corpus.survey import Row, Survey
from wmt17_plugin.recipe.config import Config, completed
from wmt17_plugin.recipe.corpora.held_out import usual_size
from wmt17_plugin.recipe.corpora.locating import locate_sources
from wmt17_plugin.recipe.corpora.sizing import corpora_of_sizes
from wmt17_plugin.recipe.estimates import Estimates, Slowness, wall_seconds
from wmt17_plugin.recipe.plan import Plan
from wmt17_plugin.recipe.settings import Text
from wmt17_plugin.text.learning import splits_compounds
from wmt17_plugin.workflow.machine import Machine

WIDTHS = (128, 192, 256, 320, 384, 448, 512, 640, 768, 896, 1024)
USUAL_WIDTH = 256
MAX_LENGTH = 120  # pieces: a small vocabulary makes lines longer than the paper's
PIECES_A_PARAMETER = 2.5  # that training must get through, or a narrower model learns more

_CAPTIONS_WORDS = 330_000  # Multi30k's, which suits the usual width
_MOST_EPOCHS, _MOST_EPOCHS_BEFORE_SYNTHETIC, _MOST_SEEDS = 40, 12, 4
_FEWEST_UPDATES = 2000
_FEWEST_FOR_TUNING = 500  # validation pairs


class Effort(NamedTuple):
    share: float  # of the parallel text
    epochs: int
    seeds: int


@dataclass(frozen=True)
class Rule:
    pairs: int
    words: float  # on one side
    pieces_a_line: float
    monolingual: int  # lines to back-translate
    hours: float
    jobs: int  # trainings at once
    gpus: int

    def widths(self) -> list[int]:
        """Those that the corpus is large enough for."""
        widest = USUAL_WIDTH * (self.words / _CAPTIONS_WORDS) ** 0.3
        return [width for width in WIDTHS if width <= max(widest + 32, WIDTHS[0])]

    def efforts(self) -> list[Effort]:
        """From the least to the most that is of any use."""
        shares = (float(f"{0.93**n:.2g}") for n in range(150, 0, -1))
        most = _MOST_EPOCHS_BEFORE_SYNTHETIC if self.monolingual else _MOST_EPOCHS
        seeds = range(self.jobs, _MOST_SEEDS + 1, self.jobs)
        return [
            *(Effort(share, 1, self.jobs) for share in shares if share * self.pairs >= 5000),
            *(Effort(1, epochs, self.jobs) for epochs in range(1, most)),
            *(Effort(1, most, count) for count in seeds),
        ]

    def merges(self, share: float) -> int:
        return int(_within(500, round(7.5 * math.sqrt(share * self.words) / 500) * 500, 32_000))

    def shards(self, effort: Effort) -> int:
        return min(effort.epochs, math.ceil(self.monolingual / (effort.share * self.pairs)))

    def settings(self, width: int, effort: Effort) -> dict[str, Any]:
        pairs, layers = round(effort.share * self.pairs), max(1, width // 256)
        later = self._after_parallel(effort) if self.monolingual else {}
        passes = effort.epochs * (3 if later else 1)  # over P, in all phases
        # Dropout only slows a model that meets each pair once or twice, or has many to meet.
        dropout = _within(0, 0.1 * math.log2(passes / 2), 0.2 if pairs > 10**6 else 0.3)
        pieces = passes * pairs * self.pieces_a_line
        tokens = _within(1000, round(pieces / _FEWEST_UPDATES, -2), 8000 * self.gpus or 4000)
        tunes = self.hours >= 1 and usual_size(pairs) >= _FEWEST_FOR_TUNING
        return {
            "jobs": self.jobs,
            "data": {"hold_out_test": usual_size(pairs)},
            "text": {
                "merges": self.merges(effort.share),
                "joined_dictionary": True,
                "max_length": MAX_LENGTH,
                "uppercase": 0.01,
            },
            "model": {
                "hidden_size": width,
                "embed_dim": 512 if width >= 512 else min(width, USUAL_WIDTH),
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
                "lr": float(f"{0.007 * min(1, USUAL_WIDTH / width):.2g}"),
                **({"decay": "linear"} if later else {}),
                "max_tokens": max(int(tokens), (MAX_LENGTH + 2) * self.gpus),
                "label_smoothing": 0.1,
                "weight_decay": 0.05 if pairs > 10**6 else 0.1,
                "precision": "auto",
                "seeds": effort.seeds,
                **({"processes": self.gpus} if self.gpus > 1 else {}),
            },
            "parallel": {"schedule": "linear", "epochs": effort.epochs},
            **later,
            "decoding": {
                "precision": "auto",
                **({"tune_length_penalty": [0.6, 1.0, 1.4]} if tunes else {}),
            },
        }

    def _after_parallel(self, effort: Effort) -> dict[str, Any]:
        shards = self.shards(effort)
        return {
            "back_translation": {"shards": shards, "beam": 2, "tag": True},
            "synthetic": {"decay_epochs": max(1, round(effort.epochs / (shards + 1)))},
            "polish": {"epochs": math.ceil(effort.epochs / 2)},
        }


def _within(least: float, value: float, most: float) -> float:
    return max(least, min(value, most))


# How much there is to learn from, judged by a survey of each corpus.


_CLEANED, _SAMPLED = 2000, 20_000  # rows
_BYTES_A_WORD = 6  # which also gives a measure for scripts without spaces


@dataclass(frozen=True)
class CorpusSize:
    lines: list[int]  # of each corpus
    kept: list[int]  # an estimate of what cleaning will leave
    sample: list[Row]
    commonest_reason: str | None = None  # to drop a line

    @classmethod
    def of(
        cls, surveys: Sequence[Survey], languages: Sequence[str], filters: Sequence[str]
    ) -> "CorpusSize":
        kept, sample, rng, seen = [], list[Row](), random.Random(1), set[int]()
        cleaner = Cleaner(languages, MAX_LENGTH, Text().max_length_ratio, filters)
        total, reasons = sum(each.distinct for each in surveys), Counter[str | None]()
        one_in = max(each.one_in for each in surveys)
        for survey in surveys:
            rows = list(dict.fromkeys(survey.rows))
            rng.shuffle(rows)
            ratio = usual_ratio(rows) if len(languages) > 1 else 1.0
            found = Counter(cleaner.reason_alone(row, ratio) for row in rows[:_CLEANED])
            hashes = {each for each in survey.hashes if each % one_in == 0}
            new = len(hashes - seen) / len(hashes) if hashes else 1
            kept.append(round(survey.distinct * new * found[None] / found.total()))
            sample += filter(all, rows[: 1 + _SAMPLED * survey.distinct // total])
            seen, reasons = seen | hashes, reasons + found
        rng.shuffle(sample)
        commonest = next((why for why, _ in reasons.most_common() if why), None)
        return cls([each.lines for each in surveys], kept, sample, commonest)

    @property
    def pairs(self) -> int:
        return sum(self.kept)

    @property
    def line_bytes(self) -> float:
        return fmean(len(line.encode()) + 1 for row in self.sample for line in row)

    @property
    def words(self) -> float:
        """On one side."""
        return self.pairs * self.line_bytes / _BYTES_A_WORD

    def lengths(self, merges: int) -> list[tuple[int, ...]]:
        """Of some pairs that are short enough to train on, in pieces, with the end's mark.

        SentencePiece stands in for our text model, which would take a minute to learn.
        """
        import sentencepiece

        lines = [line.lower() for row in self.sample for line in row]
        stream = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=stream,
            model_type="bpe",
            vocab_size=merges + len(set("".join(lines))) + 10,
            hard_vocab_limit=False,
            normalization_rule_name="identity",
            minloglevel=2,
        )
        encode = sentencepiece.SentencePieceProcessor(model_proto=stream.getvalue()).encode
        rows = (tuple(len(encode(x.lower())) + 1 for x in row) for row in self.sample[:_CLEANED])
        return [row for row in rows if max(row) <= MAX_LENGTH] or [(MAX_LENGTH, MAX_LENGTH)]


# Finding the model and the effort whose run takes the time that there is.


Table = dict[str, Any]

_CLOSE_ENOUGH = 0.08
_SMALL_CORPUS = 1000  # lines
_READING_SECONDS, _CLEANING_SECONDS = 3e-6, 1e-6  # a line, in each of three passes; a byte
_SPARE_LINES = 1.3  # monolingual ones that are cleaned, for each that is wanted


@dataclass(frozen=True)
class Choice:
    width: int
    effort: Effort
    table: Table  # the config, as it will be written
    config: Config
    estimates: Estimates
    seconds: float
    pieces_trained: float  # by one seed

    @property
    def trades_real_for_synthetic(self) -> bool:
        return bool(self.config.data.monolingual) and self.effort.share < 1

    @property
    def is_well_trained(self) -> bool:
        has_enough = self.pieces_trained >= PIECES_A_PARAMETER * self.estimates.parameters
        return has_enough and not self.trades_real_for_synthetic


@dataclass(frozen=True)
class Fitter:
    start: Table  # the languages, the corpora as tables, and the filters
    parallel: CorpusSize
    monolingual: CorpusSize | None
    rule: Rule
    machine: Machine
    slowness: Slowness

    def best(self) -> Choice:
        """No real pair is left out to make time for synthetic ones."""
        choice = self._widest()
        if not choice.trades_real_for_synthetic:
            return choice
        data = {key: value for key, value in self.start["data"].items() if key != "monolingual"}
        start, rule = self.start | {"data": data}, replace(self.rule, monolingual=0)
        return replace(self, start=start, monolingual=None, rule=rule).best()

    def _widest(self) -> Choice:
        """The widest model that can be trained well, and a neighbour if that fits the time ill."""
        widths = self.rule.widths()
        narrowest = min(USUAL_WIDTH, widths[-1])
        for width in reversed([each for each in widths if each >= narrowest]):
            choice = self.fitted(width)
            if choice.is_well_trained:
                break
        if choice.effort.seeds > self.rule.jobs or choice.effort == self.rule.efforts()[-1]:
            return choice  # the corpus is used up, and a wider model would be no better
        place = WIDTHS.index(width)
        for other in (place + 1, place - 1):
            if self._miss(choice) > _CLOSE_ENOUGH and 0 <= other < len(WIDTHS):
                neighbour = self.fitted(WIDTHS[other])
                if other < place or neighbour.is_well_trained:
                    choice = min(choice, neighbour, key=self._miss)
        return choice

    def fitted(self, width: int) -> Choice:
        efforts, choose = self.rule.efforts(), partial(self.choice, width)
        place = bisect(efforts, 3600 * self.rule.hours, key=lambda each: choose(each).seconds)
        return min(map(choose, efforts[max(0, place - 1) : place + 1]), key=self._miss)

    def choice(self, width: int, effort: Effort) -> Choice:
        table = self._table(width, effort)
        config = completed(Config.model_validate(table), splits_compounds)
        sources = locate_sources(config, Path(), to_be_fetched=True)
        sizes = [self.parallel, *filter(None, [self.monolingual])]
        found = [source for role in sources.values() for source in role]
        kept = dict(zip(map(id, found), (n for size in sizes for n in size.kept), strict=True))
        plan = Plan(config, corpora_of_sizes(sources, config.data, lambda x: kept[id(x)]), {})
        line_bytes, pieces = self.parallel.line_bytes, self.rule.pieces_a_line
        estimates = Estimates(plan.trainer, config.text, line_bytes, pieces)
        gathering = sum(
            len(source.files)
            * (source.lines or 0)
            * (3 * _READING_SECONDS + source.share * line_bytes * _CLEANING_SECONDS)
            for source in found
        )
        seconds = wall_seconds(plan.stages, estimates, self.machine, self.slowness)
        own = [s for s in plan.stages if (s.run.direction, s.run.seed) == (*config.directions, 1)]
        trained = pieces * sum(epoch.pairs for stage in own for epoch in stage.epochs)
        seconds += self.slowness.python * gathering
        return Choice(width, effort, table, config, estimates, seconds, trained)

    def _miss(self, choice: Choice) -> float:
        return abs(choice.seconds / (3600 * self.rule.hours) - 1)

    def _table(self, width: int, effort: Effort) -> Table:
        settings, data = self.rule.settings(width, effort), dict(self.start["data"])
        data["parallel"] = list(map(_taking(effort.share), data["parallel"]))
        if self.monolingual:
            wanted = _SPARE_LINES * self.rule.shards(effort) * effort.share * self.rule.pairs
            taking = _taking(float(f"{wanted / self.monolingual.pairs:.2g}"))
            data["monolingual"] = {k: list(map(taking, v)) for k, v in data["monolingual"].items()}
        text = settings["text"] | self.start["text"]
        return self.start | settings | {"data": data | settings["data"], "text": text}


def _taking(share: float) -> Callable[[Table], Table]:
    """A small corpus beside a large one is taken whole."""
    return lambda x: x | {"share": share} if share < 1 and x["lines"] > _SMALL_CORPUS else x
