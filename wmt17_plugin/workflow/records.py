"""What each stage last ran with, and so whether it has to run."""

import shutil
from collections.abc import Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import is_whole_archive, read_json, remove, write_json
from wmt17_plugin.workflow import scripts
from wmt17_plugin.workflow.stage import UNKNOWN, Stage, Task

FORMAT_VERSION = 2
RECORDS, SUPERSEDED = "records", "superseded"
FORCED = "--from"  # in a stage's revision: how often the user has forced it to run again
FORCED_FILE = f"{RECORDS}/revisions.json"
KEY_PARTS = ("revision", "settings", "inputs", "needs")


class Records:
    def __init__(self, work: Path) -> None:
        self._work = work

    def read(self, name: str) -> dict[str, Any]:
        path = self._work / record_path(name)
        return read_json(path, FORMAT_VERSION) if path.exists() else {}

    def is_finished(self, name: str, cache_key: str) -> bool:
        record = self.read(name)
        is_recorded = record.get("fingerprint") == cache_key and record["finished"]
        return is_recorded and not self._lacking(record)

    def is_current(self, stage: Stage) -> bool:
        """The one test of whether a stage runs, for a run and for a dry run.

        A stage that writes into another's folder loses its work when that one runs again.
        """
        folders = {path.rpartition("/")[0] for path in stage.outputs}
        hosts = [need for need in stage.needs if folders.intersection(need.outputs)]
        return self.is_finished(stage.name, stage.cache_key) and all(map(self.is_current, hosts))

    def changes(self, stage: Stage) -> list[str]:
        """The scripts, settings, inputs and needed stages that differ from its last run's.

        What may or may not differ, as it depends on an unknown input, is not among them.
        """
        record, changes = self.read(stage.name), []
        for part in KEY_PARTS:
            old, new = record.get(part, {}), stage.key_parts.get(part, {})
            changes += [name for name in old | new if _differs(old.get(name), new.get(name))]
        for need in stage.needs:  # whose cache key says nothing while it has an unknown input
            is_compared = need.name in record.get("needs", {}) and need.name in changes
            if is_compared and not _is_known(need) and not self.changes(need):
                changes.remove(need.name)
        return changes

    def forecast(self, stage: Stage) -> str:
        """What a run would do with the stage, in a few words."""
        record = self.read(stage.name)
        if not record:
            return "will run"
        if self.is_current(stage):
            return "up to date"
        if changes := self.changes(stage):
            verb = "go on" if stage.can_continue(changes, self._work) else "run again"
            return f"will {verb}, as {_described(changes)}"
        if not record["finished"] or self._lacking(record) or _is_known(stage):
            return "will go on, as it is unfinished"
        return "unknown until its text has been read"

    def begin(self, stage: Stage) -> str:
        """Get the folder ready for a stage, and say how it starts.

        If its cache key has changed, the old outputs are set aside. They come back if that key
        does, so a slip in a setting costs no training. A record is written in its new place
        before its outputs follow it, so that after a kill the rest of them can.
        """
        work, record, log = self._work, self.read(stage.name), Task(stage).log
        changes = self.changes(stage) if record else []
        earlier = work / aside_path(stage.name, stage.cache_key)
        returning = Records(earlier).read(stage.name)
        if record and (not changes or (not returning and stage.can_continue(changes, work))):
            how, seconds = "resuming", record["seconds"]
        else:
            self._set_aside(stage, record)
            how = f"starting again, as {_described(changes)}" if record else "starting"
            seconds = returning.get("seconds", 0.0)
        record = {"fingerprint": stage.cache_key, "finished": False, "seconds": seconds}
        record |= {"outputs": stage.outputs, "archives": stage.archives, "caches": stage.caches}
        self._write(stage.name, record | stage.key_parts)
        if not returning:
            return how
        move([path for path in (*stage.outputs, log) if not (work / path).exists()], earlier, work)
        remove(earlier)
        return "resuming from the outputs that were set aside"

    def _set_aside(self, stage: Stage, record: dict[str, Any]) -> None:
        """Outputs without a record are from a script that was run by hand."""
        aside = self._work / aside_path(stage.name, record.get("fingerprint", "unrecorded"))
        if record:
            Records(aside)._write(stage.name, record)
            move([*record["outputs"], Task(stage).log], self._work, aside)
        move(stage.outputs, self._work, aside)

    def end(self, name: str, seconds: float, succeeded: bool = False) -> None:
        """Note a script's time. That it `succeeded` does not yet show that its work is done."""
        record = self.read(name)
        lacking = self._lacking(record) if succeeded else []
        record["finished"] = succeeded and not lacking
        record["seconds"] = round(record["seconds"] + seconds, 1)
        self._write(name, record)
        if lacking:
            raise UserError(
                f"The stage {name} ended without {', '.join(lacking)} in {self._work}. "
                f"Its log is logs/{name}.log. Run the same command again to repeat it."
            )

    def _lacking(self, record: dict[str, Any]) -> list[str]:
        missing = [path for path in record["outputs"] if not (self._work / path).exists()]
        return missing or [x for x in record["archives"] if not is_whole_archive(self._work / x)]

    def _write(self, name: str, record: dict[str, Any]) -> None:
        write_json(self._work / record_path(name), record, FORMAT_VERSION)


class Revisions:
    """What reruns a stage besides its settings and inputs: an edit to its script, and --from.

    Both are part of its cache key, so all that needs the stage runs again too.
    """

    def __init__(self, work: Path, shadow: Path | None = None) -> None:
        """A dry run has the folder's records in its `shadow`."""
        self._path = (shadow or work) / FORCED_FILE
        saved = read_json(self._path, FORMAT_VERSION) if self._path.exists() else {}
        self._before: dict[str, int] = saved.get("forced", {})
        self._now = dict(self._before)
        self.edits = cache(partial(scripts.edits, work=work))  # by script

    def of(self, stage_name: str, is_forced: bool = False) -> dict[str, object]:
        if is_forced:
            self._now[stage_name] = self._before.get(stage_name, 0) + 1
        forced = {FORCED: self._now[stage_name]} if stage_name in self._now else {}
        return {**self.edits(stage_name.partition(".")[0]), **forced}

    def save(self) -> None:
        write_json(self._path, {"forced": self._now}, FORMAT_VERSION)


def record_path(name: str) -> str:
    return f"{RECORDS}/{name}.json"


def aside_path(name: str, cache_key: str) -> str:
    """A folder that is laid out like the work folder, for outputs that are out of date."""
    return f"{SUPERSEDED}/{name}/{cache_key[:12]}"


def move(paths: Iterable[str], source: Path, target: Path) -> None:
    """Those of the `paths` that exist, from one folder to the same places in another."""
    for path in paths:
        if (source / path).exists():
            remove(target / path)
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            if (source / path).is_file():  # the user may have linked its folder to another disk
                shutil.move(source / path, target / path)
            else:
                (source / path).rename(target / path)


def _is_known(stage: Stage) -> bool:
    return not any(f"'{UNKNOWN}'" in repr(each.inputs) for each in (stage, *stage.all_needs))


def _differs(old: Any, new: Any) -> bool:
    """Whether two values of JSON differ, whatever the unknown digests in `new` turn out to be."""
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        return any(_differs(old[key], new[key]) for key in old)
    if isinstance(old, list) and isinstance(new, list | tuple) and len(old) == len(new):
        return any(map(_differs, old, new))
    return new not in (UNKNOWN, old)


def _described(changes: Sequence[str]) -> str:
    return f"{FORCED} names it" if FORCED in changes else f"{', '.join(changes)} changed"
