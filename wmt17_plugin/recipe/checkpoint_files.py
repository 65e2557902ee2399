"""A save folder that training has left: how far it came, and which of its files can go."""

from pathlib import Path

from wmt17_plugin.io.storage import read_json, remove
from wmt17_plugin.optim.save_dir import LAST, newest_first
from wmt17_plugin.recipe.layout import EPOCHS_FILE, WORK_FORMAT_VERSION


def prune(save_dir: Path, keep: int) -> None:
    """Leave the last checkpoint, and those of the last `keep` epochs."""
    epochs = [each.path for each in newest_first(save_dir) if each.ends_its_epoch]
    for path in save_dir.glob("checkpoint*.pt*"):
        if path.name != LAST and path not in epochs[:keep]:
            remove(path)


def latest_epoch(save_dir: Path) -> int:
    """The last epoch of which any training is saved."""
    history = save_dir / EPOCHS_FILE  # which outlives pruning
    ended = len(read_json(history, WORK_FORMAT_VERSION)["epochs"]) if history.exists() else 0
    return max([ended, *(each.epoch for each in newest_first(save_dir))])
