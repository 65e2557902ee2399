"""Running the stages through Slurm: submitting them, and watching until they end."""

import logging
import os
import signal
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.recipe import logs
from wmt17_plugin.recipe.config import Config
from wmt17_plugin.recipe.display import StageDisplay, duration
from wmt17_plugin.recipe.records import Records
from wmt17_plugin.recipe.slurm import commands
from wmt17_plugin.recipe.slurm.submission import Submission
from wmt17_plugin.recipe.stage import Stage, Task

logger = logging.getLogger(__name__)

_POLL_SECONDS = (1, 60)  # at first, and after an hour: a controller serves many users


def run_on_slurm(work: Path, config: Config, stages: Sequence[Stage], detach: bool) -> None:
    """A failure, Ctrl-C or SIGTERM cancels the jobs. They go on if the terminal is lost."""
    records, submission = Records(work), Submission(work, config)
    waiting = [stage for stage in stages if not records.is_current(stage)]
    display = StageDisplay(work, stages, len(stages) - len(waiting))
    try:
        submission.submit(waiting)
    except BaseException:
        submission.cancel()
        raise
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.SIG_DFL)  # which ends us without the clean-up
    try:
        display.say(f"Submitted {len(waiting)} stages to Slurm. Their logs are in {work / 'logs'}.")
        if not detach:
            _follow(submission, display)
            submission.cancel()  # only the report's job can be left, and we write the report
    except (UserError, KeyboardInterrupt, SystemExit):  # not a fault of the terminal or the disk
        submission.cancel()
        raise
    finally:
        display.clear()


def _follow(submission: Submission, display: StageDisplay) -> None:
    """Return when every stage is finished. Raise if one fails."""
    records, open_tasks = Records(submission.work), dict(submission.jobs)
    begun: set[Stage] = set()
    for queue in _queues():
        states = {task: _state(task, job, queue) for task, job in open_tasks.items()}
        for task, state in states.items():
            is_forgotten = state is None  # Slurm lists a job for only minutes after its end
            if state == "COMPLETED" or (
                is_forgotten and (task.share or _ended_well(records, task))
            ):
                del open_tasks[task]
                if not task.share:
                    seconds = records.read(task.stage.name)["seconds"]
                    display.announce(task.stage, f"done in {duration(seconds)}")
            elif is_forgotten or state in commands.ENDED:
                how = f"as Slurm's job {open_tasks[task]} ({state or 'no longer listed'})"
                raise logs.failure(submission.work, task, how)
            elif state == "RUNNING" and task.stage not in begun:
                begun.add(task.stage)
                display.announce(task.stage, f"running as job {open_tasks[task]}")
        if not open_tasks:
            return
        running = [task for task, state in states.items() if state == "RUNNING"]
        ours = (entry for entry in queue if entry.job in open_tasks.values())
        reasons = {entry.reason for entry in ours if entry.state == "PENDING"} - {"Dependency"}
        waiting = [f"waiting in Slurm's queue: {', '.join(sorted(reasons))}"] * bool(reasons)
        display.progress(submission.work, running, waiting)


def _queues() -> Iterator[list[commands.QueueEntry]]:
    start, (shortest, longest) = time.monotonic(), _POLL_SECONDS
    while True:
        try:
            yield commands.queue(os.getuid())
        except UserError as error:  # a busy or restarting controller must not end weeks of work
            logger.warning("%s. Trying again.", error)
        time.sleep(min(longest, shortest + (time.monotonic() - start) / longest))


def _state(task: Task, job: str, queue: Sequence[commands.QueueEntry]) -> str | None:
    index = task.share[0] if task.share else None
    return next((entry.state for entry in queue if (entry.job, entry.task) == (job, index)), None)


def _ended_well(records: Records, task: Task) -> bool:
    return bool(records.read(task.stage.name).get("finished"))
