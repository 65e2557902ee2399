"""What a plan needs to know that only fairseq, or the files that a config names, can tell."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wmt17_plugin.recipe.sources.start_models import StartModel


@dataclass(frozen=True)
class NamedFile:
    """One that a flag names."""

    flag: str  # with the file's absolute path, since the scripts run in the work folder
    digest: str


@dataclass(frozen=True)
class Findings:
    """The defaults are right for a config that has our architecture and none of fairseq's flags."""

    start_models: Mapping[str, StartModel] = field(default_factory=dict)  # by direction
    user_dir: Path | None = None
    files: Mapping[str, NamedFile] = field(default_factory=dict)  # by the flag as it was written
    optimizer_flags: frozenset[str] = frozenset()  # the names that only the optimizer knows
    sizes: Mapping[str, int] = field(default_factory=dict)  # see `Rehearsal.sizes`
    longest_source: int = 10**6  # in pieces, that the model has positions for

    def digests(self, settings: Mapping[str, Any]) -> dict[str, str]:
        """Of the files that a stage's flags name."""
        return {flag: self.files[flag].digest for flag in _words(settings) if flag in self.files}

    def located(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """A stage's settings for its script. Its record keeps the paths as they were written."""
        flags = {written: file.flag for written, file in self.files.items()}
        return {
            name: [flags.get(each, each) for each in value] if isinstance(value, list) else value
            for name, value in settings.items()
        }


def _words(settings: Mapping[str, Any]) -> Iterator[Any]:
    return (each for value in settings.values() if isinstance(value, list) for each in value)
