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
        _run_here(folder, waiting, engine, display)
    elif waiting:
        run_on_slurm(work, waiting, engine, display)


class _Job(NamedTuple):
    allotment: Allotment
    process: "subprocess.Popen[bytes]"
    started: float


def _run_here(folder: Folder, stages: Sequence[Stage], machine: Machine, display: Display) -> None:
    """A failure stops the other stages, which a rerun resumes."""
    work, records = folder.path, Records(folder.path)
    waiting = [task for stage in stages for task in stage.tasks(machine.decoders)]
    running: dict[Task, _Job] = {}
    begun: dict[Stage, float] = {}

    def start(task: Task, allotment: Allotment) -> None:
        stage = task.stage
        if stage not in begun:
            begun[stage] = time.monotonic()
            display.announce(stage, records.begin(stage))
        array_task = "/".join(map(str, task.array_task or ()))
        environment = allotment.environment() | {processes.ARRAY_TASK: array_task}
        with opened(work / task.log) as log:
            process = processes.start_script(work, stage.name, environment, log, [folder.lock])
        waiting.remove(task)
        running[task] = _Job(allotment, process, time.monotonic())

    def finish(task: Task) -> None:
        if status := running[task].process.returncode:
            raise failure(work, task, f"with status {status}")
        seconds = time.monotonic() - running.pop(task).started
        records.end(task.stage.name, seconds, succeeded=not task.array_task)
        display.finished(task, time.monotonic() - begun[task.stage])

    try:
        while waiting or running:
            unfinished = [*waiting, *running]
            for task in [each for each in waiting if not any(map(each.waits_for, unfinished))]:
                taken = [(other.work, job.allotment) for other, job in running.items()]
                if not (allotment := machine.allot(task.work, taken)):
                    break  # later, smaller tasks must not keep this one waiting
                start(task, allotment)
            display.progress(list(running))
            time.sleep(_POLL_SECONDS)
            for task in [each for each, job in running.items() if job.process.poll() is not None]:
                finish(task)
    finally:
        processes.stop_all(processes.own_mark())
        display.clear()
        for task, job in running.items():
            job.process.wait()
            with suppress(OSError):  # on a full disk, the first error says more
                records.end(task.stage.name, time.monotonic() - job.started)
