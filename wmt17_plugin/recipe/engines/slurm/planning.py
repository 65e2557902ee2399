"""The jobs that a run's stages become."""

import shlex
from collections.abc import Sequence

from wmt17_plugin.recipe.engines.slurm.job_list import REPORT, Job
from wmt17_plugin.recipe.settings import Slurm, Training
from wmt17_plugin.recipe.stage import Stage, Task, Work

_WARNING_SECONDS = 60  # before the time limit, when a job requeues itself


def plan_jobs(
    stages: Sequence[Stage], slurm: Slurm, training: Training, reports: bool = True
) -> list[Job]:
    """Each comes after those that it needs. If the run `reports`, a last one does that."""
    jobs: list[Job] = []
    # Early stages first, so that both directions go on where only a few jobs may be queued.
    for stage in sorted(stages, key=lambda stage: len(stage.all_needs)):
        *shares, whole = stage.tasks(slurm.array_size)
        needs = [each.name for each in stages if each in stage.all_needs]
        jobs += [_job(share, needs, slurm, training) for share in shares]
        jobs.append(_job(whole, [share.name for share in shares] or needs, slurm, training))
    if not reports:
        return jobs
    options, needs = ["--output=logs/report.log"], [job.name for job in jobs]
    return [*jobs, Job(REPORT, None, "report .", options, slurm.options, needs)]


def _job(task: Task, needs: list[str], slurm: Slurm, training: Training) -> Job:
    stage, nodes, cores = task.stage.name, 1, slurm.cores
    if task.work is Work.TRAINING:
        nodes, cores = training.nodes, cores * training.processes
    options = [f"--nodes={nodes}", "--ntasks-per-node=1", f"--cpus-per-task={cores}"]
    options += ["--requeue", f"--signal=B:USR1@{_WARNING_SECONDS}"]
    command, index = f"step job {shlex.quote(stage)}", None
    if task.share:
        index, count = task.share
        options.append(f"--output=logs/{stage}.%a.log")
        command += f' --share "$SLURM_ARRAY_TASK_ID/{count}"'
    else:
        options.append(f"--output={task.log}")
    by_work = dict.fromkeys((Work.TRAINING, Work.ADAPTING), slurm.training_options)
    by_work[Work.DECODING] = slurm.decoding_options
    return Job(stage, index, command, options, [*slurm.options, *by_work.get(task.work, ())], needs)
