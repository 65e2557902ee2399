"""WORK/slurm.json: a run's jobs, both those that Slurm has and those still to be submitted."""

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from enum import Enum, auto
from pathlib import Path

from wmt17_plugin.io.storage import read_json, write_json
from wmt17_plugin.recipe.engines.slurm import commands
from wmt17_plugin.recipe.layout import WORK_FORMAT_VERSION
from wmt17_plugin.recipe.records import Records

JOBS_FILE = "slurm.json"
REPORT = "report"
_LOCK_FILE = ".slurm-lock"
# Slurm changes these inside a job. Other variables' values are not stored: they may be secrets.
_STORED_VARIABLES = ("TMPDIR", "CUDA_VISIBLE_DEVICES", "SBATCH_")


class Status(Enum):
    UNSUBMITTED = auto()
    QUEUED = auto()  # or running
    SUCCEEDED = auto()
    FAILED = auto()  # or a job that it needs has


@dataclass
class Job:
    """A plain job, or one task of an array."""

    stage: str
    index: int | None  # in its array
    command: str  # wmt17's arguments, for a shell
    options: list[str]
    user_options: list[str]
    needs: list[str]  # the names of earlier jobs
    id: str = ""  # once it is submitted
    is_done: bool = False  # noted by the job itself, while there is a backlog: Slurm soon forgets

    @property
    def name(self) -> str:
        """As its `Task`'s."""
        return f"{self.stage}.{self.index}" if self.index else self.stage

    def state_in(self, queue: Sequence[commands.QueueEntry]) -> str | None:
        """None if Slurm does not list it."""
        return next((e.state for e in queue if (e.job, e.task) == (self.id, self.index)), None)


@dataclass
class JobList:
    work: Path
    jobs: dict[str, Job]  # by name, each after those that it needs
    variables: dict[str, str | None]  # the environment of the command that began the run

    @classmethod
    def create(cls, work: Path, jobs: Sequence[Job]) -> "JobList":
        variables = {
            name: value if name.startswith(_STORED_VARIABLES) else None
            for name, value in os.environ.items()
        }
        return cls(work, {job.name: job for job in jobs}, variables)

    @classmethod
    def load(cls, work: Path) -> "JobList":
        path = work / JOBS_FILE
        saved = read_json(path, WORK_FORMAT_VERSION) if path.exists() else {}
        jobs = [Job(**each) for each in saved.get("plan", ())]  # the first release stored none
        return cls(work, {job.name: job for job in jobs}, saved.get("variables", {}))

    def save(self) -> None:
        content = {
            "work": str(self.work.resolve()),
            "user": os.getuid(),
            "jobs": {job.id: f"wmt17.{job.stage}" for job in self.submitted},
            "plan": list(map(asdict, self.jobs.values())),
            "variables": self.variables,
        }
        write_json(self.work / JOBS_FILE, content, WORK_FORMAT_VERSION)

    @property
    def submitted(self) -> list[Job]:
        return [job for job in self.jobs.values() if job.id]

    @property
    def has_backlog(self) -> bool:
        return not all(job.id for job in self.jobs.values())

    def drop_backlog(self) -> None:
        self.jobs = {job.name: job for job in self.submitted}
        self.save()

    def environment(self) -> dict[str, str]:
        """For sbatch. A job that submits another must not pass on its own allocation."""
        names = {*self.variables, "SLURM_CONF"}  # on some nodes, only that leads to the controller
        inherited = {name: value for name, value in os.environ.items() if name in names}
        return inherited | {k: v for k, v in self.variables.items() if v is not None}

    def queue(self) -> list[commands.QueueEntry]:
        return commands.queue(os.getuid(), (commands.cluster_of(job.id) for job in self.submitted))

    def statuses(self, queue: Sequence[commands.QueueEntry]) -> dict[str, Status]:
        found: dict[str, Status] = {}
        for name, job in self.jobs.items():
            found[name] = self._own_status(job, job.state_in(queue))
            has_failed_need = any(found[need] is Status.FAILED for need in job.needs)
            if has_failed_need and found[name] is not Status.SUCCEEDED and name != REPORT:
                found[name] = Status.FAILED
        return found

    def _own_status(self, job: Job, state: str | None) -> Status:
        if not job.id:
            return Status.UNSUBMITTED
        if job.is_done or state == "COMPLETED":
            return Status.SUCCEEDED
        if state is not None:
            return Status.FAILED if state in commands.ENDED else Status.QUEUED
        # Slurm lists a job for only minutes after its end. An array's task leaves no record, but
        # without a backlog the job that joins the array is there to fail with it.
        if job.index:
            return Status.FAILED if self.has_backlog else Status.SUCCEEDED
        is_finished = Records(self.work).read(job.stage).get("finished")
        return Status.SUCCEEDED if is_finished else Status.FAILED


@contextmanager
def locked(work: Path) -> Iterator[None]:
    """For changing the list, which jobs on several machines may want at once."""
    with (work / _LOCK_FILE).open("a") as lock:
        with suppress(OSError):  # a file system without locks, of which the run has warned
            fcntl.lockf(lock, fcntl.LOCK_EX)  # unlike flock, it holds across machines on GPFS too
        yield
