"""Bringing a work folder's stages up to date, on this machine or on Slurm."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from wmt17_plugin.io.storage import remove_leftovers
from wmt17_plugin.workflow.display import Display
from wmt17_plugin.workflow.local import Runner
from wmt17_plugin.workflow.lock import locked
from wmt17_plugin.workflow.machine import Machine
from wmt17_plugin.workflow.records import Records
from wmt17_plugin.workflow.scripts import write_settings
from wmt17_plugin.workflow.slurm.following import run_on_slurm
from wmt17_plugin.workflow.slurm.jobs import Cluster, require_no_jobs
from wmt17_plugin.workflow.stage import Stage

Engine = Machine | Cluster


class Folder(NamedTuple):
    """A work folder that this process holds."""

    path: Path
    lock: int  # a file descriptor


@contextmanager
def holding(work: Path) -> Iterator[Folder]:
    """Keep the folder to ourselves, and clear away what a killed run was writing."""
    with locked(work) as lock:
        require_no_jobs(work)
        remove_leftovers(work)
        yield Folder(work, lock)


def run(folder: Folder, stages: Sequence[Stage], engine: Engine) -> None:
    """Run those of the stages that are out of date. Each comes after those that it needs."""
    work, records, display = folder.path, Records(folder.path), Display(folder.path, stages)
    waiting = [stage for stage in stages if not records.is_current(stage)]
    if up_to_date := len(stages) - len(waiting):
        display.say(f"{up_to_date} of {len(stages)} stages are up to date.")
    write_settings(work, stages)
    if isinstance(engine, Machine):
        Runner(work, waiting, engine, folder.lock, display).run()
    elif waiting:
        run_on_slurm(work, waiting, engine, display)
