"""A stage: one run of a script, with all that its result depends on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import Any

from wmt17_plugin.io.storage import value_digest

UNKNOWN = "?"  # in a dry run, in place of the digest of an input that has not been read


class Work(Enum):
    """What a stage needs of a machine."""

    TEXT = auto()  # cores alone
    TRAINING = auto()  # a GPU for each of its processes
    ADAPTING = auto()  # training in one process, with no checkpoints
    DECODING = auto()  # one core or GPU for each task of an array


@dataclass(frozen=True, eq=False, kw_only=True)
class Stage:
    """Paths are relative to the work folder."""

    name: str  # its script and the script's arguments, as in score.de-en.parallel
    # A change in any of these four runs the stage again.
    settings: Mapping[str, Any] = field(default_factory=dict)  # variables of the script
    inputs: Mapping[str, Any] = field(default_factory=dict)  # digests of the files that it reads
    needs: Sequence["Stage"] = ()
    revision: Mapping[str, Any] = field(default_factory=dict)  # edits to its script, and --from

    # More variables of the script: paths, what follows from the above, and what may change freely.
    variables: Mapping[str, Any] = field(default_factory=dict)
    outputs: Sequence[str] = ()
    archives: Sequence[str] = ()  # zip files among the outputs, which must be whole
    caches: Sequence[str] = ()  # where it saves work outside its outputs
    work: Work = Work.TEXT
    most_tasks: int = 1  # among which its decoding can be divided

    @property
    def script(self) -> str:
        return self.name.partition(".")[0]

    def tasks(self, array_size: int) -> list["Task"]:
        """For a stage that decodes, an array of tasks that run side by side. Then the whole."""
        count = min(self.most_tasks, array_size) if self.work is Work.DECODING else 0
        return [*(Task(self, (index, count)) for index in range(1, count + 1)), Task(self)]

    @cached_property
    def all_needs(self) -> frozenset["Stage"]:
        """A script also reads the outputs of what its needs needed."""
        return frozenset(self.needs).union(*(stage.all_needs for stage in self.needs))

    @cached_property
    def key_parts(self) -> dict[str, dict[str, Any]]:
        """What its record holds, so that a rerun can say what has changed."""
        needs = {stage.name: stage.cache_key for stage in self.needs}
        parts = {"settings": dict(self.settings), "inputs": dict(self.inputs), "needs": needs}
        return parts | {"revision": dict(self.revision)} if self.revision else parts

    @cached_property
    def cache_key(self) -> str:
        return value_digest(self.key_parts)

    # A kind of stage may override these four.

    def can_continue(self, changes: Sequence[str], work: Path) -> bool:
        """Whether its outputs are still a valid start, although those things have changed."""
        return False

    def notices(self, work: Path, new_in_log: str) -> dict[object, str]:
        """What the user should be told of it, by topic. A run tells of each topic once."""
        return {}

    def reason_for_stopping(self, work: Path) -> str | None:
        """With its cure, if the stage has left a better account of its failure than its log."""
        return None

    def progress(self, log_line: str) -> str | None:
        """How far it has come, if this line of its log tells."""
        return None


@dataclass(frozen=True)
class Task:
    """One process's part of a stage."""

    stage: Stage
    array_task: tuple[int, int] | None = None  # the Ith of N

    @property
    def work(self) -> Work:
        """After its array, a stage has nothing left to decode."""
        is_rest = self.stage.work is Work.DECODING and not self.array_task
        return Work.TEXT if is_rest else self.stage.work

    @property
    def name(self) -> str:
        return f"{self.stage.name}.{self.array_task[0]}" if self.array_task else self.stage.name

    @property
    def log(self) -> str:
        return f"logs/{self.name}.log"

    def waits_for(self, other: "Task") -> bool:
        """A task waits for the stages that it needs, and the whole of a stage for its array."""
        joins_it = other.stage is self.stage and bool(other.array_task) and not self.array_task
        return joins_it or other.stage in self.stage.all_needs
