"""A stage: one run of a phase's script, with all that its result depends on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any

from wmt17_plugin.io.storage import value_digest
from wmt17_plugin.recipe import layout as names
from wmt17_plugin.recipe.layout import Layout, RunId


class Work(Enum):
    TEXT = auto()
    TRAINING = auto()
    ADAPTING = auto()  # training in one process, with no checkpoints
    DECODING = auto()


@dataclass(frozen=True)
class Epoch:
    data: str
    pairs: int
    rate: float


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


@dataclass(frozen=True, eq=False)
class Stage:
    script: str
    milestone: str
    run: RunId
    settings: Mapping[str, Any]  # the script's variables. A change of one reruns the stage
    outputs: Sequence[str]  # relative to the work folder
    needs: Sequence["Stage"] = ()
    inputs: Mapping[str, object] = field(default_factory=dict)  # digests of the text it reads
    paths: Mapping[str, Any] = field(default_factory=dict)  # more variables, from the layout
    caches: Sequence[str] = ()  # where it saves work outside its outputs
    seen_text: Sequence[str] = ()  # digests of the text that its outputs pass on to a model
    is_named_for_model: bool = False  # as in score.de-en.parallel, and not parallel.de-en
    work: Work = Work.TEXT
    most_shares: int = 1  # processes among which its decoding can be divided
    lines: int = 0  # that it is expected to make
    epochs: Sequence[Epoch] = ()  # as expected: a plateau may end a training sooner
    load: Load = Load()
    # The plan fills in these two.
    layout: Layout = Layout()
    revision: Mapping[str, object] = field(default_factory=dict)  # see revisions.py

    @property
    def arguments(self) -> list[str]:
        """The script's, after the work folder."""
        run = self.run
        name = names.model_name(run) if self.is_named_for_model else names.suffix(run)[1:]
        return [each for each in (run.direction, name) if each]

    @property
    def name(self) -> str:
        return ".".join((self.layout.stored("script", self.script), *self.arguments))

    @property
    def call(self) -> str:
        """Its script and arguments. Only in a work folder of version 1 is that not its name."""
        return ".".join((self.script, *self.arguments))

    @property
    def save_dir(self) -> str | None:
        return self.paths.get("save_dir")

    def tasks(self, most_shares: int) -> list["Task"]:
        """For a stage that decodes, shares that can run side by side. Then the script, whole."""
        count = min(self.most_shares, most_shares) if self.work is Work.DECODING else 0
        return [*(Task(self, (index, count)) for index in range(1, count + 1)), Task(self)]

    @cached_property
    def all_needs(self) -> frozenset["Stage"]:
        """A script also reads the outputs of what its needs needed."""
        return frozenset(self.needs).union(*(stage.all_needs for stage in self.needs))

    @cached_property
    def basis(self) -> dict[str, dict[str, Any]]:
        """What is recorded, and compared on a rerun."""
        settings = self.settings.items()
        basis = {
            "settings": {self.layout.stored("setting", name): value for name, value in settings},
            "inputs": dict(self.inputs),
            "needs": {stage.name: stage.fingerprint for stage in self.needs},
        }
        return basis | {"revision": dict(self.revision)} if self.revision else basis

    @cached_property
    def fingerprint(self) -> str:
        return value_digest(self.basis)


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelStage(Stage):
    """One that makes a model folder."""

    title: str  # of its epochs' table in the report
    start: "ModelStage | None" = None  # the model that it goes on from
    earlier_trainings: Sequence[Stage] = ()  # between that model and its own training

    @property
    def model(self) -> str:
        return names.path("models", self.run)

    @property
    def trainings(self) -> list[Stage]:
        return [stage for stage in (*self.earlier_trainings, self) if stage.save_dir]


@dataclass(frozen=True)
class Task:
    """One process's part of a stage."""

    stage: Stage
    share: tuple[int, int] | None = None  # the Ith of N

    @property
    def work(self) -> Work:
        """After its shares, a stage has nothing left to decode."""
        is_rest = self.stage.work is Work.DECODING and not self.share
        return Work.TEXT if is_rest else self.stage.work

    @property
    def name(self) -> str:
        return f"{self.stage.name}.{self.share[0]}" if self.share else self.stage.name

    @property
    def log(self) -> str:
        return f"logs/{self.name}.log"
