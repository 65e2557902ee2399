"""This machine's cores, GPUs and memory, and how a run shares them out."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from wmt17_plugin.environment.machine import VISIBLE, total_memory, usable_gpus
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.streaming import available_cores
from wmt17_plugin.workflow.stage import Work

_MEMORY_FOR_DECODERS = 0.7  # the rest is for their pipes, and for the other direction's training
_MARGIN_FOR_SHARING = 1.3  # a GPU: each process's allocator keeps more than it uses


def count_gpus(at_least: int) -> int:
    """The number that torch can use. If there are any, each of so many processes needs one."""
    return len(_gpus_for(at_least))


def _gpus_for(processes: int) -> dict[str, int]:
    """The free bytes of each, by its name."""
    if 0 < len(gpus := usable_gpus()) < processes:
        raise UserError(
            f"training.processes is {processes}, but each needs a GPU of its own, and there are "
            f"{len(gpus)}. Lower it, or ask for more GPUs."
        )
    return {gpu.name: gpu.free_bytes for gpu in gpus}


@dataclass(frozen=True)
class Allotment:
    cores: int
    gpus: tuple[str, ...]

    def environment(self) -> dict[str, str]:
        # Threads that outnumber the cores slow torch down many times over.
        return {"OMP_NUM_THREADS": str(self.cores), VISIBLE: ",".join(self.gpus)}


@dataclass(frozen=True)
class Machine:
    jobs: int  # whole stages at once
    threads: int  # for each
    decoders: int  # processes that decode at once, on one core each, which wastes the least
    gpus: tuple[str, ...] = ()
    training_processes: int = 1
    free_bytes: Mapping[str, float] = field(default_factory=dict)  # on each GPU
    gpu_bytes: Mapping[Work, float] = field(default_factory=dict)  # that a process needs of one

    @classmethod
    def detect(
        cls,
        jobs: int | None,
        directions: int,
        processes: int,
        decoder_bytes: float,
        gpu_bytes: Mapping[Work, float] | None = None,
        on_cpu: bool = False,
    ) -> "Machine":
        """`jobs` is the user's choice, and `processes` are those of one training."""
        cores, gpus = available_cores(), {} if on_cpu else _gpus_for(processes)
        room = max(1, (len(gpus) if gpus and processes > 1 else cores) // processes)
        jobs = jobs or min(directions, room)
        own_choice = os.environ.get("OMP_NUM_THREADS", "")
        threads = max(1, int(own_choice) if own_choice.isdecimal() else cores // jobs)
        decoders = min(jobs * threads, max(len(gpus), jobs)) if gpus else jobs * threads
        decoders = max(1, min(decoders, int(_MEMORY_FOR_DECODERS * total_memory() / decoder_bytes)))
        return cls(jobs, threads, decoders, tuple(gpus), processes, gpus, gpu_bytes or {})

    def allot(self, work: Work, taken: list[tuple[Work, Allotment]]) -> Allotment | None:
        """What one more process gets beside those that run, or None if it has to wait."""
        cores = 1 if work is Work.DECODING else self.threads
        if cores + sum(each.cores for _, each in taken) > self.jobs * self.threads:
            return None
        if work is Work.DECODING and [kind for kind, _ in taken].count(work) >= self.decoders:
            return None
        wanted = {Work.TEXT: 0, Work.TRAINING: self.training_processes}.get(work, 1)
        users = {gpu: [kind for kind, each in taken if gpu in each.gpus] for gpu in self.gpus}
        roomy = [gpu for gpu in self.gpus if self.holds(gpu, [work, *users[gpu]])]
        if sum(self.holds(gpu, [work]) for gpu in self.gpus) < wanted:  # under --skip-checks
            roomy = [gpu for gpu in self.gpus if not users[gpu]]
        if self.gpus and len(roomy) < wanted:
            return None
        return Allotment(cores, tuple(sorted(roomy, key=lambda gpu: len(users[gpu]))[:wanted]))

    def holds(self, gpu: str, processes: list[Work]) -> bool:
        """fairseq would skip the batches that do not fit, and go on."""
        needed = sum(self.gpu_bytes.get(work, 0) for work in processes)
        margin = _MARGIN_FOR_SHARING if len(processes) > 1 else 1
        return margin * needed <= self.free_bytes.get(gpu, math.inf)
