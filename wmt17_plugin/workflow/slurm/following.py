"""Running the stages through Slurm: submitting them, and watching until they end."""

import signal
import time
from collections.abc import Sequence
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.workflow.display import Display, failure, opened
from wmt17_plugin.workflow.records import Records
from wmt17_plugin.workflow.slurm.commands import number_of
from wmt17_plugin.workflow.slurm.jobs import Cluster, JobList, Status, plan_jobs
from wmt17_plugin.workflow.stage import Stage


def run_on_slurm(work: Path, stages: Sequence[Stage], cluster: Cluster, display: Display) -> None:
    """A failure, Ctrl-C or SIGTERM cancels the jobs. They go on if the terminal is lost."""
    follower = _Follower(work, stages, cluster, display)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.SIG_DFL)  # which ends us without the clean-up
    try:
        follower.follow(cluster.detach)
    except (UserError, KeyboardInterrupt, SystemExit):  # not a fault of the terminal or the disk
        follower.jobs.cancel()
        raise
    finally:
        display.clear()


class _Follower:
    """Making one gets the stages' records, their logs and the list of jobs ready."""

    def __init__(
        self, work: Path, stages: Sequence[Stage], cluster: Cluster, display: Display
    ) -> None:
        self._work, self._stages, self._display = work, stages, display
        self._open_tasks = {x.name: x for stage in stages for x in stage.tasks(cluster.array_size)}
        self._begun: set[Stage] = set()
        for stage in stages:
            if (how := Records(work).begin(stage)).startswith("starting again"):
                display.announce(stage, how)
        for task in self._open_tasks.values():
            opened(work / task.log).close()
        self.jobs = JobList(work)
        self.jobs.begin(plan_jobs(stages, cluster))

    def follow(self, detach: bool) -> None:
        """Return when every stage is finished or, to detach, when the jobs can do without us."""
        jobs, started = self.jobs, time.monotonic()
        self._look()
        news = f"Submitted {len(self._stages)} stages to Slurm."
        if jobs.has_backlog:
            news = f"Slurm takes {len(jobs.submitted)} of the {len(jobs.jobs)} jobs for now."
            news += " The rest are submitted as those end."
        self._display.say(f"{news} Their logs are in {self._work / 'logs'}.")
        if detach and self._is_needed_to_submit():
            self._display.say("Staying until Slurm holds two jobs, so that each can add the next.")
        while self._is_needed_to_submit() if detach else self._open_tasks:
            # From a second at first to a minute after an hour, as a controller serves many users.
            time.sleep(min(60, 1 + (time.monotonic() - started) / 60))
            self._look()
        if not detach:
            jobs.cancel()  # only the report's job can be left, and we write the report

    def _is_needed_to_submit(self) -> bool:
        """A job still counts against a limit while it submits the next, so the run needs two."""
        fewest_queued = 2 if self.jobs.refusal else 1
        return self.jobs.has_backlog and len(self.jobs.having(Status.QUEUED)) < fewest_queued

    def _look(self) -> None:
        """Ask Slurm how the jobs are, raise if one has failed, and submit more of the backlog."""
        jobs = self.jobs
        with jobs.locked():
            if not jobs.poll():
                return
            for job in jobs.having(Status.FAILED):  # a failed job comes before those that need it
                if task := self._open_tasks.get(job.name):
                    state = jobs.state(job) or "no longer listed"
                    raise failure(self._work, task, f"as Slurm's job {number_of(job.id)} ({state})")
            jobs.submit_what_fits()
        self._show()  # outside the lock, since a terminal can block

    def _show(self) -> None:
        jobs, running = self.jobs, []
        for name, task in list(self._open_tasks.items()):
            job = jobs.jobs[name]
            if jobs.statuses[name] is Status.SUCCEEDED:
                del self._open_tasks[name]
                self._display.finished(task, Records(self._work).read(job.stage)["seconds"])
            elif jobs.state(job) == "RUNNING":
                running.append(task)
                if task.stage not in self._begun:
                    self._begun.add(task.stage)
                    self._display.announce(task.stage, f"running as job {number_of(job.id)}")
        ids, notes = {jobs.jobs[name].id for name in self._open_tasks}, []
        reasons = {e.reason for e in jobs.queue if e.job in ids and e.state == "PENDING"}
        if reasons := reasons - {"Dependency"}:
            notes.append(f"waiting in Slurm's queue: {', '.join(sorted(reasons))}")
        if jobs.refusal and not any(ids):
            notes.append(f"waiting for room in Slurm's queue: {jobs.refusal.splitlines()[0]}")
        self._display.progress(running, notes)
