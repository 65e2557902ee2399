"""Not in the paper: every seed's model, bundled as one model folder."""

from collections.abc import Sequence
from dataclasses import replace

from wmt17_plugin.recipe.layout import path
from wmt17_plugin.recipe.stage import Load, ModelStage


def plan(members: Sequence[ModelStage]) -> ModelStage:
    first, settings = members[0], {"members": [member.model for member in members]}
    run = replace(first.run, seed=None)
    return ModelStage(
        *("ensemble", first.milestone, run, settings, [path("models", run)], members),
        paths={"model": path("models", run)},
        seen_text=first.seen_text,
        is_named_for_model=True,
        load=Load(models_copied=len(members)),
        title=first.title,
        start=first,
    )
