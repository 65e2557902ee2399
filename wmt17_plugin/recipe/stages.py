"""The recipe's kinds of stage, and the setup from which each phase makes its own.

A stage is one run of one script. Its `settings` and `inputs` are in its cache key, so a change to
them reruns it. Its `variables` are paths and other values that the script needs too.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from wmt17_plugin.model.options import FALLBACK_NOTICE
from wmt17_plugin.optim.divergence import Incidents
from wmt17_plugin.optim.save_dir import newest_first
from wmt17_plugin.recipe import training_logs
from wmt17_plugin.recipe.corpora.parts import Corpora
from wmt17_plugin.recipe.layout import EPOCHS_FILE, PHASES, RunId, stored
from wmt17_plugin.recipe.settings import SharedConfig
from wmt17_plugin.recipe.user_models import UserModel
from wmt17_plugin.workflow import stage as workflow
from wmt17_plugin.workflow.records import Revisions


class Epoch(NamedTuple):
    data: str
    pairs: int
    lr: float


@dataclass(frozen=True)
class Load:
    """What a stage has to get through beside its epochs, for the estimates."""

    written: float = 0  # lines of raw text
    binarised: float = 0  # pairs
    encoded: float = 0  # pairs, weighted by the time that they take
    counted: int = 0  # pairs whose vocabulary is held in memory
    trained: float = 0  # pairs, where the epochs are not known beforehand
    decoded: float = 0  # lines, each once for the encoder and once for each hypothesis
    models_copied: int = 0


class Skipped(Exception):
    """A phase raises it when it has nothing to do. The run prints the reason, if there is one."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Stage(workflow.Stage):
    phase: str  # the --until that includes it
    run: RunId
    seen_text: Sequence[str] = ()  # digests of the text that its outputs pass on to a model
    lines: int = 0  # that it is expected to make
    epochs: Sequence[Epoch] = ()  # as expected: a plateau may end a training sooner
    is_open_ended: bool = False  # whether its first epochs are the same, however many follow
    load: Load = Load()

    @property
    def save_dir(self) -> str | None:
        return self.variables.get("save_dir")

    def can_continue(self, changes: Sequence[str], work: Path) -> bool:
        if not self.is_open_ended or changes != ["epochs"]:
            return False
        save_dir = work / str(self.save_dir)
        history = stored(save_dir / EPOCHS_FILE).get("epochs", ())  # which outlives pruning
        begun = max([len(history), *(checkpoint.epoch for checkpoint in newest_first(save_dir))])
        return bool(begun <= self.settings["epochs"])

    def notices(self, work: Path, new_in_log: str) -> dict[object, str]:
        messages = (row["message"] for row in stage_incidents(work, self.outputs))
        notices: dict[object, str] = {(self.name, message): message for message in messages}
        if fallback := re.search(f"{FALLBACK_NOTICE}.*", new_in_log):  # to the plain modules
            notices[FALLBACK_NOTICE] = fallback[0]
        return notices

    def reason_for_stopping(self, work: Path) -> str | None:
        return Incidents.load(work / self.save_dir).stopped if self.save_dir else None

    def progress(self, log_line: str) -> str | None:
        return training_logs.progress(log_line)


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelStage(Stage):
    """One that makes a model folder."""

    title: str  # of its epochs' table in the report
    start: "ModelStage | None" = None  # the model that it goes on from
    members: int = 1  # of an ensemble

    @property
    def model(self) -> str:
        return self.run.path("models")

    @property
    def trainings(self) -> list[Stage]:
        """Its own, after any that it needs and that made no model, such as that on the shards."""
        earlier = (need for need in self.needs if type(need) is Stage)
        return [stage for stage in (*earlier, self) if stage.save_dir]


class NamedFile(NamedTuple):
    """A file that one of the user's flags names."""

    flag: str  # with the file's absolute path, since the scripts run in the work folder
    digest: str


