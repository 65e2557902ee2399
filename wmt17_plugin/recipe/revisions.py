"""What reruns a stage besides its settings and inputs: an edit to its script, and --from.

A stage's revision is empty until one of them happens. It is part of the stage's fingerprint, so
all that needs the stage runs again too, even in a later run with other settings.
"""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import read_json, value_digest, write_json
from wmt17_plugin.recipe import script_files
from wmt17_plugin.recipe.layout import LAYOUT_VERSION, RUN_FILE, Layout, script_call

FORCED = "--from"
FORMAT_VERSION = 1
_FILE = "records/revisions.json"


@dataclass(frozen=True)
class Revisions:
    files: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # see `_history`
    sourced: Mapping[str, list[str]] = field(default_factory=dict)  # each script's files
    forced: Mapping[str, int] = field(default_factory=dict)  # times, by stage
    layout_version: int = LAYOUT_VERSION

    @classmethod
    def load(cls, work: Path) -> "Revisions":
        if (work / _FILE).exists():
            return cls(**read_json(work / _FILE, FORMAT_VERSION))
        is_of_version_1 = (work / RUN_FILE).exists() or (work / "records").exists()
        return cls(layout_version=1) if is_of_version_1 else cls()

    def save(self, work: Path) -> None:
        write_json(work / _FILE, asdict(self), FORMAT_VERSION)

    @property
    def layout(self) -> Layout:
        return Layout(self.layout_version)

    def edits(self, script: str) -> dict[str, object]:
        files = {name: self.files[name] for name in self.sourced.get(script, ())}
        versions = {name: file["versions"][file["text"]] for name, file in files.items()}
        return {name: version for name, version in versions.items() if version}

    def of(self, script: str, stage_name: str) -> dict[str, object]:
        times = self.forced.get(stage_name)
        return self.edits(script) | ({FORCED: times} if times else {})

    def with_scripts(self, folder: Path, work: Path) -> "Revisions":
        """With the phase scripts in `folder` as they are now."""
        released, work = script_files.released_commands(folder), work.resolve()
        sourced: dict[str, list[str]] = {}
        paths: dict[str, Path] = {}
        for script in script_files.scripts_in(folder):
            named = {
                _name(p, folder, work): p for p in script_files.with_sourced_files(script, work)
            }
            sourced[script.stem] = list(named)
            paths |= named
        files = dict(self.files)
        for name, path in paths.items():
            commands = script_files.commands_of(path)
            files[name] = _history(commands, released.get(name, []), self.files.get(name))
        return replace(self, files=files, sourced=sourced)

    def forcing(self, stage_names: Iterable[str]) -> "Revisions":
        again = {name: self.forced.get(name, 0) + 1 for name in stage_names}
        return replace(self, forced={**self.forced, **again})


def require_script_as_planned(work: Path, folder: Path, stage_name: str) -> None:
    """Or an edit in mid-run would shape outputs whose record knows nothing of it."""
    planned, script = Revisions.load(work), script_call(stage_name)[0]
    if script not in planned.sourced:
        return
    old, new = planned.edits(script), planned.with_scripts(folder, work).edits(script)
    if edited := [name for name in old | new if old.get(name) != new.get(name)]:
        raise UserError(
            f"{', '.join(edited)} changed after this run began, so {stage_name} was not started. "
            "Keep the edit or undo it, and run the same command again to go on."
        )


def _name(path: Path, folder: Path, work: Path) -> str:
    """One that stays when the checkout or the work folder is moved."""
    base = next((each for each in (folder, work) if path.is_relative_to(each)), None)
    return os.path.relpath(path, base) if base else str(path)


def _history(now: list[str], released: list[str], before: Mapping[str, Any] | None) -> Any:
    """`versions` has what the fingerprints hold for each text of a file that this folder has met.

    That is nothing for the first released text, and otherwise the text's digest. But an upgrade's
    text takes over the version of the one that it replaces, also where it is merged with an edit.
    """
    text, release = value_digest(now), value_digest(released)
    words, released_words = (Counter(" ".join(each).split()) for each in (now, released))
    edit = now != released and value_digest([words - released_words, released_words - words])
    versions = dict(before["versions"]) if before else {release: None}
    if before and release != before["release"]:
        if edit == before["edit"]:
            versions.setdefault(text, versions[before["text"]])
        if edit == before["edit"] or not before["edit"]:  # or it may be our edit that was released
            versions.setdefault(release, versions[before["release"]])
    versions = {text: text, release: release} | versions
    return {"text": text, "release": release, "edit": edit, "versions": versions}
