"""What a stage's log says: how far it has come, or why it failed."""

import json
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from wmt17_plugin.errors import UserError
from wmt17_plugin.recipe.incidents import reason_for_stopping
from wmt17_plugin.recipe.stage import Task

START_OF_ATTEMPT = b"== starting\n"

_TAIL_BYTES = 16_000
_CAUSE_LINES = 6
_STEP = re.compile(r"== (.*)")  # written by `say` in scripts/phases/common.sh
_COUNTER = re.compile(r"([\w .-]+): +(?:(\d+%)\||(\d+ lines) \[)")  # tqdm's
_TRAINING = re.compile(r".* \| INFO \| (train_inner|valid) \| (\{.*\})")
_EPOCH_BEGINS = re.compile(r".* \| begin training epoch (\d+)$")
_EPOCH_ENDS = re.compile(r".* \| INFO \| (train|valid) \| (\{.*\})$")
_ERROR = re.compile(r"(\[rank\d+\]: )?(Error: |[\w.]+(Error|Exception)\b)|.*: error: |.*\bKilled\b")
_FULL_DISK = re.compile("No space left on device|Disk quota exceeded")
_FULL_DISK_BYTES = 1_000_000  # with less than this free, the log itself may lack the error


def opened(log: Path) -> BinaryIO:
    """For one more attempt, whose errors are not to be mixed with an earlier one's."""
    log.parent.mkdir(exist_ok=True)
    with log.open("ab") as stream:
        stream.write(START_OF_ATTEMPT)
    return log.open("ab")


def failure(work: Path, task: Task, how: str) -> UserError:
    log = work / task.log
    cause = failure_cause(log)
    if _FULL_DISK.search(cause) or shutil.disk_usage(work).free < _FULL_DISK_BYTES:
        return UserError(
            f"The stage {task.stage.name} stopped, because the disk that holds {work} is full. "
            "Make room, and run the same command again to go on from there."
        )
    if task.stage.save_dir and (reason := reason_for_stopping(work / task.stage.save_dir)):
        return UserError(f"The stage {task.stage.name} stopped. {reason}\nIts full log is {log}.")
    return UserError(
        f"The stage {task.stage.name} failed {how}:\n{cause}\n"
        f"Its full log is {log}. Run the same command again to go on from there."
    )


def activity(log: Path) -> str:
    """The latest sign of progress, in a few words."""
    counter = ""
    for line in reversed(_tail(log)):
        if step := _STEP.match(line):
            return f"{step[1]} ({counter})" if counter else step[1]
        if not counter and (count := _COUNTER.match(line)):
            counter = f"{count[1]}: {count[2] or count[3]}"
        if not counter and (training := _TRAINING.match(line)):
            try:
                stats = json.loads(training[2])
            except ValueError:  # another process wrote into the line
                continue
            if training[1] == "valid":
                return f"epoch {stats['epoch']}, validation perplexity {stats['valid_ppl']}"
            done = stats["update"] - stats["epoch"] + 1
            return f"epoch {stats['epoch']}, {done:.0%}, rate {stats['lr']}, ppl {stats['ppl']}"
    return counter


def logged_epochs(log: Path) -> list[dict[str, float]]:
    """The rate and the validation perplexity of each epoch that has ended."""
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
                        rate, ppl = float(stats["train_lr"]), float(stats["valid_ppl"])
                        epochs[int(stats["epoch"])] = {"lr": rate, "ppl": ppl}
    return list(epochs.values())


def failure_cause(log: Path) -> str:
    """The errors since the last step began, or else the log's last lines."""
    lines = [line for line in _tail(log) if line.strip() and not _COUNTER.match(line)]
    start = max((i for i, line in enumerate(lines) if _STEP.match(line)), default=-1)
    lines = lines[start + 1 :]
    errors = [line for line in lines if _ERROR.match(line)]
    return "\n".join(f"    {line[:500]}" for line in (errors or lines)[-_CAUSE_LINES:])


def _tail(log: Path) -> list[str]:
    with log.open("rb") as stream:
        stream.seek(max(0, log.stat().st_size - _TAIL_BYTES))
        return re.split(r"[\r\n]", stream.read().decode(errors="replace"))
