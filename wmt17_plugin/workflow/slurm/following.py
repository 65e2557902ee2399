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
from wmt17_plugin.workflow.stage import Stage, Task


def run_on_slurm(work: Path, stages: Sequence[Stage], cluster: Cluster, display: Display) -> None:
    """A failure, Ctrl-C or SIGTERM cancels the jobs. They go on if the terminal is lost."""
    open_tasks = {task.name: task for stage in stages for task in stage.tasks(cluster.array_size)}
    for stage in stages:
        if (how := Records(work).begin(stage)).startswith("starting again"):
            display.announce(stage, how)
    for task in open_tasks.values():
        opened(work / task.log).close()
    jobs = JobList(work)
    jobs.begin(plan_jobs(stages, cluster))
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.SIG_DFL)  # which ends us without the clean-up
    try:
        _follow(jobs, open_tasks, display, cluster.detach)
    except (UserError, KeyboardInterrupt, SystemExit):  # not a fault of the terminal or the disk
        jobs.cancel()
        raise
    finally:
        display.clear()


def _follow(jobs: JobList, open_tasks: dict[str, Task], display: Display, detach: bool) -> None:
    """Return when no task is left open or, to detach, when the jobs can do without us."""
    started = time.monotonic()
    news = f"Submitted {len({task.stage for task in open_tasks.values()})} stages to Slurm."
    _look(jobs, open_tasks, display)
    if jobs.has_backlog:
        news = f"Slurm takes {len(jobs.submitted)} of the {len(jobs.jobs)} jobs for now."
        news += " The rest are submitted as those end."
    display.say(f"{news} Their logs are in {jobs.work / 'logs'}.")
    if detach and _is_needed_to_submit(jobs):
        display.say("Staying until Slurm holds two jobs, so that each can add the next.")
    while _is_needed_to_submit(jobs) if detach else open_tasks:
        # From a second at first to a minute after an hour, as a controller serves many users.
        time.sleep(min(60, 1 + (time.monotonic() - started) / 60))
        _look(jobs, open_tasks, display)
    if not detach:
        jobs.cancel()  # only the report's job can be left, and we write the report


def _is_needed_to_submit(jobs: JobList) -> bool:
    """A job still counts against a limit while it submits the next, so the run needs two."""
    fewest_queued = 2 if jobs.refusal else 1
    return jobs.has_backlog and len(jobs.having(Status.QUEUED)) < fewest_queued


def _look(jobs: JobList, open_tasks: dict[str, Task], display: Display) -> None:
    """Ask Slurm how the jobs are, raise if one has failed, and submit more of the backlog."""
    with jobs.locked():
        if not jobs.poll():
            return
        for job in jobs.having(Status.FAILED):  # a failed job comes before those that need it
            if task := open_tasks.get(job.name):
                state = jobs.state(job) or "no longer listed"
                raise failure(jobs.work, task, f"as Slurm's job {number_of(job.id)} ({state})")
        jobs.submit_what_fits()
    _show(jobs, open_tasks, display)  # outside the lock, since a terminal can block


def _show(jobs: JobList, open_tasks: dict[str, Task], display: Display) -> None:
    """Tell of each open task, and take those that have succeeded out of `open_tasks`."""
    running = []
    for name, task in list(open_tasks.items()):
        job = jobs.jobs[name]
        if jobs.statuses[name] is Status.SUCCEEDED:
            display.finished(open_tasks.pop(name), Records(jobs.work).read(job.stage)["seconds"])
        elif jobs.state(job) == "RUNNING":
            running.append(task)
            display.announce(task.stage, f"running as job {number_of(job.id)}", topic=task.stage)
    ids, notes = {jobs.jobs[name].id for name in open_tasks}, []
    reasons = {e.reason for e in jobs.queue if e.job in ids and e.state == "PENDING"}
    if reasons := reasons - {"Dependency"}:
        notes.append(f"waiting in Slurm's queue: {', '.join(sorted(reasons))}")
    if jobs.refusal and not any(ids):
        notes.append(f"waiting for room in Slurm's queue: {jobs.refusal.splitlines()[0]}")
    display.progress(running, notes)
