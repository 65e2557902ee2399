"""A fake of Slurm's commands, with clusters and a job limit, whose jobs run one at a time."""

import os
import random
import shlex
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from wmt17_plugin.errors import UserError
from wmt17_plugin.workflow.records import Records
from wmt17_plugin.workflow.slurm import job as job_module

POLICY = (
    "sbatch: error: Batch job submission failed: Job violates accounting/QOS policy "
    "(job submit limit, user's size and/or time limits)"
)
AT_THE_LIMIT = f"sbatch: error: AssocMaxSubmitJobLimit\n{POLICY}"


@dataclass
class FakeJob:
    cluster: str
    number: str
    index: int | None
    options: dict[str, str]
    command: list[str]
    environment: dict[str, str]
    state: str = "PENDING"
    is_listed: bool = True


class FakeSlurm:
    def __init__(self):
        self.limit, self.refusal = 1000, AT_THE_LIMIT
        self.others = 0  # the user's jobs that are not the run's
        self.failing = None  # a task's name
        self.jobs, self.ran = [], []
        self._random, self._running = random.Random(1), None

    @property
    def live(self):
        return [job for job in self.jobs if job.state in ("PENDING", "RUNNING")]

    def call(self, command, stdin="", environment=None):
        options = dict(word[2:].partition("=")[::2] for word in command if word.startswith("--"))
        words = [word for word in command[1:] if not word.startswith("--")]
        cluster = self._random.choice(options.get("clusters", "").split(","))
        here = [job for job in self.jobs if job.cluster == cluster]
        if command[0] == "sbatch":
            return self._submit(cluster, here, options, stdin, environment)
        if command[0] == "squeue":
            rows = [
                f"{job.number}|{job.index or 'N/A'}|{job.state}|None|{job.options['job-name']}"
                for job in here
                if job.is_listed
            ]
            return "\n".join(
                [f"CLUSTER: {cluster}", *rows, *["0|N/A|RUNNING|None|x"] * self.others]
            )
        if command[0] == "scontrol":
            self._running.state = "PENDING"
        for job in self.live if command[0] == "scancel" else ():
            if job.cluster == cluster and job.number in words:
                job.state = "CANCELLED"
        return ""

    def _submit(self, cluster, here, options, script, environment):
        first, _, last = options.get("array", "").partition("-")
        indices = range(int(first), int(last) + 1) if first else [None]
        if len(self.live) + self.others + len(indices) > self.limit:
            raise UserError(f"sbatch failed: {self.refusal}")
        listed = {job.number for job in here if job.is_listed}
        if not listed.issuperset(options.get("dependency", "").split(":")[1:]):
            raise AssertionError(f"a dependency on a job that {cluster!r} does not have: {options}")
        number, command = str(len(here) + 1), shlex.split(script.splitlines()[-1])[4:]
        self.jobs += [FakeJob(cluster, number, i, options, command, environment) for i in indices]
        return f"{number};{cluster}\n" if cluster else f"{number}\n"

    def run_one(self):
        """Any job that may start. Those that have ended are forgotten, unless they failed."""
        ready = [job for job in self.live if job.state == "PENDING" and self._may_start(job)]
        if self._running or not ready:
            return False
        job = self._running = self._random.choice(ready)
        job.state = "RUNNING"
        status = self._run(job)
        if job.state == "RUNNING":
            job.state, job.is_listed = ("FAILED", True) if status else ("COMPLETED", False)
        self._running = None
        for each in self.live:
            if "kill-on-invalid-dep" in each.options and self._needs(each) & {
                "FAILED",
                "CANCELLED",
            }:
                each.state = "CANCELLED"
        return True

    def run_all(self):
        for _ in range(500):
            if not self.run_one():
                return
        raise AssertionError("the jobs go round for ever")

    def _needs(self, job):
        numbers = job.options.get("dependency", "").split(":")[1:]
        return {j.state for j in self.jobs if j.cluster == job.cluster and j.number in numbers}

    def _may_start(self, job):
        return not self._needs(job) & {"PENDING", "RUNNING"}

    def _run(self, job):
        if job.command[0] == "report":
            self.ran.append("report")
            return 0
        own = {"SLURM_JOB_ID": job.number, "SLURM_MEM_PER_CPU": "9", "TMPDIR": "/the/jobs/own"}
        array_task = ""
        if job.index:
            own |= {"SLURM_ARRAY_JOB_ID": job.number, "SLURM_ARRAY_TASK_ID": str(job.index)}
            array_task = job.command[-1].replace("$SLURM_ARRAY_TASK_ID", str(job.index))
        with (
            mock.patch.dict(os.environ, job.environment | own, clear=True),
            mock.patch.object(job_module, "_run_script", self._run_script),
        ):
            return job_module.run_job(Path(job.options["chdir"]), job.command[2], array_task)

    def _run_script(self, work, stage, array_task):
        self.ran.append(f"{stage}.{array_task.partition('/')[0]}" if array_task else stage)
        if self.ran[-1] == self.failing:
            return 1
        if not array_task:
            Records(work).end(stage, 1, succeeded=True)
        return 0
