"""How much memory a process may have."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def total_memory() -> int:
    """In bytes, within the limits of a container or a batch job."""
    limits = [int(psutil.virtual_memory().total)]
    for path in _limit_files():
        with suppress(OSError, ValueError):  # "max" is no limit
            limits.append(int(Path(path).read_text()))
    return min(limits)


def _limit_files() -> Iterator[Path]:
    """Those of our control groups and of the groups above them, in both of Linux's layouts."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        own = Path(line.split(":", 2)[2].lstrip("/"))
        for group in (own, *own.parents):
            yield _GROUPS / group / "memory.max"
            yield _GROUPS / "memory" / group / "memory.limit_in_bytes"
