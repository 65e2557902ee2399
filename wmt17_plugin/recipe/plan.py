"""Which stages a config asks for, and in what order."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar, cast

from wmt17_plugin.errors import UserError
from wmt17_plugin.recipe.config import Config, call_with
from wmt17_plugin.recipe.corpora.parts import Corpora
from wmt17_plugin.recipe.layout import MILESTONES, RunId
from wmt17_plugin.recipe.phases import (
    MODULES,
    back_translate,
    ensemble,
    parallel,
    prepare,
    prepare_synthetic,
    prepare_tests,
    sample,
    shards,
    specialise,
    statistics,
    synthetic,
    tune,
)
from wmt17_plugin.recipe.phases.training import Trainer
from wmt17_plugin.recipe.revisions import Revisions
from wmt17_plugin.recipe.user_models import Findings, ReverseModel
from wmt17_plugin.workflow.stage import ModelStage, Skipped, Stage

S = TypeVar("S", bound=Stage)


class Plan:
    """`stages` come after those they need, and `skipped` says what is left out, and why."""

    def __init__(
        self,
        config: Config,
        corpora: Corpora,
        reverse_models: Mapping[str, ReverseModel],
        revisions: Revisions = Revisions(),
        findings: Findings = Findings(),
        is_finished: Callable[[Stage], bool] = lambda _: False,
    ) -> None:
        self._is_finished = is_finished
        self._config, self.corpora, self._reverse_models = config, corpora, reverse_models
        self.revisions, self.findings = revisions, findings
        self.layout = layout = revisions.layout
        self.trainer = Trainer(
            config.model, config.training, config.seed, layout, config.text, findings
        )
        self._available: dict[str, object] = dict(config)
        self._available.update(
            corpora=corpora, layout=layout, revisions=revisions, findings=findings
        )
        self.skipped: list[str] = []
        self.by_name: dict[str, Stage] = {}
        self._available["prepared"] = self._add(prepare.plan)
        self._add(statistics.plan)
        for direction in config.directions:
            self._direction(RunId(direction))
        self.stages = sorted(self.by_name.values(), key=lambda s: MILESTONES.index(s.milestone))

    def until(self, milestone: str) -> list[Stage]:
        reached = MILESTONES[: MILESTONES.index(milestone) + 1]
        return [stage for stage in self.stages if stage.milestone in reached]

    def stages_called(self, names: Iterable[str], until: str) -> set[str]:
        """For --from. Each name is a stage's, a script's, or one that --until takes."""
        stages, found = self.until(until), set[str]()
        for name in names:
            called = {s.name for s in stages if name in _names_of(s)}
            if not called:
                raise UserError(
                    f"--from {name} is no stage up to --until {until}. Give one that --dry-run "
                    f"lists, or one of {', '.join(dict.fromkeys(s.script for s in stages))}."
                )
            found |= called
        return found

    def _direction(self, run: RunId) -> None:
        seeds = range(1, self._config.training.seeds + 1)
        for number in range(self._rounds(run) + 1):
            models = [self._after_round(number, replace(run, seed=seed)) for seed in seeds]
            for model in models:
                self._evaluate(model)
        for fine_tune in _functions_called("fine_tune"):
            if fine_tune is specialise.fine_tune:
                models = self._specialise(models)
            else:
                models = self._fine_tune(fine_tune, models) or models
        self._ensemble(models)

    def _rounds(self, run: RunId) -> int:
        """Of training on synthetic data."""
        if f"mono-{run.target}" not in self.corpora:
            self._skip(run, f"back-translate: no monolingual {run.target} text")
            if f"synthetic-{run.direction}" not in self.corpora:
                self._skip(run, "synthetic: no synthetic data")
                return 0
        if not synthetic.in_domain_roles(run, self.corpora):
            self._skip(run, "selection: no in-domain text, so P+M is used whole")
        return self._config.back_translation.rounds

    def _after_round(self, number: int, run: RunId) -> ModelStage:
        """Round 0 is the training on parallel text."""
        if not number:
            return self._add(parallel.plan, run=run)
        start = self._after_round(number - 1, run)
        if number < self._config.back_translation.rounds:
            run = replace(run, round=number)
        data = self._synthetic_pairs(number, replace(run, seed=1))  # all seeds share them
        sharded = self._add(shards.plan, run=run, start=start, data=data)
        return self._add(synthetic.plan, run=run, start=start, data=data, sharded=sharded)

    def _synthetic_pairs(self, number: int, run: RunId) -> Stage:
        translated = None
        if f"mono-{run.target}" in self.corpora:
            sampled = self._add(sample.plan, run=run)
            other = RunId(f"{run.target}-{run.source}")
            reverse = self._reverse_models.get(run.direction) or self._after_round(
                number - 1, other
            )
            translated = self._add(back_translate.plan, run=run, sampled=sampled, reverse=reverse)
        return self._add(prepare_synthetic.plan, run=run, translated=translated)

    def _specialise(self, starts: list[ModelStage]) -> list[ModelStage]:
        """The last models that were not trained on test sets make an ensemble too."""
        self._ensemble(starts)
        how = self._how_to_specialise(starts[0])
        if models := self._fine_tune(specialise.fine_tune, starts, specialise=how):
            self._ensemble(models)
            self._fine_tune(specialise.fine_tune, starts[:1], specialise=how, without_final=True)
        return models or starts

    def _how_to_specialise(self, start: ModelStage) -> specialise.Settings:
        """A direction whose first model finished at an earlier release's default rate keeps it."""
        own: specialise.Settings = dict(self._config)["specialise"]
        stored = own.as_stored(self._config.model)
        with suppress(Skipped):
            links = {"start": start, "specialise": stored, **self._for_translating(start)}
            if not own.rates and self._is_finished(self._built(specialise.fine_tune, **links)):
                self._skip(
                    start.run,
                    f"the search for a rate, as it was specialised at specialise.lr = {stored.lr}; "
                    "--from specialise redoes it",
                )
                return stored
        return own

    def _fine_tune(
        self, phase: Callable[..., ModelStage], starts: Sequence[ModelStage], **links: Any
    ) -> list[ModelStage]:
        """No models, if the phase has nothing to do."""
        models = []
        try:
            for start in starts:
                models.append(
                    self._add(phase, start=start, **links, **self._for_translating(start))
                )
                self._evaluate(models[-1])
        except Skipped as reason:
            self._skip(starts[0].run, str(reason))
        return models

    def _ensemble(self, members: Sequence[ModelStage]) -> None:
        if len(members) > 1:
            self._evaluate(self._add(ensemble.plan, members=members))

    def _evaluate(self, model: ModelStage) -> None:
        for evaluate in _functions_called("evaluate"):
            try:
                self._add(evaluate, subject=model, **self._for_translating(model))
            except Skipped as reason:
                self._skip(model.run, str(reason))

    def _for_translating(self, model: ModelStage) -> dict[str, list[Stage]]:
        """What a model needs before it can translate the test sets."""
        needs = []
        if self.corpora.scored_roles:
            needs.append(self._add(prepare_tests.plan, run=RunId(model.run.direction)))
        if self._config.decoding.chooses_search:
            needs.append(self._add(tune.plan, subject=model))
        return {"for_translating": needs}

    def _add(self, phase: Callable[..., S], **links: Any) -> S:
        """Or return the stage of that name, if it is planned already."""
        stage = self._built(phase, **links)
        return cast(S, self.by_name.setdefault(stage.name, stage))

    def _built(self, phase: Callable[..., S], **links: Any) -> S:
        run = links["start"].run if "start" in links else links.get("run", RunId())
        available = self._available | links | {"trainer": self.trainer.of(run.direction)}
        stage = replace(call_with(phase, available), layout=self.layout)
        inputs = {**stage.inputs, **self.findings.digests(stage.settings)}
        return replace(stage, inputs=inputs, revision=self.revisions.of(stage.script, stage.name))

    def _skip(self, run: RunId, what: str) -> None:
        if what and (line := f"{run.direction}: skipping {what}.") not in self.skipped:
            self.skipped.append(line)


def _functions_called(name: str) -> list[Any]:
    return [getattr(module, name) for module in MODULES.values() if hasattr(module, name)]


def _names_of(stage: Stage) -> set[str]:
    return {stage.name, stage.name.partition(".")[0], stage.call, stage.script, stage.milestone}
