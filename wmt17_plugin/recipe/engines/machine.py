"""This machine's cores, GPUs and memory, and how a run shares them out."""

import os
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from wmt17_plugin.environment.interpreter import code_command
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.streaming import available_cores
from wmt17_plugin.recipe.stage import Work

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_MEMORY_FOR_DECODERS = 0.7  # the rest is for their pipes, and for the other direction's training


def usable_gpus() -> list[str]:
    """Those that torch can use, named as CUDA_VISIBLE_DEVICES names them."""
    if shutil.which("nvidia-smi") is None:  # which saves starting torch
        return []
    question = "import torch; print(torch.cuda.device_count())"
    answer = subprocess.run(code_command(question), capture_output=True, check=True)
    count, visible = int(answer.stdout.split()[-1]), os.environ.get("CUDA_VISIBLE_DEVICES")
    return (visible.split(",") if visible else list(map(str, range(count))))[:count]


def require_a_gpu_each(processes: int, gpus: int) -> None:
    if 0 < gpus < processes:
        raise UserError(
            f"training.processes is {processes}, but each needs a GPU of its own, and there are "
            f"{gpus}. Lower it, or ask for more GPUs."
        )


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


@dataclass(frozen=True)
class Allotment:
    cores: int
    gpus: tuple[str, ...]

    def environment(self) -> dict[str, str]:
        # Threads that outnumber the cores slow torch down many times over.
        variables = {"OMP_NUM_THREADS": str(self.cores)}
        return variables | ({"CUDA_VISIBLE_DEVICES": ",".join(self.gpus)} if self.gpus else {})


@dataclass(frozen=True)
class Machine:
    jobs: int  # whole stages at once
    threads: int  # for each
    decoders: int  # processes that decode at once, on one core each, which wastes the least
    gpus: tuple[str, ...] = ()
    training_processes: int = 1

    @classmethod
    def detect(
        cls, jobs: int | None, directions: int, processes: int, decoder_bytes: float
    ) -> "Machine":
        """`jobs` is the user's choice, and `processes` are those of one training."""
        cores, gpus = available_cores(), usable_gpus()
        require_a_gpu_each(processes, len(gpus))
        room = max(1, (len(gpus) if gpus and processes > 1 else cores) // processes)
        jobs = jobs or min(directions, room)
        own_choice = os.environ.get("OMP_NUM_THREADS", "")
        threads = max(1, int(own_choice) if own_choice.isdecimal() else cores // jobs)
        decoders = min(jobs * threads, max(len(gpus), jobs) if gpus else jobs * threads)
        decoders = max(1, min(decoders, int(_MEMORY_FOR_DECODERS * total_memory() / decoder_bytes)))
        return cls(jobs, threads, decoders, tuple(gpus), processes)

    def allot(self, work: Work, taken: list[tuple[Work, Allotment]]) -> Allotment | None:
        """What one more process gets beside those that run, or None if it has to wait."""
        cores = 1 if work is Work.DECODING else self.threads
        if cores + sum(each.cores for _, each in taken) > self.jobs * self.threads:
            return None
        if work is Work.DECODING and [kind for kind, _ in taken].count(work) >= self.decoders:
            return None
        load = Counter(gpu for _, each in taken for gpu in each.gpus)
        wanted = {Work.TEXT: 0, Work.TRAINING: self.training_processes}.get(work, 1)
        return Allotment(cores, tuple(sorted(self.gpus, key=load.__getitem__)[:wanted]))
