"""This machine's memory, and those of its GPUs that really work."""

import json
import logging
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

from wmt17_plugin.environment.installer import version_of
from wmt17_plugin.errors import UserError

logger = logging.getLogger(__name__)

VISIBLE = "CUDA_VISIBLE_DEVICES"
NO_GPU = ("", "-1", "NoDevFiles")  # its values that hide every GPU; the last is Slurm's

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_DRIVER_FILES = ("/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1")  # where nvidia-smi is missing
_CURE = "Install the torch for this GPU and driver, as docs/install.md says."


def total_memory() -> int:
    """In bytes, within the limits of a container or a batch job.

    Those are in our control groups and in the groups above them, in either of Linux's two layouts.
    """
    limits = [int(psutil.virtual_memory().total)]
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        own = Path(line.split(":", 2)[2].lstrip("/"))
        for group in (own, *own.parents):
            for name in (f"{group}/memory.max", f"memory/{group}/memory.limit_in_bytes"):
                with suppress(OSError, ValueError):  # "max" is no limit
                    limits.append(int((_GROUPS / name).read_text()))
    return min(limits)


def module_command(module: str) -> list[str]:
    """Like `python -m MODULE` with this Python, but without the current folder on its path.

    A select.py there would shadow a module. `python -I` would also hide `pip install --user` and
    PYTHONPATH, and Python 3.10 has no `-P`.
    """
    run = f'import runpy; runpy.run_module("{module}", None, "__main__", True)'
    return [sys.executable, "-c", f"import sys; sys.path[:] = filter(None, sys.path); {run}"]


class Gpu(NamedTuple):
    name: str  # as in CUDA_VISIBLE_DEVICES
    description: str = ""
    free_bytes: int = 0
    auto: str = ""  # what that precision means on it
    fault: str = ""

    @property
    def is_busy(self) -> bool:
        return "out of memory" in self.fault or "busy" in self.fault


class Survey(NamedTuple):
    gpus: tuple[Gpu, ...] = ()
    fault: str = ""  # why torch sees no GPU

    @property
    def usable(self) -> list[Gpu]:
        return [gpu for gpu in self.gpus if not gpu.fault]

    def problems(self) -> list[str]:
        """Each with its cure."""
        if self.fault:
            return [f"torch {version_of('torch')} can use no GPU ({self.fault}). {_CURE}"]
        return [
            f"GPU {x.name} cannot run a kernel ({x.fault}). {'Free it.' if x.is_busy else _CURE}"
            for x in self.gpus
            if x.fault
        ]


def may_have_a_gpu() -> bool:
    """Whether one is installed, and the user has not hidden it."""
    if os.environ.get(VISIBLE) in NO_GPU:
        return False
    has_driver = bool(shutil.which("nvidia-smi")) or any(Path(f).exists() for f in _DRIVER_FILES)
    return has_driver or "rocm" in (version_of("torch") or "")


@cache
def survey() -> Survey:
    """Try every visible GPU. That happens in another process, which a broken driver may crash."""
    if not may_have_a_gpu():
        return Survey()
    command = module_command("wmt17_plugin.environment.gpu_trial")
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        return Survey(fault=[f"status {done.returncode}", *done.stderr.strip().splitlines()][-1])
    found, visible = json.loads(done.stdout.splitlines()[-1]), os.environ.get(VISIBLE)
    names = visible.split(",") if visible else map(str, range(len(found["gpus"])))
    gpus = (Gpu(name, **gpu) for name, gpu in zip(names, found["gpus"], strict=False))
    return Survey(tuple(gpus), found["fault"])


@cache
def usable_gpus() -> list[Gpu]:
    """It warns once of every other GPU, so that nothing moves to the CPU unannounced."""
    found = survey()
    if not found.usable and any(gpu.is_busy for gpu in found.gpus):
        raise UserError(f"{' '.join(found.problems())} Or set {VISIBLE}='' to use the CPU.")
    for problem in found.problems():
        logger.warning("%s", problem)
    if found.problems() and not found.usable:
        logger.warning("So this runs on the CPU. To choose that yourself, set %s=''.", VISIBLE)
    return found.usable
