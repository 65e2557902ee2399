"""Running the stages through Slurm: submitting them, and watching until they end."""

import logging
import signal
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.workflow.display import Display, failure, opened
from wmt17_plugin.workflow.records import Records
from wmt17_plugin.workflow.slurm import commands
from wmt17_plugin.workflow.slurm.jobs import Cluster, JobList, Status, Submission, locked, plan_jobs
from wmt17_plugin.workflow.stage import Stage, Task

logger = logging.getLogger(__name__)

_POLL_SECONDS = (1, 60)  # at first, and after an hour: a controller serves many users


def run_on_slurm(work: Path, stages: Sequence[Stage], cluster: Cluster, display: Display) -> None:
    """A failure, Ctrl-C or SIGTERM cancels the jobs. They go on if the terminal is lost."""
    tasks = [task for stage in stages for task in stage.tasks(cluster.array_size)]
    for stage in stages:
        if (how := Records(work).begin(stage)).startswith("starting again"):
            display.announce(stage, how)
    for task in tasks:
        opened(work / task.log).close()
    jobs = JobList.create(work, plan_jobs(stages, cluster))
    jobs.save()
    follower = _Follower(jobs, tasks, display)
    try:
        follower.submit()
    except BaseException:
        follower.cancel()
        raise
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.SIG_DFL)  # which ends us without the clean-up
    try:
        display.say(_describe(follower.jobs, len(stages)))
        if cluster.detach and not follower.can_leave:
            display.say(
                "Staying until Slurm holds two jobs at once, so that each can add the next."
            )
        follower.follow(cluster.detach)
    except (UserError, KeyboardInterrupt, SystemExit):  # not a fault of the terminal or the disk
        follower.cancel()
        raise
    finally:
        display.clear()


def _describe(jobs: JobList, stages: int) -> str:
    place = f"Their logs are in {jobs.work / 'logs'}."
    if not jobs.has_backlog:
        return f"Submitted {stages} stages to Slurm. {place}"
    return (
        f"Slurm takes {len(jobs.submitted)} of the {len(jobs.jobs)} jobs for now. The rest are "
        f"submitted as those end. {place}"
    )


class _Follower:
    def __init__(self, jobs: JobList, tasks: Sequence[Task], display: Display) -> None:
        self.jobs, self._work, self._display = jobs, jobs.work, display
        self.can_leave = False  # whether the jobs can submit the backlog without us
        self._open_tasks = list(tasks)
        self._begun: set[Stage] = set()
        self._refusal: str | None = None

    def submit(self) -> None:
        with locked(self._work):
            self._submit_what_fits([])

    def follow(self, detach: bool) -> None:
        """Return when every stage is finished or, to detach, when we can leave."""
        pauses = _pauses()
        while not (detach and self.can_leave):
            self._look()
            if not (self._open_tasks or detach):
                self.cancel()  # only the report's job can be left, and we write the report
                return
            time.sleep(next(pauses))

    def cancel(self) -> None:
        with locked(self._work):
            ours = self.jobs.submitted  # the last may be missing from the file
            try:
                self.jobs = JobList.load(self._work)
                if self.jobs.has_backlog:  # or a job that ends now would submit more
                    self.jobs.drop_backlog()
            finally:
                commands.cancel(job.id for job in (*ours, *self.jobs.submitted))

    def _look(self) -> None:
        with locked(self._work):
            self.jobs = JobList.load(self._work)
            try:
                queue = self.jobs.queue()
            except UserError as error:  # a busy or restarting controller must not end weeks of work
                logger.warning("%s. Trying again.", error)
                return
            finished = self._finished_tasks(queue)
            if self.jobs.has_backlog:
                self._submit_what_fits(queue)
        self._show(finished, queue)  # outside the lock, since a terminal can block

    def _submit_what_fits(self, queue: Sequence[commands.QueueEntry]) -> None:
        submission = Submission(self.jobs, queue)
        self._refusal = submission.submit_what_fits()
        queued = list(submission.statuses.values()).count(Status.QUEUED)
        # A job still counts against a limit while it submits the next one.
        has_room = queued >= 2 or (queued == 1 and not self._refusal)
        self.can_leave = has_room or not self.jobs.has_backlog

    def _finished_tasks(self, queue: Sequence[commands.QueueEntry]) -> list[Task]:
        """Those that are new. Raise if one has failed."""
        statuses = self.jobs.statuses(queue)
        for name, job in self.jobs.jobs.items():  # a failed job comes before those that need it
            task = next((task for task in self._open_tasks if task.name == name), None)
            if task and statuses[name] is Status.FAILED:
                state = job.state_in(queue) or "no longer listed"
                how = f"as Slurm's job {commands.number_of(job.id)} ({state})"
                raise failure(self._work, task, how)
        return [task for task in self._open_tasks if statuses[task.name] is Status.SUCCEEDED]

    def _show(self, finished: Sequence[Task], queue: Sequence[commands.QueueEntry]) -> None:
        for task in finished:
            self._open_tasks.remove(task)
            self._display.finished(task, Records(self._work).read(task.stage.name)["seconds"])
        jobs = {task: self.jobs.jobs[task.name] for task in self._open_tasks}
        running = [task for task, job in jobs.items() if job.state_in(queue) == "RUNNING"]
        for task in running:
            if task.stage not in self._begun:
                self._begun.add(task.stage)
                number = commands.number_of(jobs[task].id)
                self._display.announce(task.stage, f"running as job {number}")
        ids = {job.id for job in jobs.values()}
        reasons = {e.reason for e in queue if e.job in ids and e.state == "PENDING"}
        notes = []
        if reasons := reasons - {"Dependency"}:
            notes.append(f"waiting in Slurm's queue: {', '.join(sorted(reasons))}")
        if self._refusal and not any(ids):
            notes.append(f"waiting for room in Slurm's queue: {self._refusal.splitlines()[0]}")
        self._display.progress(running, notes)


def _pauses() -> Iterator[float]:
    start, (shortest, longest) = time.monotonic(), _POLL_SECONDS
    while True:
        yield min(longest, shortest + (time.monotonic() - start) / longest)
