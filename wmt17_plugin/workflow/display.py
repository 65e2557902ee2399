"""The terminal during a run: a line as each stage starts and ends, and live progress below."""

import json
import re
import shutil
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from wmt17_plugin.errors import UserError
from wmt17_plugin.model.options import FALLBACK_NOTICE
from wmt17_plugin.optim.divergence import Incidents
from wmt17_plugin.workflow.stage import Stage, Task

# What went wrong in a stage's trainings, for the terminal and the report.


_TRIALS = "trials"  # a save folder for each rate that specialise.sh tries, until it has chosen
_PAST_TRIALS = "past-trials"


def stage_incidents(work: Path, outputs: Iterable[str]) -> list[dict[str, Any]]:
    rows = []
    for save_dir in (path for path in outputs if path.startswith("checkpoints/")):
        _, direction, training = save_dir.split("/")
        for trial, incidents in _by_trial(work / save_dir).items():
            for row in incidents.rows():
                if trial is not None:
                    row["message"] = f"In the trial of the rate {trial:g}: {row['message']}"
                rows.append({"direction": direction, "training": training, "trial": trial, **row})
    return rows


def reason_for_stopping(save_dir: Path) -> str | None:
    """With its cure, if it was the watch that stopped this training or one of its trials."""
    return next((each.stopped for each in _by_trial(save_dir).values() if each.stopped), None)


def keep_trials_incidents(trials: Path) -> None:
    """They outlive the trials' checkpoints."""
    for trial in trials.iterdir():
        Incidents.load(trial).save(trials.with_name(_PAST_TRIALS) / trial.name)


def _by_trial(save_dir: Path) -> dict[float | None, Incidents]:
    """Each trial's by its rate, and then those of the training itself."""
    found: dict[float | None, Incidents] = {}
    for name in (_TRIALS, _PAST_TRIALS):
        with suppress(FileNotFoundError):  # there are none, or the script is removing them
            for trial in sorted((save_dir / name).iterdir()):
                with suppress(ValueError):  # a stray file, such as .DS_Store
                    rate = float(trial.name)
                    found[rate] = Incidents.load(trial)
    return found | {None: Incidents.load(save_dir)}


# What a stage's log says: how far it has come, or why it failed.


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


_LIVE_SECONDS = 0.25
_LOGGED_SECONDS = 60  # when stderr is a file, progress is written this seldom
_ERASE_LINE = "\r\x1b[K"
_LINE_UP = "\x1b[A"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.1f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 360_000 else f"{seconds / 86_400:,.0f} days"


def size(count: float) -> str:
    """Of bytes."""
    return f"{count / 1e6:.0f} MB" if count < 1e9 else f"{count / 1e9:,.1f} GB"


class StageDisplay:
    def __init__(self, work: Path, stages: Sequence[Stage], up_to_date: int) -> None:
        self._work, self._stages = work, stages
        self._incidents_told: set[tuple[str, str]] = set()
        self._log_bytes_read: dict[str, int] = {}
        self._has_told_fallback = False
        self._live_lines = 0
        self._last_shown = time.monotonic()
        if up_to_date:
            self.say(f"{up_to_date} of {len(stages)} stages are up to date.")

    def announce(self, stage: Stage, message: str) -> None:
        self._tell_incidents(stage)  # a short training can end between two looks at its progress
        self._say_of(stage, message)

    def finished(self, task: Task, seconds: float) -> None:
        self._tell_fallback(task)
        if not task.share:
            self.announce(task.stage, f"done in {duration(seconds)}")

    def say(self, message: str) -> None:
        self.clear()
        print(message, file=sys.stderr, flush=True)

    def progress(self, running: Sequence[Task], more: Sequence[str] = ()) -> None:
        for task in running:
            self._tell_incidents(task.stage)
            self._tell_fallback(task)
        is_live = sys.stderr.isatty()
        if time.monotonic() - self._last_shown < (_LIVE_SECONDS if is_live else _LOGGED_SECONDS):
            return
        self._last_shown = time.monotonic()
        lines = [f"{task.name}: {activity(self._work / task.log)}" for task in running]
        lines += more
        width = shutil.get_terminal_size().columns - 1 if is_live else None
        self.clear()
        for line in lines:
            print(f"  {line}"[:width], file=sys.stderr, flush=True)
        self._live_lines = len(lines) if is_live else 0

    def clear(self) -> None:
        sys.stderr.write((_LINE_UP + _ERASE_LINE) * self._live_lines)
        self._live_lines = 0

    def _say_of(self, stage: Stage, message: str) -> None:
        self.say(f"[{self._stages.index(stage) + 1}/{len(self._stages)}] {stage.name}: {message}")

    def _tell_incidents(self, stage: Stage) -> None:
        for incident in stage_incidents(self._work, stage.outputs):
            if (key := (stage.name, incident["message"])) not in self._incidents_told:
                self._incidents_told.add(key)
                self._say_of(stage, incident["message"])

    def _tell_fallback(self, task: Task) -> None:
        """Once in a run, if a log says that the plain modules stand in for the tuned ones."""
        if self._has_told_fallback:
            return
        with suppress(FileNotFoundError), (self._work / task.log).open("rb") as log:
            log.seek(self._log_bytes_read.get(task.log, 0))
            new = log.read().rpartition(START_OF_ATTEMPT)[2].decode(errors="replace")
            self._log_bytes_read[task.log] = log.tell()
            if notice := re.search(f"{FALLBACK_NOTICE}.*", new):
                self._has_told_fallback = True
                self._say_of(task.stage, notice[0])
