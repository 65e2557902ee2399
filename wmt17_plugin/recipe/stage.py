"""A stage: one run of one script, with all that its result depends on."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from wmt17_plugin.io.storage import value_digest

Work = Literal["text", "training", "decoding"]
_WORK_BY_SCRIPT: dict[str, Work] = {
    **dict.fromkeys(("parallel", "shards", "select", "polish", "specialise"), "training"),
    **dict.fromkeys(("back-translate", "tune", "score"), "decoding"),
}


@dataclass(frozen=True, eq=False)
class Stage:
    phase: str
    script: str
    arguments: tuple[str, ...]  # after the work folder
    settings: Mapping[str, Any]  # the script's variables
    outputs: tuple[str, ...]  # relative to the work folder
    needs: tuple["Stage", ...] = ()
    inputs: Mapping[str, object] = field(default_factory=dict)  # digests of the text it reads
    pieces: int = 1  # at most this many processes can share its work

    @property
    def work(self) -> Work:
        return _WORK_BY_SCRIPT.get(self.script, "text")

    @property
    def name(self) -> str:
        return ".".join((self.script, *self.arguments))

    @property
    def save_dir(self) -> str | None:
        """Where a stage that trains keeps its checkpoints."""
        return next((path for path in self.outputs if path.startswith("checkpoints/")), None)

    @property
    def run_name(self) -> str:
        return (self.save_dir or "").rpartition("/")[2]

    def tasks(self, most_shares: int) -> list["Task"]:
        """For a stage that decodes, shares that can run side by side. Then the script, whole."""
        count = min(self.pieces, most_shares) if self.work == "decoding" else 0
        return [*(Task(self, (index, count)) for index in range(1, count + 1)), Task(self)]

    @cached_property
    def all_needs(self) -> frozenset["Stage"]:
        """A script also reads the outputs of what its needs needed."""
        return frozenset(self.needs).union(*(stage.all_needs for stage in self.needs))

    @cached_property
    def basis(self) -> dict[str, dict[str, Any]]:
        """What is recorded, and compared on a rerun."""
        return {
            "settings": dict(self.settings),
            "inputs": dict(self.inputs),
            "needs": {stage.name: stage.fingerprint for stage in self.needs},
        }

    @cached_property
    def fingerprint(self) -> str:
        return value_digest(self.basis)


@dataclass(frozen=True)
class Task:
    """One process's part of a stage."""

    stage: Stage
    share: tuple[int, int] | None = None  # the Ith of N

    @property
    def work(self) -> Work:
        """After its shares, a stage has nothing left to decode."""
        return "text" if self.stage.work == "decoding" and not self.share else self.stage.work

    @property
    def share_text(self) -> str:
        return "/".join(map(str, self.share or ()))

    @property
    def name(self) -> str:
        return f"{self.stage.name}.{self.share[0]}" if self.share else self.stage.name

    @property
    def log(self) -> str:
        return f"logs/{self.name}.log"


def shell_variables(settings: Mapping[str, object]) -> str:
    """Bash assignments, quoted so that no value can run."""
    return "".join(f"{name}={_quoted(value)}\n" for name, value in settings.items())


def _quoted(value: object) -> str:
    if isinstance(value, bool):  # the commands of these names, for `if $setting`
        return str(value).lower()
    if isinstance(value, list | tuple):
        return f"({' '.join(map(_quoted, value))})"
    return shlex.quote("" if value is None else str(value))
