"""Running stages on this machine, side by side where they do not need each other."""

import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wmt17_plugin.workflow import display, processes
from wmt17_plugin.workflow.display import Display
from wmt17_plugin.workflow.machine import Allotment, Machine
from wmt17_plugin.workflow.records import Records
from wmt17_plugin.workflow.stage import Stage, Task

_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class _Job:
    task: Task
    allotment: Allotment
    process: "subprocess.Popen[bytes]"
    started: float

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started


class Runner:
    def __init__(
        self, work: Path, stages: Sequence[Stage], machine: Machine, lock: int, display: Display
    ) -> None:
        """`stages` are those that have to run."""
        self._work, self._machine, self._lock, self._display = work, machine, lock, display
        self._records = Records(work)
        self._waiting = [task for stage in stages for task in stage.tasks(machine.decoders)]
        self._running: list[_Job] = []
        self._begun: dict[Stage, float] = {}

    def run(self) -> None:
        """A failure stops the others, which a rerun resumes."""
        try:
            while self._waiting or self._running:
                self._start_what_fits()
                self._display.progress([job.task for job in self._running])
                time.sleep(_POLL_SECONDS)
                for job in [job for job in self._running if job.process.poll() is not None]:
                    self._finish(job)
        finally:
            processes.stop_all(processes.own_mark())
            self._display.clear()
            for job in self._running:
                job.process.wait()
                with suppress(OSError):  # on a full disk, the first error says more
                    self._records.end(job.task.stage.name, job.seconds)

    def _start_what_fits(self) -> None:
        for task in filter(self._is_ready, list(self._waiting)):
            taken = [(job.task.work, job.allotment) for job in self._running]
            allotment = self._machine.allot(task.work, taken)
            if allotment is None:
                return  # later, smaller tasks must not keep this one waiting
            self._start(task, allotment)

    def _is_ready(self, task: Task) -> bool:
        unfinished = [*self._waiting, *(job.task for job in self._running)]
        waits_for_array = not task.array_task and any(
            each.array_task and each.stage is task.stage for each in unfinished
        )
        return not waits_for_array and task.stage.all_needs.isdisjoint(x.stage for x in unfinished)

    def _start(self, task: Task, allotment: Allotment) -> None:
        stage = task.stage
        if stage not in self._begun:
            self._begun[stage] = time.monotonic()
            self._display.announce(stage, self._records.begin(stage))
        array_task = "/".join(map(str, task.array_task or ()))
        environment = allotment.environment() | {processes.ARRAY_TASK: array_task}
        with display.opened(self._work / task.log) as log:
            process = processes.start_script(self._work, stage.name, environment, log, [self._lock])
        self._waiting.remove(task)
        self._running.append(_Job(task, allotment, process, time.monotonic()))

    def _finish(self, job: _Job) -> None:
        stage, status = job.task.stage, job.process.returncode
        if status:
            raise display.failure(self._work, job.task, f"with status {status}")
        self._running.remove(job)
        self._records.end(stage.name, job.seconds, succeeded=not job.task.array_task)
        self._display.finished(job.task, time.monotonic() - self._begun[stage])
