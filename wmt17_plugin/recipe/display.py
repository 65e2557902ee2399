"""The terminal during a run: a line as each stage starts and ends, and live progress below."""

import shutil
import sys
import time
from collections.abc import Sequence

_LOG_INTERVAL_SECONDS = 60  # when stderr is a file, progress is written this seldom
_ERASE_LINE = "\r\x1b[K"
_LINE_UP = "\x1b[A"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


class Display:
    def __init__(self) -> None:
        self._live_lines = 0
        self._last_logged = time.monotonic()

    def say(self, message: str) -> None:
        self.clear()
        print(message, file=sys.stderr, flush=True)

    def progress(self, lines: Sequence[str]) -> None:
        if sys.stderr.isatty():
            self.clear()
            width = shutil.get_terminal_size().columns - 1
            print(*(f"  {line}"[:width] for line in lines), sep="\n", file=sys.stderr, flush=True)
            self._live_lines = len(lines)
        elif time.monotonic() - self._last_logged >= _LOG_INTERVAL_SECONDS:
            self._last_logged = time.monotonic()
            print(*(f"  {line}" for line in lines), sep="\n", file=sys.stderr, flush=True)

    def clear(self) -> None:
        sys.stderr.write((_LINE_UP + _ERASE_LINE) * self._live_lines)
        self._live_lines = 0
