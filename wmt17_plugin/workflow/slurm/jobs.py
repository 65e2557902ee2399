"""A run's Slurm jobs, and submitting them.

WORK/slurm.json lists every job, with the jobs that it must wait for. As many are submitted as the
site allows. The rest are the backlog, which is submitted as others end: by the command that began
the run if it is still there, and otherwise by each job as it finishes.
"""

import fcntl
import logging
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

logger = logging.getLogger(__name__)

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
        """The same as the name of its `Task`."""
        return f"{self.stage}.{self.index}" if self.index else self.stage


def plan_jobs(stages: Sequence[Stage], cluster: Cluster) -> list[Job]:
    """A job for each task of the stages, each after those that it needs."""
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
    command, index, log = f"step job {shlex.quote(stage)}", None, task.log
    if task.array_task:
        (index, count), log = task.array_task, f"logs/{stage}.%a.log"
        command += f' --array-task "$SLURM_ARRAY_TASK_ID/{count}"'
    options += ["--requeue", f"--signal=B:USR1@{_WARNING_SECONDS}", f"--output={log}"]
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
    # Slurm reuses numbers, so the name must match too. The report's job harms no other run.
    ours = [e for e in queue if saved["jobs"].get(e.job) == e.name != f"wmt17.{REPORT}"]
    if live := [entry.job for entry in ours if entry.state not in commands.ENDED]:
        cures = (f"    scancel {' '.join(each)}" for each in commands.scancel_arguments(live))
        problem = f"Another run is using {work}, through Slurm. Wait for it, or stop it with:"
        raise UserError("\n".join([problem, *cures]))


