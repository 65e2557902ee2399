"""Submitting a run's stages at once, each job waiting for those that it needs."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.recipe import logs
from wmt17_plugin.recipe.config import Config
from wmt17_plugin.recipe.layout import WORK_FORMAT_VERSION
from wmt17_plugin.recipe.records import Records
from wmt17_plugin.recipe.slurm import commands
from wmt17_plugin.recipe.stage import Stage, Task
from wmt17_plugin.storage import read_json, write_json

JOBS_FILE = "slurm.json"
_WARNING_SECONDS = 60  # before the time limit, when a job requeues itself


def require_no_jobs(work: Path) -> None:
    """Jobs outlive the command that submitted them, and with it the folder's lock."""
    if not (work / JOBS_FILE).exists():
        return
    saved = read_json(work / JOBS_FILE, WORK_FORMAT_VERSION)
    if saved["work"] != str(work.resolve()) or not commands.is_installed():
        return
    ours = saved["jobs"].items()
    live = {e.job for e in commands.queue(saved["user"]) if _is_live(e) and (e.job, e.name) in ours}
    if live:
        raise UserError(
            f"Another run is using {work}, through Slurm. Wait for it, or stop it with:\n"
            f"    scancel {' '.join(sorted(live, key=int))}"
        )


def _is_live(entry: commands.QueueEntry) -> bool:
    """The report's job harms no other run."""
    return entry.state not in commands.ENDED and entry.name != "wmt17.report"


class Submission:
    def __init__(self, work: Path, config: Config) -> None:
        self.work, self._config = work, config
        self.jobs: dict[Task, str] = {}  # the tasks of an array have one id
        self._names: dict[str, str] = {}

    def submit(self, stages: Sequence[Stage]) -> None:
        """Stages come after those they need. A last job writes the report."""
        records = Records(self.work)
        for stage in stages:
            records.begin(stage)
            *shares, last = stage.tasks(self._config.slurm.array_size)
            needs = [job for task, job in self.jobs.items() if task.stage in stage.all_needs]
            if shares:
                needs = [self._submit_tasks(shares, needs)]
            self._submit_tasks([last], needs)
        if stages:
            options = [f"--dependency=afterany:{':'.join(self._names)}", "--output=logs/report.log"]
            self._submit("report", [*options, *self._config.slurm.options], "report .")

    def cancel(self) -> None:
        commands.cancel(self._names)

    def _submit_tasks(self, tasks: Sequence[Task], needs: Sequence[str]) -> str:
        stage, slurm, training = tasks[0].stage, self._config.slurm, self._config.training
        nodes, cores, own = 1, slurm.cores, {"text": [], "decoding": slurm.decoding_options}
        if tasks[0].work == "training":
            nodes, cores = training.nodes, cores * training.processes
        options = [f"--nodes={nodes}", "--ntasks-per-node=1", f"--cpus-per-task={cores}"]
        options += ["--requeue", f"--signal=B:USR1@{_WARNING_SECONDS}"]
        if needs:
            after = ":".join(dict.fromkeys(needs))
            options += [f"--dependency=afterok:{after}", "--kill-on-invalid-dep=yes"]
        command = f"step job {shlex.quote(stage.name)}"
        if tasks[0].share:
            options += [f"--array=1-{len(tasks)}", f"--output=logs/{stage.name}.%a.log"]
            command += f' --share "$SLURM_ARRAY_TASK_ID/{len(tasks)}"'
        else:
            options.append(f"--output={tasks[0].log}")
        for task in tasks:
            logs.opened(self.work / task.log).close()
        # The user's come last, and so override ours.
        options += [*slurm.options, *own.get(tasks[0].work, slurm.training_options)]
        job = self._submit(stage.name, options, command)
        self.jobs |= dict.fromkeys(tasks, job)
        return job

    def _submit(self, name: str, options: Sequence[str], command: str) -> str:
        work, name = self.work.resolve(), f"wmt17.{name}"
        script = (
            f"#!/bin/sh\ncd {shlex.quote(str(work))} || exit\n"
            f"exec {shlex.quote(sys.executable)} -I -m wmt17_plugin {command}\n"
        )
        place = [f"--chdir={work}", "--open-mode=append", "--export=ALL"]
        try:
            job = commands.submit([*place, *options, f"--job-name={name}"], script)
        except UserError as error:
            raise UserError(f"{error}\nCheck the config's slurm options for {name}.") from None
        self._names[job] = name
        content = {"work": str(work), "user": os.getuid(), "jobs": self._names}
        write_json(work / JOBS_FILE, content, WORK_FORMAT_VERSION)
        return job
