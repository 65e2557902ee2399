"""The terminal during a run, and what it shows of the stages' logs: progress, and failures."""

import re
import shutil
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from wmt17_plugin.errors import UserError
from wmt17_plugin.workflow.stage import Stage, Task

START_OF_ATTEMPT = b"== starting\n"

_TAIL_BYTES = 16_000
_CAUSE_LINES = 6
_STEP = re.compile(r"== (.*)")  # written by `say` in scripts/phases/common.sh
_COUNTER = re.compile(r"([\w .-]+): +(?:(\d+%)\||(\d+ lines) \[)")  # tqdm's
_ERROR = re.compile(r"(\[rank\d+\]: )?(Error: |[\w.]+(Error|Exception)\b)|.*: error: |.*\bKilled\b")
_FULL_DISK = re.compile("No space left on device|Disk quota exceeded")
_FULL_DISK_BYTES = 1_000_000  # with less than this free, the log itself may lack the error
_AGAIN = "the same command again to go on from there"
_LIVE_SECONDS = 0.25
_LOGGED_SECONDS = 60  # when stderr is a file, progress is written this seldom
_ERASE_LINE_ABOVE = "\x1b[A\r\x1b[K"


def opened(log: Path) -> BinaryIO:
    """Open a log for one more attempt, whose errors are not to be mixed with an earlier one's."""
    log.parent.mkdir(exist_ok=True)
    with log.open("ab") as stream:
        stream.write(START_OF_ATTEMPT)
    return log.open("ab")


def failure(work: Path, task: Task, how: str) -> UserError:
    log = work / task.log
    cause = failure_cause(log)
    if _FULL_DISK.search(cause) or shutil.disk_usage(work).free < _FULL_DISK_BYTES:
        end = f"stopped, because the disk that holds {work} is full. Make room, and run {_AGAIN}."
    elif reason := task.stage.reason_for_stopping(work):
        end = f"stopped. {reason}\nIts full log is {log}."
    else:
        end = f"failed {how}:\n{cause}\nIts full log is {log}. Run {_AGAIN}."
    return UserError(f"The stage {task.stage.name} {end}")


def activity(work: Path, task: Task) -> str:
    """The latest sign of progress, in a few words."""
    counter = ""
    for line in reversed(_tail(work / task.log)):
        if step := _STEP.match(line):
            return f"{step[1]} ({counter})" if counter else step[1]
        if not counter and (count := _COUNTER.match(line)):
            counter = f"{count[1]}: {count[2] or count[3]}"
        if not counter and (progress := task.stage.progress(line)):
            return progress
    return counter


def failure_cause(log: Path) -> str:
    """The errors since the last step began, or else the log's last lines."""
    lines = [line for line in _tail(log) if line.strip() and not _COUNTER.match(line)]
    start = max((i for i, line in enumerate(lines) if _STEP.match(line)), default=-1)
    lines = [line for line in lines[start + 1 :] if not line.startswith("$ ")]
    errors = [line for line in lines if _ERROR.match(line)]
    return "\n".join(f"    {line[:500]}" for line in (errors or lines)[-_CAUSE_LINES:])


def _tail(log: Path) -> list[str]:
    with log.open("rb") as stream:
        stream.seek(max(0, log.stat().st_size - _TAIL_BYTES))
        return re.split(r"[\r\n]", stream.read().decode(errors="replace"))


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.1f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 360_000 else f"{seconds / 86_400:,.0f} days"


def size(count: float) -> str:
    """A number of bytes, as MB or GB."""
    return f"{count / 1e6:.0f} MB" if count < 1e9 else f"{count / 1e9:,.1f} GB"


class Display:
    """A line as each stage starts and ends, and live progress below those."""

    def __init__(self, work: Path, stages: Sequence[Stage]) -> None:
        self._work, self._stages = work, stages
        self._told: set[object] = set()
        self._log_bytes_read: dict[str, int] = {}
        self._live_lines = 0
        self._last_shown = time.monotonic()

    def announce(self, stage: Stage, message: str, topic: object = None) -> None:
        """Of the messages on one `topic`, only the first is shown."""
        if topic is None or topic not in self._told:
            self._told.add(topic)
            number = self._stages.index(stage) + 1
            self.say(f"[{number}/{len(self._stages)}] {stage.name}: {message}")

    def finished(self, task: Task, seconds: float) -> None:
        self._tell_notices(task)  # a short task can end between two looks at its progress
        if not task.array_task:
            self.announce(task.stage, f"done in {duration(seconds)}")

    def say(self, message: str) -> None:
        self.clear()
        print(message, file=sys.stderr, flush=True)

    def progress(self, running: Sequence[Task], more: Sequence[str] = ()) -> None:
        for task in running:
            self._tell_notices(task)
        is_live = sys.stderr.isatty()
        if time.monotonic() - self._last_shown < (_LIVE_SECONDS if is_live else _LOGGED_SECONDS):
            return
        self._last_shown = time.monotonic()
        lines = [*(f"{task.name}: {activity(self._work, task)}" for task in running), *more]
        width = shutil.get_terminal_size().columns - 1 if is_live else None
        self.clear()
        for line in lines:
            print(f"  {line}"[:width], file=sys.stderr, flush=True)
        self._live_lines = len(lines) if is_live else 0

    def clear(self) -> None:
        sys.stderr.write(_ERASE_LINE_ABOVE * self._live_lines)
        self._live_lines = 0

    def _tell_notices(self, task: Task) -> None:
        new_in_log = ""
        with suppress(FileNotFoundError), (self._work / task.log).open("rb") as log:
            log.seek(self._log_bytes_read.get(task.log, 0))
            new_in_log = log.read().rpartition(START_OF_ATTEMPT)[2].decode(errors="replace")
            self._log_bytes_read[task.log] = log.tell()
        for topic, message in task.stage.notices(self._work, new_in_log).items():
            self.announce(task.stage, message, topic)
