"""What each stage last ran with."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import is_whole_archive, read_json, remove, write_json
from wmt17_plugin.optim.save_dir import LAST, newest_first
from wmt17_plugin.recipe.layout import EPOCHS_FILE, WORK_FORMAT_VERSION
from wmt17_plugin.recipe.revisions import FORCED
from wmt17_plugin.translation.manifest import CHECKPOINT
from wmt17_plugin.workflow.stage import Stage, Task

_WEIGHTS_BY_FOLDER = {"checkpoints": LAST, "models": CHECKPOINT}
_BASIS = ("revision", "settings", "inputs", "needs")


class Records:
    def __init__(self, work: Path) -> None:
        self._work = work

    def read(self, name: str) -> dict[str, Any]:
        path = self._path(name)
        return read_json(path, WORK_FORMAT_VERSION) if path.exists() else {}

    def is_finished(self, name: str, fingerprint: str) -> bool:
        record = self.read(name)
        return (
            record.get("fingerprint") == fingerprint
            and record["finished"]
            and all(map(self._is_whole, record["outputs"]))
        )

    def is_current(self, stage: Stage) -> bool:
        """A stage that writes into another's folder loses its work when that one runs again."""
        hosts = [
            need
            for need in stage.needs
            if any(path.rpartition("/")[0] in need.outputs for path in stage.outputs)
        ]
        return self.is_finished(stage.name, stage.fingerprint) and all(map(self.is_current, hosts))

    def changes(self, stage: Stage, kinds: Sequence[str] = _BASIS) -> list[str]:
        """The scripts, settings, inputs and needed stages that differ from its last run's."""
        record = self.read(stage.name)
        pairs = ((record.get(kind, {}), stage.basis.get(kind, {})) for kind in kinds)
        return [name for old, new in pairs for name in old | new if old.get(name) != new.get(name)]

    def begin(self, stage: Stage) -> str:
        """Get the folder ready for a stage, and say how it starts.

        It goes on from what is there if its basis is the same, or differs only in a number of
        epochs that training has not passed. Otherwise the old outputs are set aside, and come back
        if their basis does: a slip in a setting costs no training.
        """
        record = self.read(stage.name)
        changes = self.changes(stage) if record else []
        earlier = self._aside(stage.name, stage.fingerprint)
        comes_back = (earlier / _record_path(stage.name)).exists()
        trains_on = changes == ["epochs"] and not comes_back and not self._is_past_its_end(stage)
        if record and (trains_on or not changes):
            self._write(stage, finished=False, seconds=record["seconds"])
            return "resuming"
        # Outputs without a record are from a script that was run by hand.
        aside = self._aside(stage.name, record.get("fingerprint", "unrecorded"))
        _move({*stage.outputs, *record.get("outputs", ())}, self._work, aside)
        notes = [_record_path(stage.name), Task(stage).log]  # the report reads a training's log
        if record:
            _move(notes, self._work, aside)
        if comes_back:
            _move([*notes, *stage.outputs], earlier, self._work)
            remove(earlier)
            self.end(stage.name, finished=False, seconds=0.0)
            return "resuming from the outputs that were set aside"
        self._write(stage, finished=False, seconds=0.0)
        return f"starting again, as {describe_changes(changes)}" if record else "starting"

    def end(self, name: str, finished: bool, seconds: float) -> None:
        record = self.read(name)
        record |= {"finished": finished, "seconds": round(record["seconds"] + seconds, 1)}
        write_json(self._path(name), record, WORK_FORMAT_VERSION)

    def finish(self, name: str, seconds: float) -> None:
        """For a script that has exited with 0, which alone does not show that its work is done."""
        lacking = [path for path in self.read(name)["outputs"] if not self._is_whole(path)]
        self.end(name, not lacking, seconds)
        if lacking:
            raise UserError(
                f"The stage {name} ended without {', '.join(lacking)} in {self._work}. "
                f"Its log is logs/{name}.log. Run the same command again to repeat it."
            )

    def _is_past_its_end(self, stage: Stage) -> bool:
        save_dir = self._work / str(stage.save_dir)
        epochs = [checkpoint.epoch for checkpoint in newest_first(save_dir)]
        if (history := save_dir / EPOCHS_FILE).exists():  # which outlives pruning
            epochs.append(len(read_json(history, WORK_FORMAT_VERSION)["epochs"]))
        return bool(max(epochs, default=0) > stage.settings["epochs"])

    def _is_whole(self, output: str) -> bool:
        path, weights = self._work / output, _WEIGHTS_BY_FOLDER.get(output.partition("/")[0])
        if not weights or path.suffix:
            return path.exists()
        members = path.glob("[0-9]*") if weights == CHECKPOINT else ()  # an ensemble's
        return all(is_whole_archive(folder / weights) for folder in list(members) or [path])

    def _write(self, stage: Stage, finished: bool, seconds: float) -> None:
        record = {
            "fingerprint": stage.fingerprint,
            "finished": finished,
            "seconds": round(seconds, 1),
            "outputs": stage.outputs,
            "caches": stage.caches,
            **stage.basis,
        }
        write_json(self._path(stage.name), record, WORK_FORMAT_VERSION)

    def _path(self, name: str) -> Path:
        return self._work / _record_path(name)

    def _aside(self, name: str, fingerprint: str) -> Path:
        return self._work / "superseded" / name / fingerprint[:12]


def describe_changes(changes: Sequence[str]) -> str:
    return f"{FORCED} names it" if FORCED in changes else f"{', '.join(changes)} changed"


def _record_path(name: str) -> str:
    return f"records/{name}.json"


def _move(paths: Iterable[str], source: Path, target: Path) -> None:
    for path in paths:
        if (source / path).exists():
            remove(target / path)
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            (source / path).rename(target / path)
