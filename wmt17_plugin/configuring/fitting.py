"""Finding the model and the effort whose run takes the time that there is."""

from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from wmt17_plugin.configuring.corpus_size import CorpusSize
from wmt17_plugin.configuring.rule import PIECES_A_PARAMETER, USUAL_WIDTH, WIDTHS, Effort, Rule
from wmt17_plugin.recipe.config import Config, completed
from wmt17_plugin.recipe.engines.machine import Machine
from wmt17_plugin.recipe.estimates import Estimates
from wmt17_plugin.recipe.plan import Plan
from wmt17_plugin.recipe.sources.locating import locate_sources
from wmt17_plugin.recipe.sources.sizing import corpora_of_sizes
from wmt17_plugin.recipe.wall_time import Slowness, wall_seconds
from wmt17_plugin.text.learning import splits_compounds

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
