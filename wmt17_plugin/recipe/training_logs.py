"""What fairseq's log tells of a training that is under way, for the terminal and the report."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

_STATS = re.compile(r".* \| INFO \| (train_inner|train|valid) \| (\{.*\})$")
_EPOCH_BEGINS = re.compile(r".* \| begin training epoch (\d+)$")


def _stats_in(line: str) -> tuple[str, dict[str, Any]]:
    """The part of fairseq that wrote the line, and its figures. Other lines have neither."""
    with suppress(ValueError):  # another process wrote into the line
        if found := _STATS.match(line):
            return found[1], json.loads(found[2])
    return "", {}


def progress(log_line: str) -> str | None:
    part, stats = _stats_in(log_line)
    if part == "valid":
        return f"epoch {stats['epoch']}, validation perplexity {stats['valid_ppl']}"
    if part == "train_inner":
        done = stats["update"] - stats["epoch"] + 1
        return f"epoch {stats['epoch']}, {done:.0%}, lr {stats['lr']}, ppl {stats['ppl']}"
    return None


def logged_epochs(log: Path) -> list[dict[str, float]]:
    """The learning rate and the validation perplexity of each epoch that has ended."""
    epochs: dict[int, dict[str, float]] = {}
    latest: dict[str, Any] = {}
    with suppress(FileNotFoundError), log.open(encoding="utf-8", errors="replace") as lines:
        for line in lines:
            if begun := _EPOCH_BEGINS.match(line):  # a run may have gone back, or started again
                epochs = {epoch: row for epoch, row in epochs.items() if epoch < int(begun[1])}
            part, stats = _stats_in(line)
            latest |= stats
            if part == "train":  # which follows the epoch's validation
                with suppress(ValueError, KeyError):  # that may be missing or garbled
                    lr, ppl = float(latest["train_lr"]), float(latest["valid_ppl"])
                    epochs[int(latest["epoch"])] = {"lr": lr, "ppl": ppl}
    return list(epochs.values())
