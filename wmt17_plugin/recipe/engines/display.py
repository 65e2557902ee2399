"""The terminal during a run: a line as each stage starts and ends, and live progress below."""

import re
import shutil
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from wmt17_plugin.nn.options import FALLBACK_NOTICE
from wmt17_plugin.recipe.engines import logs
from wmt17_plugin.recipe.incidents import stage_incidents
from wmt17_plugin.recipe.stage import Stage, Task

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
        lines = [f"{task.name}: {logs.activity(self._work / task.log)}" for task in running]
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
            new = log.read().rpartition(logs.START_OF_ATTEMPT)[2].decode(errors="replace")
            self._log_bytes_read[task.log] = log.tell()
            if notice := re.search(f"{FALLBACK_NOTICE}.*", new):
                self._has_told_fallback = True
                self._say_of(task.stage, notice[0])
