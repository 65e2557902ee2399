"""Not in the paper: every seed's model, bundled as one model folder."""

from collections.abc import Sequence
from dataclasses import replace

from wmt17_plugin.recipe.layout import path
from wmt17_plugin.workflow.stage import Load, ModelStage


def plan(members: Sequence[ModelStage]) -> ModelStage:
    first = members[0]
    run = replace(first.run, seed=None)
    return ModelStage(
        script="ensemble",
        milestone=first.milestone,
        run=run,
        settings={"members": [member.model for member in members]},
        outputs=[path("models", run)],
        needs=members,
        paths={"model": path("models", run)},
        seen_text=first.seen_text,
        is_named_for_model=True,
        load=Load(models_copied=len(members)),
        title=first.title,
        start=first,
    )
