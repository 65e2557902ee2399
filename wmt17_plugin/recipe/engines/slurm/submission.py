"""Submitting as many of a run's jobs as the site allows, each waiting for those that it needs."""

import os
import re
import shlex
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from wmt17_plugin.environment.interpreter import module_command
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import read_json
from wmt17_plugin.recipe.engines.slurm import commands
from wmt17_plugin.recipe.engines.slurm.job_list import JOBS_FILE, REPORT, Job, JobList, Status
from wmt17_plugin.recipe.layout import WORK_FORMAT_VERSION

_CLUSTERS_OPTION = re.compile(r"(?:^| )(?:-M ?|--clusters?[= ])(\S+)")


def require_no_jobs(work: Path) -> None:
    """Jobs outlive the command that submitted them, and with it the folder's lock."""
    if not (work / JOBS_FILE).exists():
        return
    saved = read_json(work / JOBS_FILE, WORK_FORMAT_VERSION)
    if saved["work"] != str(work.resolve()) or not commands.is_installed():
        return
    queue = commands.queue(saved["user"], map(commands.cluster_of, saved["jobs"]))
    live = [e.job for e in queue if _is_live(e) and saved["jobs"].get(e.job) == e.name]
    if live:
        cures = (f"    scancel {' '.join(each)}" for each in commands.scancel_arguments(live))
        problem = f"Another run is using {work}, through Slurm. Wait for it, or stop it with:"
        raise UserError("\n".join([problem, *cures]))


def _is_live(entry: commands.QueueEntry) -> bool:
    """The report's job harms no other run."""
    return entry.state not in commands.ENDED and entry.name != f"wmt17.{REPORT}"


class Submission:
    """One round of submitting. Whoever makes it holds the list's lock."""

    def __init__(self, jobs: JobList, queue: Sequence[commands.QueueEntry]) -> None:
        self._list, self._queue = jobs, queue
        self.statuses = jobs.statuses(queue)

    def submit_what_fits(self) -> str | None:
        """Slurm's refusal, if it took no more jobs for now."""
        jobs = self._list.jobs.values()
        if Status.QUEUED not in self.statuses.values():
            # A job that is done went back into the queue only to try this again. Free its place.
            done = (job for job in jobs if job.is_done)
            commands.cancel(job.id for job in done if job.state_in(self._queue) == "PENDING")
        backlog = [job for job in jobs if self.statuses[job.name] is Status.UNSUBMITTED]
        for _, group in groupby(backlog, lambda job: (job.stage, job.index is None)):
            tasks = list(group)
            if not self._can_wait_in_queue(tasks[0]):
                continue
            refusal = self._submit(tasks)
            if refusal and len(tasks) > 1:  # each task counts against a limit, and some may fit
                refusal = next(filter(None, (self._submit([task]) for task in tasks)), None)
            if refusal:
                return refusal
        return None

    def _can_wait_in_queue(self, job: Job) -> bool:
        """Slurm can hold it only for jobs that it has, on the same cluster."""
        return all(
            need.id and _clusters_asked(need) == _clusters_asked(job)
            for need in self._open_needs(job)
        )

    def _open_needs(self, job: Job) -> list[Job]:
        is_open = (Status.UNSUBMITTED, Status.QUEUED)
        return [self._list.jobs[name] for name in job.needs if self.statuses[name] in is_open]

    def _submit(self, tasks: Sequence[Job]) -> str | None:
        job, work = tasks[0], self._list.work.resolve()
        script = (
            f"#!/bin/sh\ncd {shlex.quote(str(work))} || exit\n"
            f"exec {shlex.join(module_command('wmt17_plugin'))} {job.command}\n"
        )
        options = [f"--chdir={work}", "--open-mode=append", "--export=ALL", *job.options]
        if job.index:
            options.append(f"--array={job.index}-{tasks[-1].index}")
        # The user's come after ours, and so override them.
        options += [*self._dependency(job), *job.user_options, *self._cluster(job)]
        options.append(f"--job-name=wmt17.{job.stage}")
        try:
            submitted = commands.submit(options, script, self._list.environment())
        except UserError as error:
            if self._may_pass(job, str(error)):
                return str(error)
            cure = f"Check your slurm options for wmt17.{job.stage}."
            raise UserError(f"{error}\n{cure}") from None
        for task in tasks:
            task.id, self.statuses[task.name] = submitted, Status.QUEUED
        self._list.save()
        return None

    def _dependency(self, job: Job) -> list[str]:
        after = ":".join(dict.fromkeys(commands.number_of(n.id) for n in self._open_needs(job)))
        if not after:
            return []
        if job.stage == REPORT:
            return [f"--dependency=afterany:{after}"]
        return [f"--dependency=afterok:{after}", "--kill-on-invalid-dep=yes"]

    def _cluster(self, job: Job) -> list[str]:
        """Given a choice of clusters, sbatch would choose anew for each job."""
        for other in self._list.submitted:
            if commands.cluster_of(other.id) and _clusters_asked(other) == _clusters_asked(job):
                return [f"--clusters={commands.cluster_of(other.id)}"]
        return []

    def _may_pass(self, job: Job, refusal: str) -> bool:
        """Whether Slurm may take a refused job once others have ended."""
        has_queued = Status.QUEUED in self.statuses.values()
        was_accepted = any(each.user_options == job.user_options for each in self._list.submitted)
        if not commands.is_job_limit(refusal):
            return has_queued and was_accepted  # a site's own plugin words its limit as it likes
        if has_queued or was_accepted:
            return True
        # Sites close an account by a limit of 0.
        queue = commands.queue(os.getuid(), [_clusters_asked(job)])
        return any(entry.state not in commands.ENDED for entry in queue)


def _clusters_asked(job: Job) -> str:
    names: list[str] = _CLUSTERS_OPTION.findall(" ".join(job.user_options))
    return names[-1] if names else ""
