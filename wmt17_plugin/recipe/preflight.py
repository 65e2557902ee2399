"""What a run will need, set against what this machine has."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wmt17_plugin.environment.machine import total_memory
from wmt17_plugin.errors import UserError
from wmt17_plugin.recipe.estimates import RECENT_GPU_SLOWNESS, Estimates
from wmt17_plugin.recipe.layout import CORPUS
from wmt17_plugin.workflow.display import duration, size
from wmt17_plugin.workflow.machine import Machine
from wmt17_plugin.workflow.stage import Stage, Work

logger = logging.getLogger(__name__)

_OVERRIDE = "This is an estimate: --skip-checks starts the run anyway."


@dataclass(frozen=True)
class Preflight:
    work: Path
    stages: Sequence[Stage]  # those still to run
    resumed: Sequence[Stage]  # those of them whose outputs stay, and are not set aside
    estimates: Estimates
    corpus_bytes: float
    download_bytes: float
    machine: Machine | None  # None where the stages run elsewhere

    def describe(self) -> list[str]:
        estimates, machine = self.estimates, self.machine
        seconds = sum(map(estimates.core_seconds, self.stages))
        on_gpu = sum(map(estimates.gpu_seconds, self.stages))
        memory = (
            f"{size(max(map(estimates.memory, self.stages), default=0))} for the largest process"
        )
        if machine and machine.gpus:
            needs = (machine.gpu_bytes.get(stage.work, 0) for stage in self.stages)
            memory += f", and {size(max(needs, default=0))} on its GPU"
        time = f"{duration(seconds)} on one CPU core"
        if machine and not machine.gpus and (cores := machine.jobs * machine.threads) > 1:
            time += f", or {duration(seconds / cores)} on {cores}"
        if on_gpu > 3600:
            time += f"; {duration(on_gpu)} on one GPU as fast as the paper's GTX 1080"
            time += f", or {duration(on_gpu * RECENT_GPU_SLOWNESS)} on a recent one"
        return [
            f"Rough estimates, for a model of {estimates.parameters / 1e6:.3g} M parameters:",
            f"  Disk: {size(self._disk_needed())} more, of {size(self._disk_free())} free",
            f"  Memory: {memory}",
            f"  Time: {time}",
        ]

    def check(self) -> None:
        needed, free = self._disk_needed(), self._disk_free()
        if self.stages and needed > free:
            old = self.work / "superseded"
            room = f"Make room, as by deleting {old}" if old.is_dir() else "Make room"
            raise UserError(
                f"The run needs about {size(needed)} more in {self.work}, where {size(free)} are "
                f"free. {room}, or give another --work folder. {_OVERRIDE}"
            )
        if self.machine and self.stages:
            self._check_memory(self.machine)
            self._check_gpus(self.machine)

    def _check_gpus(self, machine: Machine) -> None:
        for stage in self.stages if machine.gpus else ():
            wanted = machine.training_processes if stage.work is Work.TRAINING else 1
            if sum(machine.holds(gpu, [stage.work]) for gpu in machine.gpus) < wanted:
                free = " and ".join(map(size, machine.free_bytes.values()))
                cure = "Free a GPU"
                if stage.work is Work.TRAINING:
                    cure += ", raise training.processes, or set a lower training.max_tokens"
                raise UserError(
                    f"The stage {stage.name} needs about {size(machine.gpu_bytes[stage.work])} on "
                    f"each GPU that it uses, where {free} are free. {cure}. {_OVERRIDE}"
                )

    def _check_memory(self, machine: Machine) -> None:
        def needs(stage: Stage) -> float:
            processes = machine.training_processes if stage.work is Work.TRAINING else 1
            return processes * self.estimates.memory(stage)

        largest, memory = sorted(self.stages, key=needs, reverse=True), total_memory()
        if needs(largest[0]) > memory:
            raise UserError(
                f"The stage {largest[0].name} needs about {size(needs(largest[0]))} of memory, and "
                f"this machine has {size(memory)}. Choose a smaller model or corpus. {_OVERRIDE}"
            )
        if sum(map(needs, largest[: machine.jobs])) > memory:
            logger.warning("%d stages at once may not fit in memory. Lower `jobs`.", machine.jobs)

    def _disk_needed(self) -> float:
        whole = self.corpus_bytes + self.estimates.peak_disk(self.stages)
        paths = {CORPUS, *(output for stage in self.resumed for output in stage.outputs)}
        written = sum(_bytes_in(self.work / path) for path in paths)
        return self.download_bytes + max(0, whole - written)

    def _disk_free(self) -> int:
        work = self.work.resolve()
        return shutil.disk_usage(next(p for p in (work, *work.parents) if p.exists())).free


def _bytes_in(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # a dry run may look at a run in progress
            total += path.lstat().st_size
    return total
