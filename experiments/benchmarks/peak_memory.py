"""Running a command for its time and the peak memory of all its processes."""

import resource
import shlex
import sysconfig
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from wmt17_plugin.errors import UserError

_SAMPLE_SECONDS = 0.01
_SAMPLES_FOR_EACH_LISTING = 25  # finding the processes costs more than reading their memory


@dataclass(frozen=True)
class Usage:
    cpu_seconds: float
    peak_bytes: int  # resident, less mapped files, which the system can drop
    peak_with_mapped: int


def measure(command: str, folder: Path) -> Usage:
    """On one thread."""
    scripts = shlex.quote(sysconfig.get_path("scripts"))
    script = f"set -eo pipefail; export OMP_NUM_THREADS=1 PATH={scripts}:$PATH; {command}"
    log, before, peak, whole = folder / "last.log", _cpu_seconds(), 0, 0
    with log.open("wb") as stream:
        process = psutil.Popen(["bash", "-c", script], cwd=folder, stdout=stream, stderr=stream)
    while process.poll() is None:
        with suppress(psutil.Error):
            tree = [process, *process.children(recursive=True)]
            for _ in range(_SAMPLES_FOR_EACH_LISTING):
                usages = [each.memory_info() for each in tree]
                peak = max(peak, sum(usage.rss - getattr(usage, "shared", 0) for usage in usages))
                whole = max(whole, sum(usage.rss for usage in usages))
                time.sleep(_SAMPLE_SECONDS)
    if process.returncode:
        raise UserError(f"`{command}` failed: see {log}.")
    return Usage(_cpu_seconds() - before, peak, whole)


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
