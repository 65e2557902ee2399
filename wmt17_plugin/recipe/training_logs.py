"""How a training is going, as its log and its save folder tell: for the terminal and the report."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from wmt17_plugin.io.storage import read_json
from wmt17_plugin.optim.divergence import Incidents
from wmt17_plugin.optim.save_dir import newest_first
from wmt17_plugin.recipe.layout import EPOCHS_FILE, WORK_FORMAT_VERSION

_PROGRESS = re.compile(r".* \| INFO \| (train_inner|valid) \| (\{.*\})")
_EPOCH_BEGINS = re.compile(r".* \| begin training epoch (\d+)$")
_EPOCH_ENDS = re.compile(r".* \| INFO \| (train|valid) \| (\{.*\})$")


def progress(log_line: str) -> str | None:
    with suppress(ValueError):  # another process wrote into the line
        if found := _PROGRESS.match(log_line):
            stats = json.loads(found[2])
            if found[1] == "valid":
                return f"epoch {stats['epoch']}, validation perplexity {stats['valid_ppl']}"
            done = stats["update"] - stats["epoch"] + 1
            return f"epoch {stats['epoch']}, {done:.0%}, lr {stats['lr']}, ppl {stats['ppl']}"
    return None


def logged_epochs(log: Path) -> list[dict[str, float]]:
    """The learning rate and the validation perplexity of each epoch that has ended."""
    epochs: dict[int, dict[str, float]] = {}
    stats: dict[str, str] = {}
    with suppress(FileNotFoundError), log.open(encoding="utf-8", errors="replace") as lines:
        for line in lines:
            if begun := _EPOCH_BEGINS.match(line):  # a run may have gone back, or started again
                epochs = {epoch: row for epoch, row in epochs.items() if epoch < int(begun[1])}
            elif ended := _EPOCH_ENDS.match(line):
                with suppress(ValueError, KeyError):  # another process wrote into the line
                    stats |= json.loads(ended[2])
                    if ended[1] == "train":
                        lr, ppl = float(stats["train_lr"]), float(stats["valid_ppl"])
                        epochs[int(stats["epoch"])] = {"lr": lr, "ppl": ppl}
    return list(epochs.values())


def epochs_begun(save_dir: Path) -> int:
    epochs = [checkpoint.epoch for checkpoint in newest_first(save_dir)]
    if (history := save_dir / EPOCHS_FILE).exists():  # which outlives pruning
        epochs.append(len(read_json(history, WORK_FORMAT_VERSION)["epochs"]))
    return max(epochs, default=0)


def stage_incidents(work: Path, outputs: Iterable[str]) -> list[dict[str, Any]]:
    """What went wrong in the trainings among a stage's outputs."""
    rows = []
    for save_dir in (path for path in outputs if path.startswith("checkpoints/")):
        _, direction, training = save_dir.split("/")
        label = {"direction": direction, "training": training, "trial": None}
        rows += [label | row for row in Incidents.load(work / save_dir).rows()]
    return rows
