"""A stage: one run of one script, with all that its result depends on."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from wmt17_plugin.storage import value_digest


@dataclass(frozen=True, eq=False)
class Stage:
    phase: str
    script: str
    arguments: tuple[str, ...]  # after the work folder
    settings: Mapping[str, Any]  # the script's variables
    outputs: tuple[str, ...]  # relative to the work folder
    needs: tuple["Stage", ...] = ()
    inputs: Mapping[str, object] = field(default_factory=dict)  # digests of the text it reads

    @property
    def name(self) -> str:
        return ".".join((self.script, *self.arguments))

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


def shell_variables(settings: Mapping[str, object]) -> str:
    """Bash assignments, quoted so that no value can run."""
    return "".join(f"{name}={_quoted(value)}\n" for name, value in settings.items())


def _quoted(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"({' '.join(map(_quoted, value))})"
    return shlex.quote("" if value is None else str(value))
