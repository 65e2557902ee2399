"""Slurm's own commands."""

import shutil
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from wmt17_plugin.errors import UserError

# From any other state, a job may still run.
ENDED = (
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY"),
    *("NODE_FAIL", "PREEMPTED", "BOOT_FAIL", "DEADLINE"),
)


@dataclass(frozen=True)
class QueueEntry:
    job: str  # of the whole array, for one of its tasks
    task: int | None
    name: str
    state: str
    reason: str


def is_installed() -> bool:
    return shutil.which("sbatch") is not None


def require_slurm(work: Path) -> None:
    if {"%", "\\"} & set(str(work.resolve())):
        raise UserError(
            f"Slurm reads % and \\ in {work.resolve()} as a pattern. Rename the folder."
        )
    if not is_installed():
        raise UserError(
            "There is no sbatch here. Run this on a cluster's login node, or --set engine=local."
        )


def submit(options: Sequence[str], script: str) -> str:
    """The job's id."""
    return _call(["sbatch", "--parsable", *options], script).split()[-1].partition(";")[0]


def queue(user: int) -> list[QueueEntry]:
    """A user's jobs, with those that ended in the last minutes."""
    options = ["--noheader", "--array", "--all", "--states=all", f"--user={user}"]
    lines = _call(["squeue", *options, "--format=%F|%K|%T|%r|%j"]).splitlines()
    return [
        QueueEntry(job, int(task) if task.isdecimal() else None, name, state, reason)
        for job, task, state, reason, name in (x.split("|", 4) for x in lines if x.count("|") >= 4)
    ]


def cancel(jobs: Iterable[str]) -> None:
    if ids := list(jobs):
        _call(["scancel", "--quiet", *ids])


def requeue(job: str) -> None:
    _call(["scontrol", "requeue", job])


def _call(command: Sequence[str], stdin: str = "") -> str:
    # In a session of its own, so that Ctrl-C cannot hide a job that was submitted.
    result = subprocess.run(
        command,
        input=stdin,
        capture_output=True,
        errors="surrogateescape",
        check=False,
        start_new_session=True,
    )
    if result.returncode:
        raise UserError(f"{command[0]} failed: {result.stderr.strip()}")
    return result.stdout