class JobList:
    """A run's jobs, by name and each after those that it needs, and what Slurm last said of them.

    Jobs on several machines share its file, so it is read and changed only inside `locked`.
    """

    def __init__(self, work: Path) -> None:
        self.work = work
        self.jobs: dict[str, Job] = {}
        self._variables: dict[str, str | None] = {}  # of the command that began the run
        self.queue: list[commands.QueueEntry] = []
        self.statuses: dict[str, Status] = {}
        self.refusal: str | None = None  # sbatch's, if it takes no more jobs for now

    def begin(self, jobs: Sequence[Job]) -> None:
        """Replace an earlier run's list with these jobs, of which none is submitted yet."""
        self.jobs = {job.name: job for job in jobs}
        stored = {name: x for name, x in os.environ.items() if name.startswith(_STORED_VARIABLES)}
        self._variables = dict.fromkeys(os.environ) | stored
        self.save()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep the list to ourselves, and read what others have changed in it."""
        path = self.work / JOBS_FILE
        with (self.work / _LOCK_FILE).open("a") as lock:
            with suppress(OSError):  # a file system without locks, of which the run has warned
                fcntl.lockf(lock, fcntl.LOCK_EX)  # unlike flock, it holds across machines on GPFS
            saved = read_json(path, FORMAT_VERSION) if path.exists() else {}
            jobs = (Job(**each) for each in saved.get("plan", ()))
            self.jobs = {job.name: job for job in jobs}
            self._variables = saved.get("variables", {})
            yield

    def save(self) -> None:
        content = {
            "work": str(self.work.resolve()),
            "user": os.getuid(),
            "jobs": {job.id: f"wmt17.{job.stage}" for job in self.submitted},
            "plan": list(map(asdict, self.jobs.values())),
            "variables": self._variables,
        }
        write_json(self.work / JOBS_FILE, content, FORMAT_VERSION)

    @property
    def submitted(self) -> list[Job]:
        return [job for job in self.jobs.values() if job.id]

    @property
    def has_backlog(self) -> bool:
        return not all(job.id for job in self.jobs.values())

    def having(self, status: Status) -> list[Job]:
        return [job for job in self.jobs.values() if self.statuses[job.name] is status]

    def state(self, job: Job) -> str | None:
        """Slurm's own word for it, such as PENDING, or None if Slurm does not list it."""
        return next((e.state for e in self.queue if (e.job, e.task) == (job.id, job.index)), None)

    def poll(self) -> bool:
        """Ask Slurm about the jobs. False if it gives no answer, as when it is restarting."""
        clusters = (commands.cluster_of(job.id) for job in self.submitted)
        try:
            self.queue = commands.queue(os.getuid(), clusters)
        except UserError as error:  # which must not end weeks of work
            logger.warning("%s. Trying again.", error)
            return False
        self.statuses = {}
        for name, job in self.jobs.items():
            status = self._own_status(job)
            has_failed_need = any(self.statuses[need] is Status.FAILED for need in job.needs)
            is_doomed = has_failed_need and status is not Status.SUCCEEDED and name != REPORT
            self.statuses[name] = Status.FAILED if is_doomed else status
        return True

    def _own_status(self, job: Job) -> Status:
        state = self.state(job)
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

    def cancel(self) -> None:
        """Cancel the jobs, after dropping the backlog, so that one that ends now adds no more."""
        known = self.submitted  # an interruption may have kept the last of these from the file
        try:
            with self.locked():
                if self.has_backlog:
                    self.jobs = {job.name: job for job in self.submitted}
                    self.save()
        finally:
            commands.cancel(job.id for job in (*known, *self.submitted))

    def submit_what_fits(self) -> None:
        """Submit from the backlog until Slurm refuses. It follows a `poll`, under the same lock."""
        self.refusal = None
        if not self.having(Status.QUEUED):
            # A job that is done went back into the queue only to try this again. Free its place.
            done = self.having(Status.SUCCEEDED)
            commands.cancel(job.id for job in done if self.state(job) == "PENDING")
        backlog = self.having(Status.UNSUBMITTED)
        for _, group in groupby(backlog, lambda job: (job.stage, job.index is None)):
            tasks = list(group)
            # Slurm can make a job wait only for jobs that it has, on the same cluster.
            needs, cluster = self._open_needs(tasks[0]), _clusters_asked(tasks[0])
            if not all(need.id and _clusters_asked(need) == cluster for need in needs):
                continue
            if self._submit(tasks):
                continue
            # Each task of an array counts against a limit, so some may fit where all do not.
            if len(tasks) == 1 or not all(self._submit([task]) for task in tasks):
                return

    def _open_needs(self, job: Job) -> list[Job]:
        is_open = (Status.UNSUBMITTED, Status.QUEUED)
        return [self.jobs[name] for name in job.needs if self.statuses[name] in is_open]

    def _submit(self, tasks: Sequence[Job]) -> bool:
        """Submit a plain job, or consecutive tasks of an array. False if there is no room yet."""
        job = tasks[0]
        script = (
            f"#!/bin/sh\ncd {shlex.quote(str(self.work.resolve()))} || exit\n"
            f"exec {shlex.join(module_command('wmt17_plugin'))} {job.command}\n"
        )
        # A job that submits another must not pass on its own allocation. On some nodes, only
        # SLURM_CONF leads to the controller.
        names = {*self._variables, "SLURM_CONF"}
        environment = {name: value for name, value in os.environ.items() if name in names}
        environment |= {name: value for name, value in self._variables.items() if value is not None}
        try:
            submitted = commands.submit(self._options(tasks), script, environment)
        except UserError as error:
            if not self._may_pass(job, str(error)):
                cure = f"Check your slurm options for wmt17.{job.stage}."
                raise UserError(f"{error}\n{cure}") from None
            self.refusal = str(error)
            return False
        for task in tasks:
            task.id = submitted
            self.statuses[task.name] = Status.QUEUED
        self.save()
        return True

    def _options(self, tasks: Sequence[Job]) -> list[str]:
        """For sbatch. The user's come after most of ours, and so override those."""
        job, work = tasks[0], self.work.resolve()
        options = [f"--chdir={work}", "--open-mode=append", "--export=ALL", *job.options]
        if job.index:
            options.append(f"--array={job.index}-{tasks[-1].index}")
        after = ":".join(dict.fromkeys(commands.number_of(n.id) for n in self._open_needs(job)))
        if after and job.stage == REPORT:
            options.append(f"--dependency=afterany:{after}")
        elif after:
            options += [f"--dependency=afterok:{after}", "--kill-on-invalid-dep=yes"]
        options += job.user_options
        # Given a choice of clusters, sbatch would choose anew for each job.
        alike = [each for each in self.submitted if _clusters_asked(each) == _clusters_asked(job)]
        if alike and (cluster := commands.cluster_of(alike[0].id)):
            options.append(f"--clusters={cluster}")
        return [*options, f"--job-name=wmt17.{job.stage}"]

    def _may_pass(self, job: Job, refusal: str) -> bool:
        """Whether Slurm may take a refused job once others have ended."""
        has_queued = bool(self.having(Status.QUEUED))
        was_accepted = any(each.user_options == job.user_options for each in self.submitted)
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
