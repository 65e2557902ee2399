"""Which stages a config asks for, and what each depends on."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass

from wmt17_plugin.recipe.config import Config
from wmt17_plugin.recipe.corpora import Corpora
from wmt17_plugin.recipe.layout import PHASES, RESULTS
from wmt17_plugin.recipe.reverse_models import ReverseModel
from wmt17_plugin.recipe.script_settings import flags, search_flags, seen_flags, training_settings
from wmt17_plugin.recipe.stage import Stage
from wmt17_plugin.recipe.workload import Workload
from wmt17_plugin.storage import value_digest


@dataclass(frozen=True)
class _Model:
    """A model folder to come."""

    stage: Stage
    folder: str
    seen_text: list[str]


class Plan:
    """`stages` come after those they need, and `skipped` says what is left out, and why."""

    def __init__(
        self, config: Config, corpora: Corpora, reverse_models: Mapping[str, ReverseModel]
    ) -> None:
        self.config, self.corpora, self.reverse_models = config, corpora, reverse_models
        self.stages: list[Stage] = []
        self.skipped: list[str] = []
        self._parallel_models: dict[str, _Model] = {}
        self._prepared = self._prepare()
        self._statistics()
        for direction in config.directions:
            self._direction(direction)
        self.stages.sort(key=lambda stage: PHASES.index(stage.phase))

    def until(self, phase: str) -> list[Stage]:
        return [s for s in self.stages if PHASES.index(s.phase) <= PHASES.index(phase)]

    def _direction(self, direction: str) -> None:
        tests = self._prepare_tests(direction)
        model = self._parallel(direction)
        self._score(direction, "parallel", model, ["parallel"], tests)
        synthetic = self._synthetic(direction, model)
        if synthetic:
            model = synthetic
            self._score(direction, "synthetic", model, ["shards", "selected"], tests)
        if not self.config.specialise.epochs:
            self.skipped.append(f"{direction}: skipping specialise: specialise.epochs is 0.")
        elif tests is None:
            self.skipped.append(f"{direction}: skipping specialise and BLEU: no test sets.")
        else:
            variants = {"specialised": self._test_roles()}
            if len(self._test_roles()) == 2:
                variants["specialised-without-final"] = ["earlier"]
            else:
                self.skipped.append(
                    f"{direction}: skipping specialised-without-final: "
                    "it needs both earlier test sets and a final one."
                )
            for name, roles in variants.items():
                specialised = self._specialise(direction, name, roles, model, tests)
                self._score(direction, name, specialised, [name], tests)

    def _prepare(self) -> Stage:
        text = self.config.text
        options = {
            "merges": text.merges,
            "split_compounds": ",".join(text.split_compounds or ()),
            "joined_dictionary": text.joined_dictionary,
        }
        settings = {
            "languages": self.config.languages,
            "text_flags": flags(options),
            "max_length": text.max_length,
        }
        outputs = ("text-model", "encoded/parallel", "encoded/valid", "data-bin/parallel")
        inputs = self._digests(["parallel", "valid"], self.config.languages)
        return self._add(Stage("prepare", "prepare", (), settings, outputs, (), inputs))

    def _statistics(self) -> None:
        languages = self.config.languages
        inputs = self._digests(["parallel", *(f"mono-{lang}" for lang in languages)], languages)
        outputs = (f"{RESULTS}/statistics",)
        self._add(Stage("prepare", "statistics", (), {"files": list(inputs)}, outputs, (), inputs))

    def _prepare_tests(self, direction: str) -> Stage | None:
        roles = self._test_roles()
        if not roles:
            return None
        outputs = tuple(f"data-bin/{direction}/{role}" for role in roles)
        inputs = self._digests(roles, direction.split("-")[:1])
        needs = (self._prepared,)
        return self._add(
            Stage(
                "prepare", "prepare-tests", (direction,), {"tests": roles}, outputs, needs, inputs
            )
        )

    def _parallel(self, direction: str) -> _Model:
        if direction not in self._parallel_models:
            training, schedule = self.config.training, asdict(self.config.parallel)
            epochs, decay_epochs = schedule.pop("epochs"), schedule.pop("decay_epochs")
            if decay_epochs:  # between the last rate wanted and the next
                schedule["stop_min_lr"] = training.lr * training.lr_shrink ** (decay_epochs + 0.5)
            seen = _flattened(self._digests(["parallel"], self.config.languages))
            settings = training_settings(self.config) | {
                "seen_flags": seen_flags(seen),
                "lr": training.lr,
                "epochs": epochs,
                "schedule_flags": flags({"lr_shrink": training.lr_shrink, **schedule}),
            }
            folder = f"models/{direction}/parallel"
            outputs = (f"checkpoints/{direction}/parallel", folder)
            stage = Stage(
                "parallel", "parallel", (direction,), settings, outputs, (self._prepared,)
            )
            self._parallel_models[direction] = _Model(self._add(stage), folder, seen)
        return self._parallel_models[direction]

    def _back_translate(self, direction: str) -> tuple[Stage, list[str]]:
        """The stage, and the text that its output passes on."""
        source, target = direction.split("-")
        drawn, options = self._draw(direction), self.config.back_translation
        needs, inputs = [drawn], {}
        if brought := self.reverse_models.get(direction):
            folder, seen = f"reverse-models/{direction}", brought.seen_text
            inputs[folder] = [brought.digest]
        else:
            own = self._parallel(f"{target}-{source}")
            folder, seen = own.folder, own.seen_text
            needs.append(own.stage)
        settings = {
            "reverse_model": folder,
            "search_flags": search_flags(self.config, options.beam),
            "max_length": self.config.text.max_length,
        }
        stage = Stage(
            *("back-translate", "back-translate", (direction,), settings),
            *((f"back-translated/{direction}",), (*needs,), inputs),
            pieces=math.ceil(self._workload(direction).back_translated / options.chunk_size),
        )
        return self._add(stage), seen + _flattened(self._digests([f"mono-{target}"], [target]))

    def _draw(self, direction: str) -> Stage:
        options, target = self.config.back_translation, direction.split("-")[1]
        settings = {
            "shards": options.shards,
            "shard_size": options.shards and options.shard_size,
            "chunk_size": options.chunk_size,
            "seed": self.config.seed,
        }
        outputs, inputs = (f"drawn/{direction}",), self._digests([f"mono-{target}"], [target])
        needs = (self._prepared,)
        return self._add(
            Stage("back-translate", "draw", (direction,), settings, outputs, needs, inputs)
        )

    def _synthetic(self, direction: str, parallel: _Model) -> _Model | None:
        config, target = self.config, direction.split("-")[1]
        needs, pairs = [self._prepared], []
        seen: list[str] = []
        if f"mono-{target}" in self.corpora:
            back_translation, seen = self._back_translate(direction)
            needs.append(back_translation)
            pairs.append(f"back-translated/{direction}/text")
        else:
            self.skipped.append(
                f"{direction}: skipping back-translate: no monolingual {target} text."
            )
        if f"synthetic-{direction}" in self.corpora:
            pairs.append(f"corpus/synthetic-{direction}")
        if not pairs:
            self.skipped.append(f"{direction}: skipping synthetic: no synthetic data.")
            return None
        settings = {
            "pairs": pairs,
            "max_length": config.text.max_length,
            "shard_size": config.back_translation.shard_size,
            "seed": config.seed,
        }
        outputs = (
            *(f"encoded/{direction}/{name}" for name in ("synthetic", "shards")),
            *(f"data-bin/{direction}/{name}" for name in ("P+M", "shards")),
        )
        inputs = self._digests([f"synthetic-{direction}"], config.languages)
        data = Stage(
            "synthetic", "prepare-synthetic", (direction,), settings, outputs, (*needs,), inputs
        )
        shards = self._shards(direction, self._add(data), parallel)
        return self._select(direction, shards, [*parallel.seen_text, *seen, *_flattened(inputs)])

    def _shards(self, direction: str, data: Stage, start: _Model) -> Stage:
        settings = training_settings(self.config) | {"lr": self.config.training.lr}
        outputs, needs = (f"checkpoints/{direction}/shards",), (data, start.stage)
        return self._add(Stage("synthetic", "shards", (direction,), settings, outputs, needs))

    def _select(self, direction: str, shards: Stage, seen: list[str]) -> _Model:
        config = self.config
        source = direction.split("-")[0]
        own = f"in-domain-{source}"
        roles = [own] if own in self.corpora else self._test_roles()
        if not roles:
            self.skipped.append(
                f"{direction}: skipping selection: no in-domain text, so P+M is used whole."
            )
        inputs = self._digests(roles, [source])
        seen = sorted({*seen, *_flattened(inputs)})
        selection = asdict(config.synthetic)
        settings = training_settings(self.config) | {
            "in_domain": list(inputs),
            "epochs": selection.pop("decay_epochs"),
            "selection_flags": flags(selection),
            "lr": config.training.lr,
            "lr_shrink": config.training.lr_shrink,
            "seen_flags": seen_flags(seen),
        }
        folder = f"models/{direction}/synthetic"
        outputs = (f"checkpoints/{direction}/selected", folder)
        stage = Stage("synthetic", "select", (direction,), settings, outputs, (shards,), inputs)
        return _Model(self._add(stage), folder, seen)

    def _specialise(
        self, direction: str, name: str, roles: list[str], start: _Model, tests: Stage
    ) -> _Model:
        source, target = direction.split("-")
        inputs = self._digests(roles, [source]) | self._digests({"earlier"} & {*roles}, [target])
        seen = sorted({*start.seen_text, *_flattened(inputs)})
        settings = training_settings(self.config) | {
            "start_model": start.folder,
            "tests": roles,
            "max_length": self.config.text.max_length,
            "search_flags": search_flags(self.config) if "final" in roles else None,
            "seen_flags": seen_flags(seen),
            **asdict(self.config.specialise),
        }
        tops = ("encoded", "data-bin", "checkpoints", "models")
        outputs = tuple(f"{top}/{direction}/{name}" for top in tops)
        needs = (start.stage, tests) if "final" in roles else (start.stage,)
        stage = Stage(
            "specialise", "specialise", (direction, name), settings, outputs, needs, inputs
        )
        return _Model(self._add(stage), outputs[-1], seen)

    def _score(
        self, direction: str, name: str, model: _Model, runs: list[str], tests: Stage | None
    ) -> None:
        roles, search = self._test_roles(), search_flags(self.config)
        earlier = self._digests(["earlier"], direction.split("-")[:1])
        settings = {
            "runs": runs,
            "tests": roles,
            "search_flags": search,
            "by_epoch": f"translations/{value_digest([earlier, search])[:12]}",
        }
        inputs = {role: [[p.name, p.digests] for p in self.corpora[role]] for role in roles}
        translations = (f"translations/{direction}/{name}",) if roles else ()
        outputs = (*translations, f"{RESULTS}/{direction}/{name}.json")
        needs = (model.stage, tests) if tests else (model.stage,)
        epochs = sum(len(self._workload(direction).epochs(run)) for run in runs)
        pieces = epochs * ("earlier" in roles) + ("final" in roles)
        phase, arguments = model.stage.phase, (direction, name)
        self._add(Stage(phase, "score", arguments, settings, outputs, needs, inputs, pieces))

    def _add(self, stage: Stage) -> Stage:
        self.stages.append(stage)
        return stage

    def _test_roles(self) -> list[str]:
        return [role for role in ("earlier", "final") if role in self.corpora]

    def _digests(self, roles: Iterable[str], languages: Iterable[str]) -> dict[str, list[str]]:
        """The digests of the parts of each corpus file that exists among these."""
        return {
            f"corpus/{role}.{lang}": [part.digests[lang] for part in self.corpora[role]]
            for role in roles
            for lang in languages
            if role in self.corpora and lang in self.corpora[role][0].digests
        }

    def _workload(self, direction: str) -> Workload:
        return Workload(self.config, self.corpora, direction)


def _flattened(digests: Mapping[str, list[str]]) -> list[str]:
    return [digest for each in digests.values() for digest in each]
