"""Removing the checkpoints that are no longer needed."""

from pathlib import Path

from wmt17_plugin.io.storage import remove
from wmt17_plugin.optim.save_dir import LAST, newest_first


def prune(save_dir: Path, keep: int) -> None:
    """Leave the last checkpoint, and those of the last `keep` epochs."""
    epochs = [each.path for each in newest_first(save_dir) if each.ends_its_epoch]
    for path in save_dir.glob("checkpoint*.pt*"):
        if path.name != LAST and path not in epochs[:keep]:
            remove(path)
