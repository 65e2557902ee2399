"""The checkpoints in a fairseq save folder, and which of them training goes on from."""

import math
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from wmt17_plugin.io.storage import is_whole_archive, remove, staged

LAST = "checkpoint_last.pt"
_NUMBERED = re.compile(r"checkpoint(?:(\d+)|_(\d+)_(\d+))\.pt")


class NumberedCheckpoint(NamedTuple):
    path: Path
    epoch: int
    updates: float  # infinite at an epoch's end, where the name does not tell


def newest_first(save_dir: Path) -> list[NumberedCheckpoint]:
    found = [
        NumberedCheckpoint(path, int(name[1] or name[2]), int(name[3]) if name[3] else math.inf)
        for path in save_dir.glob("*.pt")
        if (name := _NUMBERED.fullmatch(path.name))
    ]
    return sorted(found, key=lambda each: (each.epoch, each.updates), reverse=True)


def epoch_checkpoints(save_dir: Path) -> list[Path]:
    """The checkpoints that were saved at the end of an epoch, oldest first."""
    return [each.path for each in reversed(newest_first(save_dir)) if each.updates == math.inf]


def repair_checkpoints(save_dir: Path, /) -> Iterator[str]:
    """Put the newest whole checkpoint in place of a damaged or missing last one, and say so.

    A run repeats itself exactly from any of its checkpoints, so this costs only time.
    """
    last = save_dir / LAST
    if is_whole_archive(last, thorough=True):
        return
    if last.exists():
        yield f"{last} is damaged or cut short."
    for path, _, _ in newest_first(save_dir):
        if is_whole_archive(path, thorough=True):
            _copy(path, last)
            yield f"Going on from {path.name}."
            return
        path.unlink()
    if last.exists():
        last.unlink()
        yield "No earlier checkpoint is whole, so this training starts again."


def roll_back(save_dir: Path, epoch: int) -> None:
    """Leave the folder as it was at the end of `epoch`, or with 0 before any training.

    If this is interrupted, `repair_checkpoints` finds a checkpoint to resume from, and training
    diverges again in the same epoch.
    """
    for checkpoint in newest_first(save_dir):
        if checkpoint.epoch > epoch:
            checkpoint.path.unlink()
    (save_dir / LAST).unlink(missing_ok=True)
    list(repair_checkpoints(save_dir))


def keep_last_as_epoch(save_dir: Path, epoch: int) -> None:
    """Give the last checkpoint its epoch's name. After pruning, nothing else is left of it."""
    numbered = save_dir / f"checkpoint{epoch}.pt"
    if not numbered.exists():
        _copy(save_dir / LAST, numbered)


def _copy(source: Path, target: Path) -> None:
    with staged(target) as temporary:
        shutil.copyfile(source, temporary)


def prune(save_dirs: Sequence[Path], /, keep: int) -> None:
    """Leave the last checkpoint of each folder, and those of its last `keep` epochs."""
    for save_dir in save_dirs:
        kept = [save_dir / LAST, *epoch_checkpoints(save_dir)[::-1][:keep]]
        for path in save_dir.glob("checkpoint*.pt*"):
            if path not in kept:
                remove(path)
