"""The GPUs that really work, and why any other does not. Needs no torch in this process."""

import json
import logging
import os
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from wmt17_plugin.environment.installer import version_of
from wmt17_plugin.environment.machine import NO_GPU, VISIBLE, code_command
from wmt17_plugin.errors import UserError

logger = logging.getLogger(__name__)

_DRIVER_FILES = ("/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1")  # where nvidia-smi is missing
_CURE = "Install the torch for this GPU and driver, as docs/install.md says"


@dataclass(frozen=True)
class Gpu:
    name: str  # as in CUDA_VISIBLE_DEVICES
    description: str = ""
    free_bytes: int = 0
    auto: str = ""  # the precision that this means on it
    fault: str = ""

    @property
    def is_busy(self) -> bool:
        return "out of memory" in self.fault or "busy" in self.fault


@dataclass(frozen=True)
class Survey:
    gpus: tuple[Gpu, ...] = ()
    fault: str = ""  # for which torch sees none

    @property
    def usable(self) -> list[Gpu]:
        return [gpu for gpu in self.gpus if not gpu.fault]

    def problems(self) -> list[str]:
        """Each with its cure."""
        found = [f"torch {version_of('torch')} can use no GPU ({self.fault}). {_CURE}."]
        return (found if self.fault else []) + [
            f"GPU {gpu.name} cannot run a kernel ({gpu.fault}). "
            + ("Free it." if gpu.is_busy else f"{_CURE}.")
            for gpu in self.gpus
            if gpu.fault
        ]


def may_have_a_gpu() -> bool:
    """Whether one is installed, and the user has not hidden it."""
    if os.environ.get(VISIBLE) in NO_GPU:
        return False
    has_driver = bool(shutil.which("nvidia-smi")) or any(Path(f).exists() for f in _DRIVER_FILES)
    return has_driver or "rocm" in (version_of("torch") or "")


@cache
def survey() -> Survey:
    """They are tried in another process, which a broken driver may crash."""
    if not may_have_a_gpu():
        return Survey()
    command = code_command("from wmt17_plugin.environment.gpu_trial import main; main()")
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        return Survey(fault=[f"status {done.returncode}", *done.stderr.strip().splitlines()][-1])
    found, visible = json.loads(done.stdout.splitlines()[-1]), os.environ.get(VISIBLE)
    names = visible.split(",") if visible else map(str, range(len(found["gpus"])))
    gpus = (Gpu(name, **gpu) for name, gpu in zip(names, found["gpus"], strict=False))
    return Survey(tuple(gpus), found["fault"])


@cache
def usable_gpus() -> list[Gpu]:
    """Says once what is wrong with any other, so that nothing moves to the CPU unannounced."""
    found = survey()
    if not found.usable and any(gpu.is_busy for gpu in found.gpus):
        raise UserError(f"{' '.join(found.problems())} Or set {VISIBLE}='' to use the CPU.")
    for problem in found.problems():
        logger.warning("%s", problem)
    if found.problems() and not found.usable:
        logger.warning("So this runs on the CPU. To choose that yourself, set %s=''.", VISIBLE)
    return found.usable
