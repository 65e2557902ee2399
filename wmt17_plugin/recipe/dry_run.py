"""The plan as text."""

from collections.abc import Iterator, Sequence

from tabulate import tabulate

from wmt17_plugin.recipe import fairseq_flags
from wmt17_plugin.recipe.plan import Plan
from wmt17_plugin.workflow.records import Records, describe_changes
from wmt17_plugin.workflow.stage import Stage

_HOLD_DIGESTS = ("seen_flags", "by_epoch")  # which a dry run, reading no corpus, cannot know


def describe_plan(plan: Plan, stages: Sequence[Stage], records: Records) -> Iterator[str]:
    yield "Corpora, with their expected lines:"
    for role, parts in plan.corpora.items():
        yield f"  {role}: {', '.join(f'{part.name} ({part.lines:,})' for part in parts)}"
    yield "Stages (a run skips those that are up to date):"
    for stage in stages:
        yield f"  {stage.name}{_history(stage, records)}"
        shown = {name: value for name, value in stage.settings.items() if name not in _HOLD_DIGESTS}
        yield from (f"      {line}" for line in fairseq_flags.variables(shown).splitlines())
    yield from plan.skipped
    trainings = [stage for stage in stages if stage.epochs and stage.run.seed == 1]
    for direction in dict.fromkeys(stage.run.direction for stage in trainings):
        rows = [
            [stage.milestone, epoch.data, f"{epoch.pairs:,}", f"{epoch.rate:.4g}"]
            for stage in trainings
            if stage.run.direction == direction
            for epoch in stage.epochs
        ]
        has_plateau = any("schedule_flags" in stage.settings for stage in trainings)
        caveat = " (on P, a plateau can begin the decay sooner)" if has_plateau else ""
        yield f"Epochs of {direction}{caveat}:"
        table = tabulate(rows, ("Phase", "Data", "Pairs", "LR"), "plain", disable_numparse=True)
        yield from (f"  {line}" for line in table.splitlines())


def still_to_run(stages: Sequence[Stage], records: Records) -> tuple[list[Stage], list[Stage]]:
    """And which of them resume, as far as that shows before the corpora are read."""
    new = {stage for stage in stages if not records.read(stage.name) or _changes(stage, records)}
    new |= {stage for stage in stages if new & stage.all_needs}
    resumed = [s for s in stages if s not in new and not records.read(s.name)["finished"]]
    return [stage for stage in stages if stage in new or stage in resumed], resumed


def seems_finished(stage: Stage, records: Records) -> bool:
    return stage not in still_to_run([*stage.all_needs, stage], records)[0]


def _changes(stage: Stage, records: Records) -> list[str]:
    changes = records.changes(stage, ("settings", "revision"))
    return [name for name in changes if name not in _HOLD_DIGESTS]


def _history(stage: Stage, records: Records) -> str:
    if not (record := records.read(stage.name)):
        return ""
    if changes := _changes(stage, records):
        return f" (will run again, with all that needs it, as {describe_changes(changes)})"
    return " (has run with these settings)" if record["finished"] else " (unfinished)"
