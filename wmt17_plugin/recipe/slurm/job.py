"""What a Slurm job runs: one stage's script, or a share of it, with its record kept."""

import os
import signal
import time
from pathlib import Path
from typing import Any

from wmt17_plugin.recipe import processes
from wmt17_plugin.recipe.records import Records
from wmt17_plugin.recipe.slurm import commands


def run_job(work: Path, stage_name: str, share: str) -> int:
    """The script's exit status. Every stage resumes, so a job may be requeued at any moment."""
    records, started = Records(work), time.time()
    outputs = [work / output for output in _outputs(stage_name, records.read(stage_name))]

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
        environment = {"OMP_NUM_THREADS": threads, processes.SHARE: share}
        status = processes.start_script(work, stage_name, environment).wait()
    finally:
        processes.stop_all(processes.own_mark())
        if status == 0 and not share:
            records.finish(stage_name, time.time() - started)
        else:
            records.end(stage_name, False, time.time() - started)
    return status if status >= 0 else 128 - status


def _outputs(stage_name: str, record: dict[str, Any]) -> list[str]:
    """Scoring also keeps each epoch's translation, beside the checkpoints."""
    settings = record["settings"]
    by_epoch = (
        f"checkpoints/{stage_name.split('.')[1]}/{run}/{settings['by_epoch']}"
        for run in settings.get("runs", ())
    )
    return [*record["outputs"], *by_epoch]


def _own_job() -> str:
    """One task of an array has the array's id, which would name them all."""
    if task := os.environ.get("SLURM_ARRAY_TASK_ID"):
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{task}"
    return os.environ["SLURM_JOB_ID"]


def _has_grown(output: Path, since: float) -> bool:
    """Whether something that a rerun keeps has been written there."""
    for path in (output, *output.rglob("*")):
        is_scratch = any(
            name.endswith((".partial", ".tmp", ".data-bin")) or name.startswith("in-domain.")
            for name in path.relative_to(output).parts
        )
        try:
            if not is_scratch and path.is_file() and path.stat().st_mtime > since:
                return True
        except FileNotFoundError:
            continue
    return False
