"""Running stages' scripts, side by side where they do not need each other."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from wmt17_plugin.errors import UserError
from wmt17_plugin.recipe import logs
from wmt17_plugin.recipe.display import Display, duration
from wmt17_plugin.recipe.layout import SCRIPTS
from wmt17_plugin.recipe.records import Records
from wmt17_plugin.recipe.stage import Stage
from wmt17_plugin.streaming import available_cores

_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class _Job:
    stage: Stage
    process: "subprocess.Popen[bytes]"
    log: Path
    started: float

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started


class Runner:
    def __init__(self, work: Path, stages: Sequence[Stage], jobs: int, lock: int) -> None:
        self._work, self._stages, self._jobs, self._lock = work, stages, jobs, lock
        self._records = Records(work)
        self._display = Display()
        self._running: list[_Job] = []

    def run(self) -> None:
        """Bring every stage up to date. A failure stops the others, which a rerun resumes."""
        done = {stage for stage in self._stages if self._records.is_current(stage)}
        waiting = [stage for stage in self._stages if stage not in done]
        if done:
            self._display.say(f"{len(done)} of {len(self._stages)} stages are up to date.")
        try:
            while waiting or self._running:
                ready = [stage for stage in waiting if done.issuperset(stage.all_needs)]
                for stage in ready[: self._jobs - len(self._running)]:
                    waiting.remove(stage)
                    self._start(stage)
                self._display.progress(
                    [f"{job.stage.name}: {logs.activity(job.log)}" for job in self._running]
                )
                time.sleep(_POLL_SECONDS)
                for job in [job for job in self._running if job.process.poll() is not None]:
                    self._finish(job)
                    done.add(job.stage)
        finally:
            self._display.clear()
            for job in self._running:
                _stop(job.process)
                self._records.end(job.stage, False, job.seconds)

    def _start(self, stage: Stage) -> None:
        self._say(stage, self._records.begin(stage))
        log = self._work / "logs" / f"{stage.name}.log"
        log.parent.mkdir(exist_ok=True)
        script = SCRIPTS / "phases" / f"{stage.script}.sh"
        with log.open("ab") as stream:
            stream.write(b"== starting\n")
            stream.flush()
            process = subprocess.Popen(
                ["bash", script, self._work.resolve(), *stage.arguments],
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=stream,
                env=self._environment(),
                pass_fds=[self._lock],
            )
        self._running.append(_Job(stage, process, log, time.monotonic()))

    def _finish(self, job: _Job) -> None:
        self._running.remove(job)
        status = job.process.returncode
        self._records.end(job.stage, status == 0, job.seconds)
        if status:
            raise UserError(
                f"The stage {job.stage.name} failed with status {status}:\n"
                f"{logs.failure_cause(job.log)}\n"
                f"Its full log is {job.log}. Run the same command again to go on from there."
            )
        self._say(job.stage, f"done in {duration(job.seconds)}")

    def _say(self, stage: Stage, message: str) -> None:
        number = self._stages.index(stage) + 1
        self._display.say(f"[{number}/{len(self._stages)}] {stage.name}: {message}")

    def _environment(self) -> dict[str, str]:
        # Threads that outnumber the cores slow torch down many times over.
        threads = str(max(1, available_cores() // self._jobs))
        search_path = [str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]
        return {"OMP_NUM_THREADS": threads, **os.environ, "PATH": os.pathsep.join(search_path)}


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """End a script and all that it started."""
    with suppress(psutil.NoSuchProcess):
        script = psutil.Process(process.pid)
        script.suspend()  # so that it starts nothing new
        for child in script.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.kill()
    process.kill()
    process.wait()
