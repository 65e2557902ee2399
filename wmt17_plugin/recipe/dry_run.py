"""The plan as text."""

from collections.abc import Iterator, Sequence
from typing import Any

from tabulate import tabulate

from wmt17_plugin.recipe.plan import Plan
from wmt17_plugin.recipe.records import Records
from wmt17_plugin.recipe.stage import Stage, shell_variables
from wmt17_plugin.recipe.workload import Workload

_HOLD_DIGESTS = ("seen_flags", "by_epoch")  # which a dry run, reading no corpus, cannot know


def describe_plan(plan: Plan, stages: Sequence[Stage], records: Records) -> Iterator[str]:
    yield "Corpora, with their expected lines:"
    for role, parts in plan.corpora.items():
        yield f"  {role}: {', '.join(f'{part.name} ({part.lines:,})' for part in parts)}"
    yield "Stages (a run skips those that are up to date):"
    for stage in stages:
        yield f"  {stage.name}{_history(records.read(stage.name), stage)}"
        shown = {name: value for name, value in stage.settings.items() if name not in _HOLD_DIGESTS}
        yield from (f"      {line}" for line in shell_variables(shown).splitlines())
    yield from plan.skipped
    training = [stage for stage in stages if stage.save_dir]
    for direction in dict.fromkeys(stage.arguments[0] for stage in training):
        workload = Workload(plan.config, plan.corpora, direction)
        rows = [
            [stage.phase, epoch.data, f"{epoch.pairs:,}", f"{epoch.rate:.4g}"]
            for stage in training
            if stage.arguments[0] == direction and "-seed" not in stage.run_name
            for epoch in workload.epochs(stage.run_name)
        ]
        yield f"Epochs of {direction} (on P, a plateau can begin the decay sooner):"
        table = tabulate(rows, ("Phase", "Data", "Pairs", "LR"), "plain", disable_numparse=True)
        yield from (f"  {line}" for line in table.splitlines())


def changed_settings(record: dict[str, Any], stage: Stage) -> list[str]:
    now = stage.settings.items()
    return [k for k, value in now if k not in _HOLD_DIGESTS and record["settings"].get(k) != value]


def _history(record: dict[str, Any], stage: Stage) -> str:
    if not record:
        return ""
    if changed := changed_settings(record, stage):
        return f" (will run again, with all that needs it, as {', '.join(changed)} changed)"
    return " (has run with these settings)" if record["finished"] else " (unfinished)"
