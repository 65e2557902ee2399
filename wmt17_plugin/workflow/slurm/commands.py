"""Slurm's own commands. A job is named as `sbatch --parsable` names it: ID, or ID;CLUSTER."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from wmt17_plugin.errors import UserError

# From any other state, a job may still run.
ENDED = {"COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY"}
ENDED |= {"NODE_FAIL", "PREEMPTED", "BOOT_FAIL", "DEADLINE"}  # by no fault of the job's
# A user's variables that would hide our jobs, spare them, or change what they are. sbatch keeps
# the others, such as SBATCH_ACCOUNT, and our options override the rest. The last is a parent
# job's, and would make a plain job take itself for a task of an array.
_HARMFUL_VARIABLES = re.compile(
    r"(SQUEUE|SCANCEL|SCONTROL)_\w+|SBATCH_(WAIT|ARRAY_INX|ERROR|INPUT|NO_REQUEUE)|SLURM_ARRAY_\w+"
)


class QueueEntry(NamedTuple):
    job: str  # of the whole array, for one of its tasks
    task: int | None
    name: str
    state: str
    reason: str


def number_of(job: str) -> str:
    return job.partition(";")[0]


def cluster_of(job: str) -> str:
    """The cluster that has the job, or "" for the default one."""
    return job.partition(";")[2]


def is_installed() -> bool:
    return shutil.which("sbatch") is not None


def require_slurm(work: Path) -> None:
    if {"%", "\\"} & set(path := str(work.resolve())):
        raise UserError(f"Slurm reads % and \\ in {path} as a pattern. Rename the folder.")
    if not is_installed():
        raise UserError(
            "There is no sbatch here. Run this on a cluster's login node, or with the local engine."
        )


def submit(options: Sequence[str], script: str, environment: Mapping[str, str]) -> str:
    """Submit the script, and return its job."""
    output = _call(["sbatch", "--parsable", *options], script, environment)
    # A site's wrapper may print notices around it.
    jobs: list[str] = re.findall(r"^(?:Submitted batch job )?(\d+(?:;\S+)?)\s*$", output, re.M)
    if not jobs:
        raise UserError(f"sbatch gave no job's number, but: {output.strip()}")
    return jobs[-1]


def is_job_limit(refusal: str) -> bool:
    """Whether sbatch's error says that there are too many jobs, and not that one is wrong."""
    if re.search("(?i)SubmitJob|too many .*jobs|temporarily", refusal):
        return True
    # Slurm says this of every policy, after a line such as QOSMaxWallDurationPerJobLimit.
    return "job submit limit" in refusal and not re.search(r"\b(QOS|Assoc|Max)[A-Z]", refusal)


def queue(user: int, clusters: Iterable[str]) -> list[QueueEntry]:
    """A user's jobs, with those that ended in the last minutes."""
    options = ["--noheader", "--array", "--all", "--states=all", f"--user={user}"]
    entries = []
    for cluster in sorted(set(clusters)):
        output = _call(["squeue", *_on(cluster), *options, "--format=%F|%K|%T|%r|%j"])
        rows = (line.split("|", 4) for line in output.splitlines() if line.count("|") >= 4)
        for number, task, state, reason, name in rows:
            job = f"{number};{cluster}" if cluster else number
            index = int(task) if task.isdecimal() else None
            entries.append(QueueEntry(job, index, name, state, reason))
    return entries


def cancel(jobs: Iterable[str]) -> None:
    for arguments in scancel_arguments(jobs):
        _call(["scancel", "--quiet", *arguments])


def scancel_arguments(jobs: Iterable[str]) -> list[list[str]]:
    """The arguments of one call of scancel for each cluster."""
    numbers: dict[str, set[str]] = {}
    for job in jobs:
        numbers.setdefault(cluster_of(job), set()).add(number_of(job))
    return [[*_on(cluster), *sorted(each, key=int)] for cluster, each in numbers.items()]


def requeue(job: str) -> None:
    """From inside the job, and so on this cluster, whichever others the user has named."""
    environment = {name: value for name, value in os.environ.items() if name != "SLURM_CLUSTERS"}
    _call(["scontrol", "requeue", job], "", environment)


def _on(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def _call(
    command: Sequence[str], stdin: str = "", environment: Mapping[str, str] = os.environ
) -> str:
    # In a session of its own, so that Ctrl-C cannot hide a job that was submitted.
    result = subprocess.run(
        command,
        input=stdin,
        env={k: v for k, v in environment.items() if not _HARMFUL_VARIABLES.fullmatch(k)},
        capture_output=True,
        errors="surrogateescape",
        check=False,
        start_new_session=True,
    )
    if result.returncode:
        raise UserError(f"{command[0]} failed: {result.stderr.strip()}")
    return result.stdout
