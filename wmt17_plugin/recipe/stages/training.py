"""The stages that make models."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from wmt17_plugin.recipe.script_settings import flags, search_flags, seen_flags, training_settings
from wmt17_plugin.recipe.stage import Stage
from wmt17_plugin.recipe.stages.inputs import Inputs, Model, Variant, seen_with


def parallel(given: Inputs, variant: Variant, prepared: Stage) -> Model:
    config, training = given.config, given.config.training
    schedule = asdict(config.parallel)
    epochs, decay_epochs = schedule.pop("epochs"), schedule.pop("decay_epochs")
    if linear_epochs := config.linear_epochs("parallel"):
        schedule |= {"linear_decay": linear_epochs, "stop_min_lr": 0}
    elif decay_epochs:  # between the last rate wanted and the next
        schedule["stop_min_lr"] = training.lr * training.lr_shrink ** (decay_epochs + 0.5)
    seen = seen_with((), given.digests(["parallel"], config.languages))
    settings = training_settings(config, variant.member) | {
        "seen_flags": seen_flags(seen),
        "lr": training.lr,
        "epochs": epochs,
        "schedule_flags": flags({"lr_shrink": training.lr_shrink, **schedule}),
        "average": training.average,
    }
    name = f"parallel{variant.suffix}"
    outputs = tuple(f"{top}/{variant.direction}/{name}" for top in ("checkpoints", "models"))
    stage = Stage("parallel", "parallel", variant.arguments, settings, outputs, (prepared,))
    return Model(stage, outputs[1], seen, (name,))


def shards(given: Inputs, variant: Variant, data: Stage, start: Model) -> Stage:
    settings = training_settings(given.config, variant.member) | {
        "lr": given.config.training.lr,
        "start_model": start.folder,
        "round": variant.round_suffix,
    }
    outputs = (f"checkpoints/{variant.direction}/shards{variant.suffix}",)
    return Stage("synthetic", "shards", variant.arguments, settings, outputs, (data, start.stage))


def in_domain_roles(given: Inputs, variant: Variant) -> list[str]:
    own = f"in-domain-{variant.source}"
    roles = [own] if own in given.corpora else given.test_roles
    # An early round's model back-translates, and its test sources are the other's references. The
    # user's own in-domain text may well hold them.
    return ["valid"] if variant.early_round and roles else roles


def select(given: Inputs, variant: Variant, sharded: Stage, seen: Sequence[str]) -> Model:
    config, selection = given.config, asdict(given.config.synthetic)
    inputs = given.digests(in_domain_roles(given, variant), [variant.source])
    seen = seen_with(seen, inputs)
    settings = training_settings(config, variant.member) | {
        "in_domain": list(inputs),
        "epochs": selection.pop("decay_epochs"),
        "selection_flags": flags(selection),
        "lr": config.training.lr,
        "lr_shrink": config.training.lr_shrink,
        "average": config.training.average,
        "round": variant.round_suffix,
        "seen_flags": seen_flags(seen),
    }
    if config.training.decay == "linear":
        workload = given.workload(variant.direction)
        settings["decay_updates"] = workload.updates(f"selected{variant.suffix}")
    folder = f"models/{variant.direction}/synthetic{variant.suffix}"
    outputs = (f"checkpoints/{variant.direction}/selected{variant.suffix}", folder)
    stage = Stage("synthetic", "select", variant.arguments, settings, outputs, (sharded,), inputs)
    return Model(stage, folder, seen, (sharded.run_name, stage.run_name))


def polish(given: Inputs, variant: Variant, start: Model) -> Model:
    config, options, name = given.config, given.config.polish, f"polished{variant.suffix}"
    dropouts: dict[str, Any] = {"dropout": options.dropout, "embed_dropout": options.embed_dropout}
    model = replace(config.model, **{key: p for key, p in dropouts.items() if p is not None})
    settings = training_settings(replace(config, model=model), variant.member) | {
        "start_model": start.folder,
        "lr": config.training.lr * options.lr_factor,
        "epochs": options.epochs,
        "decay_updates": given.workload(variant.direction).updates(name),
        "seen_flags": seen_flags(start.seen_text),
    }
    outputs = tuple(f"{top}/{variant.direction}/{name}" for top in ("checkpoints", "models"))
    stage = Stage("synthetic", "polish", variant.arguments, settings, outputs, (start.stage,))
    return Model(stage, outputs[1], start.seen_text, (name,))


def specialise(
    given: Inputs,
    variant: Variant,
    name: str,
    roles: list[str],
    start: Model,
    for_translating: Sequence[Stage],
) -> Model:
    """`for_translating` are the stages that its own translation of the final test needs."""
    config, options, name = given.config, given.config.specialise, name + variant.suffix
    inputs = given.digests(roles, [variant.source])
    inputs |= given.digests({"earlier"} & {*roles}, [variant.target])
    seen = seen_with(start.seen_text, inputs)
    needs = (start.stage, *for_translating) if "final" in roles else (start.stage,)
    settings = training_settings(config, variant.member) | {
        "optimizer": "sgd",  # as in the paper and in `wmt17 adapt`, so that a rate means one thing
        "start_model": start.folder,
        "tests": roles,
        "data": "T" if roles == given.test_roles else "T-final",
        "max_length": config.text.max_length,
        "search_flags": search_flags(config) if "final" in roles else [],
        "is_tuned": any(stage.script == "tune" for stage in needs),
        "seen_flags": seen_flags(seen),
        "rates": options.tune_lr or [options.lr],
        "epochs": options.epochs,
        "rate_is_for": options.tune_lr and options.epochs,  # so more epochs choose again
    }
    tops = ("encoded", "data-bin", "checkpoints", "models")
    outputs = tuple(f"{top}/{variant.direction}/{name}" for top in tops)
    arguments = (variant.direction, name)
    stage = Stage("specialise", "specialise", arguments, settings, outputs, needs, inputs)
    return Model(stage, outputs[-1], seen, (name,))


def ensemble(members: Sequence[Model]) -> Model:
    first, needs = members[0], tuple(member.stage for member in members)
    folder, arguments = f"{first.folder}-ensemble", (first.direction, f"{first.name}-ensemble")
    settings = {"members": [member.folder for member in members]}
    stage = Stage(first.stage.phase, "ensemble", arguments, settings, (folder,), needs)
    return Model(stage, folder, first.seen_text, members=len(members))
