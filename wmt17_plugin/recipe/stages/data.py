"""The stages that make training and test data."""

import math

from wmt17_plugin.recipe.layout import RESULTS
from wmt17_plugin.recipe.script_settings import augmenting_flags, back_translation_flags, flags
from wmt17_plugin.recipe.sources.reverse_models import ReverseModel
from wmt17_plugin.recipe.stage import Stage
from wmt17_plugin.recipe.stages.inputs import Inputs, Model, Variant


def prepare(given: Inputs) -> Stage:
    config, text = given.config, given.config.text
    options = {
        "merges": text.merges,
        "split_compounds": ",".join(text.split_compounds or ()),
        "joined_dictionary": text.joined_dictionary,
    }
    settings = {
        "languages": config.languages,
        "text_flags": flags(options),
        "max_length": text.max_length,
        "augmenting_flags": augmenting_flags(config),
    }
    outputs = ("text-model", "encoded/parallel", "encoded/valid", "data-bin/parallel")
    inputs = given.digests(["parallel", "valid"], config.languages)
    return Stage("prepare", "prepare", (), settings, outputs, (), inputs)


def statistics(given: Inputs) -> Stage:
    languages = given.config.languages
    inputs = given.digests(["parallel", *(f"mono-{lang}" for lang in languages)], languages)
    outputs = (f"{RESULTS}/statistics",)
    return Stage("prepare", "statistics", (), {"files": list(inputs)}, outputs, (), inputs)


def prepare_tests(given: Inputs, direction: str, prepared: Stage) -> Stage:
    roles = given.test_roles
    outputs = tuple(f"data-bin/{direction}/{role}" for role in roles)
    inputs, settings = given.digests(roles, [Variant(direction).source]), {"tests": roles}
    return Stage("prepare", "prepare-tests", (direction,), settings, outputs, (prepared,), inputs)


def draw(given: Inputs, variant: Variant, prepared: Stage) -> Stage:
    options = given.config.back_translation
    settings = {
        "shards": options.shards,
        "shard_size": options.shards and options.shard_size,
        "chunk_size": options.chunk_size,
        "seed": given.config.seed + variant.early_round,  # each round meets other lines
    }
    outputs = (f"drawn/{variant.direction}{variant.suffix}",)
    inputs = given.digests([f"mono-{variant.target}"], [variant.target])
    return Stage(
        "back-translate", "draw", variant.arguments, settings, outputs, (prepared,), inputs
    )


def back_translate(
    given: Inputs, variant: Variant, drawn: Stage, reverse: Model | ReverseModel
) -> Stage:
    config, direction, phase = given.config, variant.direction, "back-translate"
    needs, inputs = [drawn], {}
    if isinstance(reverse, ReverseModel):
        folder = f"reverse-models/{direction}"
        inputs[folder] = [reverse.digest]
    else:
        folder = reverse.folder
        needs.append(reverse.stage)
        phase = "synthetic" if reverse.stage.phase == "synthetic" else phase
    settings = {
        "reverse_model": folder,
        "search_flags": back_translation_flags(config),
        "max_length": config.text.max_length,
        "seed": config.seed,
    }
    outputs = (f"back-translated/{direction}{variant.suffix}",)
    chunks = given.workload(direction).back_translated / config.back_translation.chunk_size
    return Stage(
        phase,
        "back-translate",
        variant.arguments,
        settings,
        outputs,
        (*needs,),
        inputs,
        math.ceil(chunks),
    )


def prepare_synthetic(
    given: Inputs, variant: Variant, prepared: Stage, back_translated: Stage | None
) -> Stage:
    config, options, direction = given.config, given.config.back_translation, variant.direction
    needs, pairs = [prepared], []
    if back_translated:
        needs.append(back_translated)
        pairs.append(f"{back_translated.outputs[0]}/text")
    if f"synthetic-{direction}" in given.corpora:
        pairs.append(f"corpus/synthetic-{direction}")
    settings = {
        "pairs": pairs,
        "max_length": config.text.max_length,
        "augmenting_flags": augmenting_flags(config, noise=options.noise, tag=options.tag),
        "shard_size": options.shard_size,
        "seed": config.seed,
    }
    outputs = (
        *(f"encoded/{direction}/{name}{variant.suffix}" for name in ("synthetic", "shards")),
        *(f"data-bin/{direction}/{name}{variant.suffix}" for name in ("P+M", "shards")),
    )
    inputs = given.digests([f"synthetic-{direction}"], config.languages)
    return Stage(
        "synthetic", "prepare-synthetic", variant.arguments, settings, outputs, (*needs,), inputs
    )
