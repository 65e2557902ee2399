"""How many lines each phase will meet, and at what rate: the Data and LR rows of Tables 2 to 4."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from wmt17_plugin.optim.schedule import share_of_rate
from wmt17_plugin.recipe.config import Config
from wmt17_plugin.recipe.sources.corpora import Corpora


@dataclass(frozen=True)
class Epoch:
    data: str
    pairs: int
    rate: float


class Workload:
    """One direction's, from the corpora's sizes. Encoding will leave out a few pairs more."""

    def __init__(self, config: Config, corpora: Corpora, direction: str) -> None:
        self._config = config
        self._lines = {role: sum(part.lines for part in parts) for role, parts in corpora.items()}
        (source, target), options = direction.split("-"), config.back_translation
        self.parallel = self.lines("parallel")
        self.shard_size = options.shard_size or max(1, self.parallel)
        self.back_translated = self.lines(f"mono-{target}")
        if options.shards:
            self.back_translated = min(self.back_translated, options.shards * self.shard_size)
        self.synthetic = self.back_translated + self.lines(f"synthetic-{direction}")
        self._selects = not {f"in-domain-{source}", "earlier", "final"}.isdisjoint(corpora)

    def lines(self, role: str) -> int:
        return self._lines.get(role, 0)

    def epochs(self, run: str) -> list[Epoch]:
        """Of a training run, by its folder's name. On P, a plateau may begin the decay sooner."""
        config, rate = self._config, self._config.training.lr
        selects = self._selects or "-round" in run
        run = re.sub(r"-(round|seed)\d+", "", run)
        if run == "parallel":
            schedule = config.parallel
            first = schedule.force_anneal or schedule.epochs + 1
            last = min(schedule.epochs, first - 1 + (schedule.decay_epochs or schedule.epochs))
            times = (max(0, epoch - first + 1) for epoch in range(1, last + 1))
            return [Epoch("P", self.parallel, self._rate("parallel", n)) for n in times]
        if run == "shards":
            starts = range(0, self.synthetic, self.shard_size)
            sizes = (min(self.shard_size, self.synthetic - start) for start in starts)
            return [Epoch(f"P+M{i}", self.parallel + n, rate) for i, n in enumerate(sizes, 1)]
        if run == "selected":
            data, pairs = "P+M", self.parallel + self.synthetic
            if selects:
                data, pairs = "P'+M'", self._chosen(self.parallel) + self._chosen(self.synthetic)
            decays = range(1, config.synthetic.decay_epochs + 1)
            return [Epoch(data, pairs, self._rate("selected", n)) for n in decays]
        if run == "polished":
            count, rate = config.polish.epochs, rate * config.polish.lr_factor
            shares = (share_of_rate(n + 1, 1, count) for n in range(count))
            return [Epoch("P", self.parallel, rate * share) for share in shares]
        data, pairs = "T-final", self.lines("earlier")
        if run == "specialised":
            data, pairs = "T", pairs + self.lines("final")
        options = config.specialise
        rates = options.tune_lr or [options.lr]  # each is tried
        return [Epoch(data, pairs, rate) for rate in rates for _ in range(options.epochs)]

    def updates(self, run: str) -> int:
        batch_size = self._config.training.batch_size
        return sum(math.ceil(epoch.pairs / batch_size) for epoch in self.epochs(run))

    def scored_epochs(self, runs: Iterable[str], interval: int) -> int:
        return sum(len(self.epochs(run)) // interval for run in runs) if interval else 0

    def _rate(self, run: Literal["parallel", "selected"], decays: int) -> float:
        training, linear_epochs = self._config.training, self._config.linear_epochs(run)
        return training.lr * share_of_rate(decays, training.lr_shrink, linear_epochs)

    def _chosen(self, lines: int) -> int:
        top = self._config.synthetic.select_top
        return round(top * lines) if top < 1 else min(lines, int(top))
