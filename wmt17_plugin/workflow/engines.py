"""Bringing a work folder's stages up to date, on this machine or on Slurm.

The engine for this machine is here too. It runs stages side by side where they do not need each
other, as far as the cores and GPUs allow.
"""

import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from wmt17_plugin.io.storage import remove_leftovers
from wmt17_plugin.workflow import processes
from wmt17_plugin.workflow.display import Display, failure, opened
from wmt17_plugin.workflow.lock import locked
from wmt17_plugin.workflow.machine import Allotment, Machine
from wmt17_plugin.workflow.records import Records
from wmt17_plugin.workflow.scripts import write_settings
from wmt17_plugin.workflow.slurm.following import run_on_slurm
from wmt17_plugin.workflow.slurm.jobs import Cluster, require_no_jobs
from wmt17_plugin.workflow.stage import Stage, Task

_POLL_SECONDS = 0.1

Engine = Machine | Cluster


class Folder(NamedTuple):
    """A work folder that this process holds."""

    path: Path
    lock: int  # a file descriptor


@contextmanager
def holding(work: Path) -> Iterator[Folder]:
    """Keep the folder to ourselves, and clear away what a killed run was writing."""
    with locked(work) as lock:
        require_no_jobs(work)
        remove_leftovers(work)
        yield Folder(work, lock)


def run(folder: Folder, stages: Sequence[Stage], engine: Engine) -> None:
    """Run those of the stages that are out of date. Each comes after those that it needs."""
    work, records, display = folder.path, Records(folder.path), Display(folder.path, stages)
    waiting = [stage for stage in stages if not records.is_current(stage)]
    if up_to_date := len(stages) - len(waiting):
        display.say(f"{up_to_date} of {len(stages)} stages are up to date.")
    write_settings(work, stages)
    if isinstance(engine, Machine):
        Runner(work, waiting, engine, folder.lock, display).run()
    elif waiting:
        run_on_slurm(work, waiting, engine, display)


class _Job(NamedTuple):
    allotment: Allotment
    process: "subprocess.Popen[bytes]"
    started: float


class Runner:
    """The engine for this machine. Its `stages` are those that have to run."""

    def __init__(
        self, work: Path, stages: Sequence[Stage], machine: Machine, lock: int, display: Display
    ) -> None:
        self._work, self._machine, self._lock, self._display = work, machine, lock, display
        self._records = Records(work)
        self._waiting = [task for stage in stages for task in stage.tasks(machine.decoders)]
        self._running: dict[Task, _Job] = {}
        self._begun: dict[Stage, float] = {}

    def run(self) -> None:
        """A failure stops the other stages, which a rerun resumes."""
        try:
            while self._waiting or self._running:
                self._start_what_fits()
                self._display.progress(list(self._running))
                time.sleep(_POLL_SECONDS)
                self._finish_what_has_ended()
        finally:
            processes.stop_all(processes.own_mark())
            self._display.clear()
            for task, job in self._running.items():
                job.process.wait()
                with suppress(OSError):  # on a full disk, the first error says more
                    self._records.end(task.stage.name, time.monotonic() - job.started)

    def _start_what_fits(self) -> None:
        unfinished = [*self._waiting, *self._running]
        for task in [each for each in self._waiting if not any(map(each.waits_for, unfinished))]:
            taken = [(other.work, job.allotment) for other, job in self._running.items()]
            allotment = self._machine.allot(task.work, taken)
            if allotment is None:
                return  # later, smaller tasks must not keep this one waiting
            self._start(task, allotment)

    def _start(self, task: Task, allotment: Allotment) -> None:
        stage = task.stage
        if stage not in self._begun:
            self._begun[stage] = time.monotonic()
            self._display.announce(stage, self._records.begin(stage))
        array_task = "/".join(map(str, task.array_task or ()))
        environment = allotment.environment() | {processes.ARRAY_TASK: array_task}
        with opened(self._work / task.log) as log:
            process = processes.start_script(self._work, stage.name, environment, log, [self._lock])
        self._waiting.remove(task)
        self._running[task] = _Job(allotment, process, time.monotonic())

    def _finish_what_has_ended(self) -> None:
        for task, job in list(self._running.items()):
            if status := job.process.poll():
                raise failure(self._work, task, f"with status {status}")
            if status == 0:
                del self._running[task]
                seconds = time.monotonic() - job.started
                self._records.end(task.stage.name, seconds, succeeded=not task.array_task)
                self._display.finished(task, time.monotonic() - self._begun[task.stage])