@dataclass(frozen=True)
class ModelInfo:
    """What only fairseq can tell of a config's model, or the files that the config names.

    The defaults are right for our architecture without any of fairseq's flags.
    """

    start_models: Mapping[str, UserModel] = field(default_factory=dict)  # by direction
    reverse_models: Mapping[str, UserModel] = field(default_factory=dict)  # likewise
    user_dir: Path | None = None
    files: Mapping[str, NamedFile] = field(default_factory=dict)  # by the flag as it was written
    optimizer_flags: frozenset[str] = frozenset()  # the names that only the optimizer knows
    sizes: Mapping[str, int] = field(default_factory=dict)  # see `TrialModel.sizes`
    longest_source: int = 10**6  # in subwords, that the model has positions for

    def located(self, flags: Sequence[str]) -> list[str]:
        return [self.files[flag].flag if flag in self.files else flag for flag in flags]


class TimeForP(NamedTuple):
    """How each training on P is to fit `training.hours`, once it knows its own speed."""

    seconds: float = 1  # for itself, and for its part of the run's other work with a network
    other_epochs: float = 0  # that part, as the epochs on P that would take as long
    epochs: int = 1  # that would fit on the estimator's machine


@dataclass(frozen=True)
class Setup:
    """All that a stage is made from."""

    config: SharedConfig  # resolved
    revisions: Revisions
    corpora: Corpora = field(default_factory=Corpora)
    info: ModelInfo = field(default_factory=ModelInfo)
    forced: Collection[str] = ()  # as --from names them
    until: str = PHASES[-1]
    specialise_lr: Mapping[str, float] = field(default_factory=dict)  # see `layout.PINS_FILE`
    time_for_p: TimeForP = field(default_factory=TimeForP)

    def call(
        self,
        script: str,
        phase: str,
        run: RunId,
        settings: Mapping[str, Any],
        variables: Mapping[str, Any] = {},
        inputs: Mapping[str, Any] = {},
        by_model: bool = False,
    ) -> dict[str, Any]:
        """The fields of a `Stage` that say how its script is called, and with what.

        The stage is named like parallel.de-en, or `by_model` like score.de-en.parallel.
        A setting that is off or empty is left out of the cache key. So a new one, which is off by
        default, reruns nothing in a stored work folder.
        """
        last = run.model_name if by_model else run.suffix[1:]
        name = ".".join(filter(None, (script, run.direction, last)))
        is_forced = self.reaches(phase) and not {name, script, phase}.isdisjoint(self.forced)
        lists = {key: value for key, value in settings.items() if isinstance(value, list)}
        words = {word for each in lists.values() for word in each}
        digests = {flag: file.digest for flag, file in self.info.files.items() if flag in words}
        located = {key: self.info.located(flags) for key, flags in lists.items()}
        shared = {
            "plugin_dir": self.info.user_dir,
            # A runaway back-translation is cut off by the longest source in its batch.
            "decoding_batch_size": self.config.decoding.batch_size,
        }
        return {
            "name": name,
            "phase": phase,
            "run": run,
            "settings": without_unset(settings),
            "inputs": {**inputs, **digests},
            "revision": self.revisions.of(name, is_forced),
            "variables": {**shared, **settings, **located, **variables},
        }

    def changed(self, section: str, **values: Any) -> "Setup":
        """For a phase that has its own values for some keys of a section of the config."""
        own = {section: getattr(self.config, section).changed(**values)}
        return replace(self, config=self.config.changed(**own))

    def reaches(self, phase: str) -> bool:
        return PHASES.index(phase) <= PHASES.index(self.until)


def without_unset(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A number counts as set, even if it is 0."""
    return {key: value for key, value in settings.items() if value or type(value) in (int, float)}


def stage_incidents(work: Path, outputs: Iterable[str]) -> list[dict[str, Any]]:
    """What went wrong in the trainings among a stage's outputs."""
    rows = []
    for save_dir in (path for path in outputs if path.startswith("checkpoints/")):
        _, direction, training = save_dir.split("/")
        label = {"direction": direction, "training": training, "trial": None}
        rows += [label | row for row in Incidents.load(work / save_dir).rows()]
    return rows


def all_digests(inputs: Mapping[str, Any], *more: Iterable[str]) -> list[str]:
    """For a stage's `seen_text`: those of `Corpora.digests`, and `more`, each once."""
    return sorted(set().union(*inputs.values(), *more))
