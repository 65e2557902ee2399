"""How much memory a process may have."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

# The variable that tells a process which GPUs it may use.


VISIBLE = "CUDA_VISIBLE_DEVICES"
NO_GPU = ("", "-1", "NoDevFiles")  # its values that hide them all; the last is Slurm's


# Starting this Python again, with the packages that it has now.
#
# The current folder is left off its path, or a select.py there would shadow a module. `python -I`
# would also hide `pip install --user` and PYTHONPATH, and Python 3.10 has no `-P`.


_WITHOUT_CURRENT_FOLDER = "import sys; sys.path[:] = filter(None, sys.path)"


def code_command(code: str) -> list[str]:
    """Like `python -c CODE`."""
    return [sys.executable, "-c", f"{_WITHOUT_CURRENT_FOLDER}; {code}"]


def module_command(module: str) -> list[str]:
    """Like `python -m MODULE`."""
    return code_command(f'import runpy; runpy.run_module("{module}", None, "__main__", True)')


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
