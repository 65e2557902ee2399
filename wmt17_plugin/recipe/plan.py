"""Which stages a config asks for, and in what order."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from wmt17_plugin.recipe.config import Config
from wmt17_plugin.recipe.layout import PHASES
from wmt17_plugin.recipe.script_settings import tuning_flags
from wmt17_plugin.recipe.sources.corpora import Corpora
from wmt17_plugin.recipe.sources.reverse_models import ReverseModel
from wmt17_plugin.recipe.stage import Stage
from wmt17_plugin.recipe.stages import data, scoring, training
from wmt17_plugin.recipe.stages.inputs import Inputs, Model, Variant, seen_with


class Plan:
    """`stages` come after those they need, and `skipped` says what is left out, and why."""

    def __init__(
        self, config: Config, corpora: Corpora, reverse_models: Mapping[str, ReverseModel]
    ) -> None:
        self.config, self.corpora, self.reverse_models = config, corpora, reverse_models
        self.skipped: list[str] = []
        self._given = Inputs(config, corpora)
        self._by_name: dict[str, Stage] = {}
        self._prepared = self._add(data.prepare(self._given))
        self._add(data.statistics(self._given))
        for direction in config.directions:
            self._direction(direction)
        self.stages = sorted(self._by_name.values(), key=lambda stage: PHASES.index(stage.phase))

    def until(self, phase: str) -> list[Stage]:
        return [s for s in self.stages if PHASES.index(s.phase) <= PHASES.index(phase)]

    def _direction(self, direction: str) -> None:
        rounds = self._rounds(direction)
        members = range(1, self.config.training.seeds + 1)
        for number in range(rounds + 1):
            models = [self._after_round(number, Variant(direction, member=m)) for m in members]
            for model in models:
                self._score(model)
        if self.config.polish.epochs and rounds:
            models = [self._polish(start, m) for m, start in enumerate(models, 1)]
        elif self.config.polish.epochs:
            self._skip(direction, "polish: no synthetic data")
        self._ensemble(models)
        roles = self._given.test_roles
        if not self.config.specialise.epochs:
            self._skip(direction, "specialise: specialise.epochs is 0")
        elif not roles:
            self._skip(direction, "specialise and BLEU: no test sets")
        else:
            starts = enumerate(models, 1)
            self._ensemble(
                [self._specialise(start, m, "specialised", roles) for m, start in starts]
            )
            if len(roles) == 2:
                self._specialise(models[0], 1, "specialised-without-final", ["earlier"])
            else:
                why = "it needs both earlier test sets and a final one"
                self._skip(direction, f"specialised-without-final: {why}")

    def _rounds(self, direction: str) -> int:
        """Of training on synthetic data."""
        variant = Variant(direction)
        if f"mono-{variant.target}" not in self.corpora:
            self._skip(direction, f"back-translate: no monolingual {variant.target} text")
            if f"synthetic-{direction}" not in self.corpora:
                self._skip(direction, "synthetic: no synthetic data")
                return 0
        if not training.in_domain_roles(self._given, variant):
            self._skip(direction, "selection: no in-domain text, so P+M is used whole")
        return self.config.back_translation.rounds

    def _after_round(self, number: int, variant: Variant) -> Model:
        """Round 0 is the parallel phase."""
        given = self._given
        if not number:
            return self._add_model(training.parallel(given, variant, self._prepared))
        start = self._after_round(number - 1, variant)
        if number < self.config.back_translation.rounds:
            variant = replace(variant, early_round=number)
        pairs, seen = self._synthetic_pairs(number, replace(variant, member=1))
        sharded = self._add(training.shards(given, variant, pairs, start))
        return self._add_model(training.select(given, variant, sharded, [*start.seen_text, *seen]))

    def _synthetic_pairs(self, number: int, variant: Variant) -> tuple[Stage, Sequence[str]]:
        """The stage, and the text that its output passes on. All seeds share it."""
        given, mono = self._given, f"mono-{variant.target}"
        seen = seen_with(
            (), given.digests([f"synthetic-{variant.direction}"], self.config.languages)
        )
        translated = None
        if mono in self.corpora:
            drawn = self._add(data.draw(given, variant, self._prepared))
            reverse = self.reverse_models.get(variant.direction) or self._after_round(
                number - 1, Variant(f"{variant.target}-{variant.source}")
            )
            translated = self._add(data.back_translate(given, variant, drawn, reverse))
            seen = seen_with([*seen, *reverse.seen_text], given.digests([mono], [variant.target]))
        return self._add(data.prepare_synthetic(given, variant, self._prepared, translated)), seen

    def _polish(self, start: Model, member: int) -> Model:
        variant = Variant(start.direction, member=member)
        model = self._add_model(training.polish(self._given, variant, start))
        self._score(model)
        return model

    def _specialise(self, start: Model, member: int, name: str, roles: list[str]) -> Model:
        variant, needs = Variant(start.direction, member=member), self._for_translating(start)
        model = self._add_model(
            training.specialise(self._given, variant, name, roles, start, needs)
        )
        self._score(model)
        return model

    def _ensemble(self, members: Sequence[Model]) -> None:
        if len(members) > 1:
            self._score(self._add_model(training.ensemble(members)))

    def _score(self, model: Model) -> None:
        self._add(scoring.score(self._given, model, self._for_translating(model)))

    def _for_translating(self, model: Model) -> list[Stage]:
        """What a model needs to translate the test sets."""
        given, needs = self._given, []
        if given.test_roles:
            needs.append(self._add(data.prepare_tests(given, model.direction, self._prepared)))
        if tuning_flags(self.config):
            needs.append(self._add(scoring.tune(given, model)))
        return needs

    def _add(self, stage: Stage) -> Stage:
        """Or return the one of its name that is planned already."""
        return self._by_name.setdefault(stage.name, stage)

    def _add_model(self, model: Model) -> Model:
        return replace(model, stage=self._add(model.stage))

    def _skip(self, direction: str, what: str) -> None:
        self.skipped.append(f"{direction}: skipping {what}.")
