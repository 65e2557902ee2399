"""What reruns a stage besides its settings and inputs: an edit to its script, and --from.

A stage's revision is empty until one of them happens. It is part of the stage's fingerprint, so
all that needs the stage runs again too, even in a later run with other settings.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from wmt17_plugin.io.storage import value_digest
from wmt17_plugin.recipe.script_edits import commands_of, edit_of, with_sourced_files

FORCED = "--from"


@dataclass(frozen=True)
class Revisions:
    """As run.json keeps them."""

    files: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # see `_state`
    sourced: Mapping[str, list[str]] = field(default_factory=dict)  # each script's files
    forced: Mapping[str, int] = field(default_factory=dict)  # times, by stage

    def of(self, script: str, stage_name: str) -> dict[str, object]:
        found = {name: self.files[name]["version"] for name in self.sourced.get(script, ())}
        found[FORCED] = self.forced.get(stage_name)
        return {name: value for name, value in found.items() if value}

    def with_scripts(self, folder: Path) -> "Revisions":
        """With the phase scripts as they are now."""
        used = {script.stem: with_sourced_files(script) for script in sorted(folder.glob("*.sh"))}
        paths = {path.name: path for each in used.values() for path in each}
        files = {name: _state(path, folder, self.files.get(name)) for name, path in paths.items()}
        sourced = {script: [path.name for path in each] for script, each in used.items()}
        return replace(self, files=files, sourced=sourced)

    def forcing(self, stage_names: Iterable[str]) -> "Revisions":
        again = {name: self.forced.get(name, 0) + 1 for name in stage_names}
        return replace(self, forced={**self.forced, **again})


def _state(path: Path, folder: Path, before: Mapping[str, Any] | None) -> dict[str, Any]:
    """`version` is what the fingerprints hold. `base` is that of the file without today's edit."""
    text, edit = value_digest(commands_of(path)), edit_of(path, folder)
    base = before["base"] if before else None
    if before and text == before["text"] and edit != before["edit"]:
        base = before["version"]  # the edit has been released since, and must not count as undone
    version = value_digest([base, edit]) if edit else base
    return {"text": text, "edit": edit, "base": base, "version": version}
