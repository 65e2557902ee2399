"""The files in a fairseq save folder: which are whole, which to go on from, which can go."""

import math
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from wmt17_plugin.recipe.layout import EPOCHS_FILE, WORK_FORMAT_VERSION
from wmt17_plugin.storage import is_whole_archive, read_json, remove, staged

LAST = "checkpoint_last.pt"
_NUMBERED = re.compile(r"checkpoint(?:(\d+)|_(\d+)_(\d+))\.pt")


def mend(save_dir: Path) -> Iterator[str]:
    """Put the newest whole checkpoint in place of a damaged or missing last one, and say so.

    A run repeats itself exactly from any of its checkpoints, so this costs only time.
    """
    last = save_dir / LAST
    if is_whole_archive(last, thorough=True):
        return
    if last.exists():
        yield f"{last} is damaged or cut short."
    for path, _ in _newest_first(save_dir):
        if is_whole_archive(path, thorough=True):
            with staged(last) as temporary:
                shutil.copyfile(path, temporary)
            yield f"Going on from {path.name}."
            return
        path.unlink()
    if last.exists():
        last.unlink()
        yield "No earlier checkpoint is whole, so this training starts again."


def prune(save_dir: Path, keep: int) -> None:
    """Leave the last checkpoint, and those of the last `keep` epochs."""
    epochs = [path for path, ends_an_epoch in _newest_first(save_dir) if ends_an_epoch]
    for path in save_dir.glob("checkpoint*.pt*"):
        if path.name != LAST and path not in epochs[:keep]:
            remove(path)


def latest_epoch(save_dir: Path) -> int:
    """The last epoch of which any training is saved."""
    names = (_NUMBERED.fullmatch(path.name) for path in save_dir.glob("*.pt"))
    history = save_dir / EPOCHS_FILE  # which outlives pruning
    ended = len(read_json(history, WORK_FORMAT_VERSION)["epochs"]) if history.exists() else 0
    return max([ended, *(int(name[1] or name[2]) for name in names if name)])


def _newest_first(save_dir: Path) -> list[tuple[Path, bool]]:
    """The numbered checkpoints, each with whether it is from an epoch's end."""
    moments = {
        path: (int(name[1]), math.inf) if name[1] else (int(name[2]), int(name[3]))
        for path in save_dir.glob("*.pt")
        if (name := _NUMBERED.fullmatch(path.name))
    }
    paths = sorted(moments, key=moments.__getitem__, reverse=True)
    return [(path, moments[path][1] == math.inf) for path in paths]
