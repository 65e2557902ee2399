"""A run's Slurm jobs, and submitting them.

WORK/slurm.json lists every job, with the jobs that it must wait for. As many are submitted as the
site allows. The rest are the backlog, which is submitted as others end: by the command that began
the run if it is still there, and otherwise by each job as it finishes.
"""

import fcntl
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from enum import Enum, auto
from itertools import groupby
from pathlib import Path

from wmt17_plugin.environment.machine import module_command
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import read_json, write_json
from wmt17_plugin.workflow.records import Records
from wmt17_plugin.workflow.slurm import commands
from wmt17_plugin.workflow.stage import Stage, Task, Work

JOBS_FILE, FORMAT_VERSION = "slurm.json", 1
REPORT = "report"
_WARNING_SECONDS = 60  # before the time limit, when a job requeues itself
_CLUSTERS_OPTION = re.compile(r"(?:^| )(?:-M ?|--clusters?[= ])(\S+)")
_LOCK_FILE = ".slurm-lock"
# Slurm changes these inside a job. Other variables' values are not stored: they may be secrets.
_STORED_VARIABLES = ("TMPDIR", "CUDA_VISIBLE_DEVICES", "SBATCH_")


@dataclass(frozen=True)
class Cluster:
    """What a run asks of Slurm."""

    cores: int  # for each process
    array_size: int
    options: Sequence[str]  # of sbatch, for every job
    training_options: Sequence[str] = ()
    decoding_options: Sequence[str] = ()
    training_processes: int = 1  # on each node
    training_nodes: int = 1
    reports: bool = False  # whether a last job runs `wmt17 report`
    detach: bool = False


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
        saved = read_json(path, FORMAT_VERSION) if path.exists() else {}
        jobs = [Job(**each) for each in saved.get("plan", ())]
        return cls(work, {job.name: job for job in jobs}, saved.get("variables", {}))

    def save(self) -> None:
        content = {
            "work": str(self.work.resolve()),
            "user": os.getuid(),
            "jobs": {job.id: f"wmt17.{job.stage}" for job in self.submitted},
            "plan": list(map(asdict, self.jobs.values())),
            "variables": self.variables,
        }
        write_json(self.work / JOBS_FILE, content, FORMAT_VERSION)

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


def plan_jobs(stages: Sequence[Stage], cluster: Cluster) -> list[Job]:
    """Each comes after those that it needs."""
    jobs: list[Job] = []
    # Early stages first, so that both directions go on where only a few jobs may be queued.
    for stage in sorted(stages, key=lambda stage: len(stage.all_needs)):
        *array, whole = stage.tasks(cluster.array_size)
        needs = [each.name for each in stages if each in stage.all_needs]
        jobs += [_job(task, needs, cluster) for task in array]
        jobs.append(_job(whole, [task.name for task in array] or needs, cluster))
    if cluster.reports:
        options, needs = ["--output=logs/report.log"], [job.name for job in jobs]
        jobs.append(Job(REPORT, None, "report .", options, [*cluster.options], needs))
    return jobs


def _job(task: Task, needs: list[str], cluster: Cluster) -> Job:
    stage, nodes, cores = task.stage.name, 1, cluster.cores
    if task.work is Work.TRAINING:
        nodes, cores = cluster.training_nodes, cores * cluster.training_processes
    options = [f"--nodes={nodes}", "--ntasks-per-node=1", f"--cpus-per-task={cores}"]
    options += ["--requeue", f"--signal=B:USR1@{_WARNING_SECONDS}"]
    command, index = f"step job {shlex.quote(stage)}", None
    if task.array_task:
        index, count = task.array_task
        options.append(f"--output=logs/{stage}.%a.log")
        command += f' --array-task "$SLURM_ARRAY_TASK_ID/{count}"'
    else:
        options.append(f"--output={task.log}")
    by_work = {Work.TEXT: (), Work.DECODING: cluster.decoding_options}
    user_options = [*cluster.options, *by_work.get(task.work, cluster.training_options)]
    return Job(stage, index, command, options, user_options, needs)


def require_no_jobs(work: Path) -> None:
    """Jobs outlive the command that submitted them, and with it the folder's lock."""
    if not (work / JOBS_FILE).exists():
        return
    saved = read_json(work / JOBS_FILE, FORMAT_VERSION)
    if saved["work"] != str(work.resolve()) or not commands.is_installed():
        return
    queue = commands.queue(saved["user"], map(commands.cluster_of, saved["jobs"]))
    live = [e.job for e in queue if _is_live(e) and saved["jobs"].get(e.job) == e.name]
    if live:
        cures = (f"    scancel {' '.join(each)}" for each in commands.scancel_arguments(live))
        problem = f"Another run is using {work}, through Slurm. Wait for it, or stop it with:"
        raise UserError("\n".join([problem, *cures]))


