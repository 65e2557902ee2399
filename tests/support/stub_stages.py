"""Stages for the engines' tests, which need no config."""

from wmt17_plugin.workflow import engines
from wmt17_plugin.workflow.slurm.jobs import Cluster
from wmt17_plugin.workflow.stage import Stage, Work


def stub_stage(script, direction="", tasks=0, kind=Stage, **fields):
    """With `tasks`, one that decodes."""
    if tasks:
        fields |= {"work": Work.DECODING, "most_tasks": tasks}
    return kind(name=".".join(filter(None, (script, direction))), **fields)


def cluster(**options):
    return Cluster(**{"cores": 1, "array_size": 8, "options": (), "reports": True} | options)


def run_on_slurm(work, stages, **options):
    engines.run(engines.Folder(work, lock=0), stages, cluster(**options))
