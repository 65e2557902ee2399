"""Keeping a work folder to one run."""

import fcntl
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.workflow import processes

logger = logging.getLogger(__name__)

LOCK_FILE = ".wmt17-lock"
_DYING_SECONDS = 3  # a killed stage may keep its files open after it has ceased to be listed


@contextmanager
def locked(work: Path) -> Iterator[int]:
    """Hold the folder. Stages inherit the descriptor, so the lock lasts while any of them lives.

    The system drops the lock with its last holder, so a file that is left behind blocks nothing.
    The file names its holder, whose stages outlive it if it is killed: those are stopped here.
    """
    work.mkdir(parents=True, exist_ok=True)
    with (work / LOCK_FILE).open("a+", errors="replace") as lock:
        lock.seek(0)
        holder = lock.read().strip()
        was_killed = bool(holder) and not processes.is_alive(holder)
        if was_killed and (count := processes.stop_all(holder)):
            logger.warning("Stopped %d processes that a killed run had left behind.", count)
        try:
            _take(lock.fileno(), _DYING_SECONDS if was_killed else 0)
        except OSError as error:
            machine, process = [*holder.split(), "unknown", "unknown"][:2]
            # On a file system without locks, the holder's name must do.
            runs_here = machine == os.uname().nodename and processes.is_alive(holder)
            if isinstance(error, BlockingIOError) or runs_here:
                raise UserError(
                    f"Another run is using {work}: process {process} on {machine}. "
                    "Wait for it, stop it, or work in another folder."
                ) from None
            cure = "Start no second run on another machine."
            logger.warning("%s cannot be locked (%s). %s", work, error.strerror, cure)
        lock.truncate(0)
        print(processes.own_mark(), file=lock, flush=True)
        yield lock.fileno()


def _take(lock: int, patience: float) -> None:
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.05)
    return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