def _is_live(entry: commands.QueueEntry) -> bool:
    """The report's job harms no other run."""
    return entry.state not in commands.ENDED and entry.name != f"wmt17.{REPORT}"


class Submission:
    """One round of submitting. Whoever makes it holds the list's lock."""

    def __init__(self, jobs: JobList, queue: Sequence[commands.QueueEntry]) -> None:
        self._list, self._queue = jobs, queue
        self.statuses = jobs.statuses(queue)

    def submit_what_fits(self) -> str | None:
        """Slurm's refusal, if it took no more jobs for now."""
        jobs = self._list.jobs.values()
        if Status.QUEUED not in self.statuses.values():
            # A job that is done went back into the queue only to try this again. Free its place.
            done = (job for job in jobs if job.is_done)
            commands.cancel(job.id for job in done if job.state_in(self._queue) == "PENDING")
        backlog = [job for job in jobs if self.statuses[job.name] is Status.UNSUBMITTED]
        for _, group in groupby(backlog, lambda job: (job.stage, job.index is None)):
            tasks = list(group)
            if not self._can_wait_in_queue(tasks[0]):
                continue
            refusal = self._submit(tasks)
            if refusal and len(tasks) > 1:  # each task counts against a limit, and some may fit
                refusal = next(filter(None, (self._submit([task]) for task in tasks)), None)
            if refusal:
                return refusal
        return None

    def _can_wait_in_queue(self, job: Job) -> bool:
        """Slurm can hold it only for jobs that it has, on the same cluster."""
        return all(
            need.id and _clusters_asked(need) == _clusters_asked(job)
            for need in self._open_needs(job)
        )

    def _open_needs(self, job: Job) -> list[Job]:
        is_open = (Status.UNSUBMITTED, Status.QUEUED)
        return [self._list.jobs[name] for name in job.needs if self.statuses[name] in is_open]

    def _submit(self, tasks: Sequence[Job]) -> str | None:
        job, work = tasks[0], self._list.work.resolve()
        script = (
            f"#!/bin/sh\ncd {shlex.quote(str(work))} || exit\n"
            f"exec {shlex.join(module_command('wmt17_plugin'))} {job.command}\n"
        )
        options = [f"--chdir={work}", "--open-mode=append", "--export=ALL", *job.options]
        if job.index:
            options.append(f"--array={job.index}-{tasks[-1].index}")
        # The user's come after ours, and so override them.
        options += [*self._dependency(job), *job.user_options, *self._cluster(job)]
        options.append(f"--job-name=wmt17.{job.stage}")
        try:
            submitted = commands.submit(options, script, self._list.environment())
        except UserError as error:
            if self._may_pass(job, str(error)):
                return str(error)
            cure = f"Check your slurm options for wmt17.{job.stage}."
            raise UserError(f"{error}\n{cure}") from None
        for task in tasks:
            task.id, self.statuses[task.name] = submitted, Status.QUEUED
        self._list.save()
        return None

    def _dependency(self, job: Job) -> list[str]:
        after = ":".join(dict.fromkeys(commands.number_of(n.id) for n in self._open_needs(job)))
        if not after:
            return []
        if job.stage == REPORT:
            return [f"--dependency=afterany:{after}"]
        return [f"--dependency=afterok:{after}", "--kill-on-invalid-dep=yes"]

    def _cluster(self, job: Job) -> list[str]:
        """Given a choice of clusters, sbatch would choose anew for each job."""
        for other in self._list.submitted:
            if commands.cluster_of(other.id) and _clusters_asked(other) == _clusters_asked(job):
                return [f"--clusters={commands.cluster_of(other.id)}"]
        return []

    def _may_pass(self, job: Job, refusal: str) -> bool:
        """Whether Slurm may take a refused job once others have ended."""
        has_queued = Status.QUEUED in self.statuses.values()
        was_accepted = any(each.user_options == job.user_options for each in self._list.submitted)
        if not commands.is_job_limit(refusal):
            return has_queued and was_accepted  # a site's own plugin words its limit as it likes
        if has_queued or was_accepted:
            return True
        # Sites close an account by a limit of 0.
        queue = commands.queue(os.getuid(), [_clusters_asked(job)])
        return any(entry.state not in commands.ENDED for entry in queue)


def _clusters_asked(job: Job) -> str:
    names: list[str] = _CLUSTERS_OPTION.findall(" ".join(job.user_options))
    return names[-1] if names else ""
