"""Which stages a config asks for, and in what order: the paper's Section 3, as a graph."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, cast

from tabulate import tabulate

from wmt17_plugin.errors import UserError
from wmt17_plugin.recipe import phases
from wmt17_plugin.recipe.layout import PHASES, PINS_FILE, RunId
from wmt17_plugin.recipe.phases import distill, evaluation, parallel, prepare, specialise, synthetic
from wmt17_plugin.recipe.stages import ModelStage, Setup, Skipped, Stage
from wmt17_plugin.workflow.records import Records
from wmt17_plugin.workflow.scripts import assignments

S = TypeVar("S", bound=Stage)


class Plan:
    """`stages` come after those they need, and `skipped` says what is left out, and why."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self._config, self._corpora = setup, setup.config, setup.corpora
        self.skipped: list[str] = []
        self.by_name: dict[str, Stage] = {}
        self._prepared = self._add(prepare.prepare)
        self._add(prepare.statistics)
        for direction in setup.config.directions:
            self._direction(RunId(direction))
        self.stages = sorted(self.by_name.values(), key=lambda stage: PHASES.index(stage.phase))
        self.wanted = [stage for stage in self.stages if setup.reaches(stage.phase)]  # by --until
        names = {name for stage in self.wanted for name in (stage.name, stage.script, stage.phase)}
        for name in set(setup.forced) - names:
            scripts = ", ".join(dict.fromkeys(stage.script for stage in self.wanted))
            cure = f"Give one that --dry-run lists, or one of {scripts}."
            raise UserError(f"--from {name} is no stage up to --until {setup.until}. {cure}")

    def _direction(self, run: RunId) -> None:
        seeds = range(1, self._config.training.seeds + 1)
        for number in range(self._rounds(run) + 1):
            models = [self._after_round(number, replace(run, seed=seed)) for seed in seeds]
            for model in models:
                self._evaluate(model)
        for module in phases.MODULES.values():
            if module is specialise:
                self._ensemble(models)  # the last that were not trained on test sets
                self._distill(run)
                models = self._specialise(models)
            elif hasattr(module, "fine_tune"):
                models = self._fine_tune(module.fine_tune, models) or models
        self._ensemble(models)

    def _rounds(self, run: RunId) -> int:
        """How often the direction trains on synthetic data."""
        if f"mono-{run.target}" not in self._corpora:
            self._skip(run, f"back-translate: no monolingual {run.target} text")
            if f"synthetic-{run.direction}" not in self._corpora:
                self._skip(run, "synthetic: no synthetic data")
                return 0
        if not synthetic.in_domain_roles(run, self._corpora):
            self._skip(run, "selection: no in-domain text, so P+M is used whole")
        return self._config.back_translation.rounds

    def _after_round(self, number: int, run: RunId) -> ModelStage:
        """The model that a round ends with. Round 0 is the training on parallel text."""
        if not number:
            return self._add(parallel.parallel, run, self._prepared)
        start = self._after_round(number - 1, run)
        if number < self._config.back_translation.rounds:
            run = replace(run, round=number)
        data = self._synthetic_pairs(number, replace(run, seed=1))  # all seeds share them
        sharded = self._add(synthetic.shards, run, start, data)
        return self._add(synthetic.synthetic, run, start, data, sharded)

    def _synthetic_pairs(self, number: int, run: RunId) -> Stage:
        translated, info = None, self.setup.info
        if f"mono-{run.target}" in self._corpora:
            sampled = self._add(synthetic.sample, run, self._prepared)
            other = RunId(f"{run.target}-{run.source}")
            own = info.reverse_models.get(run.direction)
            if users_model := own or info.start_models.get(other.direction):
                finals = self._corpora.get("final", ())
                references = {test.name: test.digests.get(run.target) for test in finals}
                users_model.require_fit_to_back_translate(references)
            reverse = own or self._after_round(number - 1, other)
            translated = self._add(synthetic.back_translate, run, sampled, reverse)
        return self._add(synthetic.prepare_synthetic, run, self._prepared, translated)

    def _distill(self, run: RunId) -> None:
        """Only the validation BLEU that tuning takes can make an earlier model the teacher."""
        if not self._config.section(distill.Settings).epochs:
            return
        own = [x for x in self.by_name.values() if x.run.direction == run.direction]
        scored = [cast(ModelStage, each.needs[0]) for each in own if each.script == "score"]
        models = scored if self._config.decoding.chooses_search else scored[-1:]
        needs = [x for x in own if x.script in ("tune", "shortlist") and x.needs[0] in models]
        chosen = self._add(distill.teacher, models, needs)
        translated = self._add(distill.forward_translate, chosen, models[-1].members)
        data = self._add(distill.prepare_student, translated)
        student = self._add(distill.distill, data, chosen, models[-1])
        run_setup, self.setup = self.setup, distill.students_setup(self.setup)
        self._evaluate(student)
        self.setup = run_setup

    def _specialise(self, starts: list[ModelStage]) -> list[ModelStage]:
        run, lr = starts[0].run, self.setup.specialise_lr.get(starts[0].run.direction)

        def phase(setup: Setup, start: ModelStage, without_final: bool = False) -> ModelStage:
            return specialise.specialise(setup, start, self._for_translating(start), without_final)

        if models := self._fine_tune(phase, starts):
            self._ensemble(models)
            self._fine_tune(partial(phase, without_final=True), starts[:1])
            if lr and not self._config.section(specialise.Settings).learning_rates:
                pinned = f"{PINS_FILE} has specialise.lr = {lr}; --from specialise ends that"
                self._skip(run, f"the search for a learning rate, as {pinned}")
        return models or starts

    def _fine_tune(
        self, phase: Callable[..., ModelStage], starts: Sequence[ModelStage]
    ) -> list[ModelStage]:
        """No models, if the phase has nothing to do."""
        models = []
        try:
            for start in starts:
                models.append(self._add(phase, start))
                self._evaluate(models[-1])
        except Skipped as reason:
            self._skip(starts[0].run, str(reason))
        return models

    def _ensemble(self, members: Sequence[ModelStage]) -> None:
        if len(members) > 1:
            self._evaluate(self._add(evaluation.ensemble, members))

    def _evaluate(self, model: ModelStage) -> None:
        self._add(evaluation.score, model, self._for_translating(model))
        for evaluate in phases.hooks("evaluate").values():
            try:
                self._add(evaluate, model)
            except Skipped as reason:
                self._skip(model.run, str(reason))

    def _for_translating(self, model: ModelStage) -> list[Stage]:
        """What a model needs before it can translate the test sets."""
        needs, direction = [], RunId(model.run.direction)
        if self._corpora.binarised_roles:
            needs.append(self._add(evaluation.prepare_tests, direction, self._prepared))
        if self.setup.config.decoding.chooses_search:
            needs.append(self._add(evaluation.tune, model))
        return needs

    def _add(self, phase: Callable[..., S], *arguments: Any) -> S:
        """Plan a stage, or return the one of that name if it is planned already."""
        stage = phase(self.setup, *arguments)
        return cast(S, self.by_name.setdefault(stage.name, stage))

    def _skip(self, run: RunId, what: str) -> None:
        if what and (line := f"{run.direction}: skipping {what}.") not in self.skipped:
            self.skipped.append(line)

    def scored_models(self) -> list[dict[str, Any]]:
        """For run.json: all that the report needs to know of the phases."""
        return [
            {
                "direction": model.run.direction,
                "phase": model.run.model_name,
                "base": model.run.base,
                "seed": model.run.seed,
                "round": model.run.round,
                "title": model.title,
                "start": model.start and model.start.run.model_name,
                "trainings": [training.name for training in model.trainings],
                "scoring": stage.name,
            }
            for stage in self.stages
            if stage.script == "score" and isinstance(model := stage.needs[0], ModelStage)
        ]

    def describe(self, records: Records) -> Iterator[str]:
        """For --dry-run."""
        yield "Corpora, with their expected lines:"
        for role, parts in self._corpora.items():
            yield f"  {role}: {', '.join(f'{part.name} ({part.lines:,})' for part in parts)}"
        yield "Stages:"
        for stage in self.wanted:
            yield f"  {stage.name} ({records.forecast(stage)})"
            yield from (f"      {line}" for line in assignments(stage.settings))
        yield from self.skipped
        trainings = [stage for stage in self.wanted if stage.epochs and stage.run.seed == 1]
        has_plateau = any("schedule_flags" in stage.settings for stage in trainings)
        caveat = " (on P, a plateau can begin the decay sooner)" if has_plateau else ""
        for direction in dict.fromkeys(stage.run.direction for stage in trainings):
            rows = [
                [stage.phase, epoch.data, f"{epoch.pairs:,}", f"{epoch.lr:.4g}"]
                for stage in trainings
                if stage.run.direction == direction
                for epoch in stage.epochs
            ]
            yield f"Epochs of {direction}{caveat}:"
            table = tabulate(rows, ("Phase", "Data", "Pairs", "LR"), "plain", disable_numparse=True)
            yield from (f"  {line}" for line in table.splitlines())
