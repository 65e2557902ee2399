"""What a Slurm job runs: one stage's script, or one task of its array, with its record kept."""

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from wmt17_plugin.environment.machine import survey
from wmt17_plugin.errors import UserError
from wmt17_plugin.workflow import processes
from wmt17_plugin.workflow.records import Records
from wmt17_plugin.workflow.slurm import commands
from wmt17_plugin.workflow.slurm.jobs import JobList, Status

_PAUSES = (0, 1, 2, 5, 10)  # seconds before each try, for an ended job to leave the queue
_MOST_RESTARTS = 1000  # Slurm holds a requeued job for two minutes, so this is over a day


def main(stage_name: str, /, array_task: str = "") -> None:
    """Run a stage of the current work folder as a Slurm job. `array_task` is I/N."""
    sys.exit(run_job(Path(), stage_name, array_task))


def run_job(work: Path, stage_name: str, array_task: str) -> int:
    """The script's exit status. Every stage resumes, so a job may be requeued at any moment."""
    name = f"{stage_name}.{array_task.partition('/')[0]}" if array_task else stage_name
    jobs = JobList(work)
    with jobs.locked():
        job = jobs.jobs.get(name)
    own_number = _own_job().partition("_")[0]
    if job and own_number and own_number != commands.number_of(job.id):
        # As when Slurm took a job, but its answer did not reach sbatch in time.
        raise UserError(f"The run has another job for {name}, so job {own_number} does nothing.")
    status = 0 if job and job.is_done else _run_script(work, stage_name, array_task)
    if job and status == 0:
        _hand_over(jobs, name)
    return status


def _hand_over(jobs: JobList, name: str) -> None:
    """Submit more of the backlog. The run's last job in the queue must not leave until it has."""
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)  # the time limit's warning: the work is done
    for pause in _PAUSES:
        time.sleep(pause)
        with jobs.locked():
            if not jobs.has_backlog:
                return
            jobs.jobs[name].is_done = True
            jobs.save()
            if not jobs.poll():
                continue
            try:
                jobs.submit_what_fits()
            except UserError:  # any job that is queued will try again, and so will we for a while
                if pause == _PAUSES[-1] and not jobs.having(Status.QUEUED):
                    raise
        if jobs.having(Status.QUEUED) or not jobs.having(Status.UNSUBMITTED):
            return
    if int(os.environ.get("SLURM_RESTART_COUNT", "0")) >= _MOST_RESTARTS:
        raise UserError("Slurm takes no further job. Run the same command again to go on.")
    print("Slurm takes no further job yet: going back into the queue, to try again.", flush=True)
    commands.requeue(_own_job())


def _run_script(work: Path, stage_name: str, array_task: str) -> int:
    if os.environ.get("SLURM_JOB_GPUS") and (problems := survey().problems()):
        raise UserError(f"This job was given a GPU, but {problems[0]}")
    records, started = Records(work), time.time()
    record = records.read(stage_name)
    outputs = [work / path for path in (*record["outputs"], *record["caches"])]

    def at_time_limit(*_: object) -> None:
        # A job that saves nothing within its limit would go round for ever.
        if any(_has_grown(output, started) for output in outputs):
            print("The time limit is near: going back into the queue.", flush=True)
            commands.requeue(_own_job())
        else:
            print("Error: the time limit is near, and nothing was saved. Raise --time.", flush=True)

    signal.signal(signal.SIGUSR1, at_time_limit)
    threads = os.environ.get("SLURM_CPUS_PER_TASK", "1")
    status = None
    try:
        environment = {"OMP_NUM_THREADS": threads, processes.ARRAY_TASK: array_task}
        status = processes.start_script(work, stage_name, environment).wait()
    finally:
        processes.stop_all(processes.own_mark())
        records.end(stage_name, time.time() - started, succeeded=status == 0 and not array_task)
    return status if status >= 0 else 128 - status


def _own_job() -> str:
    """This job's name for scontrol. The id of an array's last task would name the whole array."""
    if task := os.environ.get("SLURM_ARRAY_TASK_ID"):
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{task}"
    return os.environ.get("SLURM_JOB_ID", "")


def _has_grown(output: Path, since: float) -> bool:
    """Whether something that a rerun keeps has been written there."""
    for path in (output, *output.rglob("*")):
        is_scratch = any(x.endswith((".partial", ".tmp")) for x in path.relative_to(output).parts)
        with suppress(FileNotFoundError):
            if not is_scratch and path.is_file() and path.stat().st_mtime > since:
                return True
    return False
