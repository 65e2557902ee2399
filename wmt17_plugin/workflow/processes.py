"""Starting a stage's script, and ending all that a run started."""

import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

import psutil

from wmt17_plugin.environment.installer import search_path
from wmt17_plugin.errors import UserError
from wmt17_plugin.workflow import scripts
from wmt17_plugin.workflow.records import FORCED, Records

# In the environment of every process of a run. Neither the process tree nor a process group finds
# them all: orphans leave the one, and torchrun's workers the other.
MARK = "WMT17_RUN"
ARRAY_TASK = "WMT17_ARRAY_TASK"  # see scripts/phases/common.sh
_PATIENCE_SECONDS = 10


def own_mark() -> str:
    return _mark_of_running(os.getpid())


@cache
def _mark_of_running(pid: int) -> str:
    return _mark_of(psutil.Process(pid))


def is_alive(mark: str) -> bool:
    """Whether the process with this mark still runs. Another machine's is taken to."""
    machine, _, rest = mark.partition(" ")
    if machine != os.uname().nodename:
        return True
    with suppress(psutil.Error, ValueError):
        process = psutil.Process(int(rest.partition(" ")[0]))
        return _mark_of(process) == mark and _is_running(process)
    return False


def start_script(
    work: Path,
    stage_name: str,
    environment: Mapping[str, str],
    log: IO[Any] | None = None,
    pass_fds: Sequence[int] = (),
) -> "subprocess.Popen[bytes]":
    script, *arguments = stage_name.split(".")
    # An edit in mid-run would shape outputs whose record knows nothing of it.
    planned, now = Records(work).read(stage_name).get("revision", {}), scripts.edits(script, work)
    if edited := [x for x in planned | now if x != FORCED and planned.get(x) != now.get(x)]:
        raise UserError(
            f"{', '.join(edited)} changed after this run began, so {stage_name} was not started. "
            "Keep the edit or undo it, and run the same command again to go on."
        )
    command = ["bash", str(scripts.script_path(script)), str(work.resolve()), *arguments]
    env = {**os.environ, "PATH": search_path(), MARK: own_mark(), ARRAY_TASK: "", **environment}
    return subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env, pass_fds=pass_fds
    )


def stop_all(mark: str) -> int:
    """Kill what the process with this mark started on this machine, and say how many there were."""
    stopped: set[Any] = set()
    deadline, empty_rounds = time.monotonic() + _PATIENCE_SECONDS, 0
    # One may start another as it is killed, and one in mid-exec shows no environment.
    while empty_rounds < 2 and time.monotonic() < deadline:
        found = [process for process in psutil.process_iter() if _has_mark(process, mark)]
        for process in found:
            with suppress(psutil.Error):
                process.kill()
        stopped.update(found)
        empty_rounds = 0 if found or any(map(_is_running, stopped)) else empty_rounds + 1
        time.sleep(0.02)
    return len(stopped)


def _mark_of(process: Any) -> str:
    # The start's time after the boot's, which unlike the date does not move with the clock.
    return f"{os.uname().nodename} {process.pid} {process.create_time() - psutil.boot_time():.2f}"


def _has_mark(process: Any, mark: str) -> bool:
    with suppress(psutil.Error, OSError):
        return bool(process.environ().get(MARK) == mark)
    return False


def _is_running(process: Any) -> bool:
    with suppress(psutil.Error):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False
