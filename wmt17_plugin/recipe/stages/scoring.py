"""The stages that measure a model."""

from collections.abc import Sequence

from wmt17_plugin.io.storage import value_digest
from wmt17_plugin.recipe.layout import RESULTS
from wmt17_plugin.recipe.script_settings import search_flags, tuning_flags
from wmt17_plugin.recipe.stage import Stage
from wmt17_plugin.recipe.stages.inputs import Inputs, Model, Variant
from wmt17_plugin.translation.search_file import SEARCH_FILE


def tune(given: Inputs, model: Model) -> Stage:
    settings = {"tuning_flags": tuning_flags(given.config)}
    arguments, outputs = (model.direction, model.name), (f"{model.folder}/{SEARCH_FILE}",)
    return Stage(model.stage.phase, "tune", arguments, settings, outputs, (model.stage,))


def score(given: Inputs, model: Model, for_translating: Sequence[Stage]) -> Stage:
    config, roles, direction, name = given.config, given.test_roles, model.direction, model.name
    search, is_tuned = search_flags(config), bool(tuning_flags(config))
    earlier = given.digests(["earlier"], [Variant(direction).source])
    interval = 0 if "-seed" in name else config.decoding.epoch_interval  # one seed draws the curve
    settings = {
        "runs": list(model.runs),
        "tests": roles,
        "checkpoints": model.checkpoints,
        "search_flags": search,
        "is_tuned": is_tuned,
        "is_last_epoch": not is_tuned and model.stage.settings.get("average", 1) == 1,
        "epoch_interval": interval,
        "by_epoch": f"translations/{value_digest([earlier, search])[:12]}",
        "draws_attention": bool(roles) and name in ("parallel", "synthetic", "polished"),
    }
    inputs = {role: [[p.name, p.digests] for p in given.corpora[role]] for role in roles}
    translations = (f"translations/{direction}/{name}",) if roles else ()
    outputs = (*translations, f"{RESULTS}/{direction}/{name}.json")
    epochs = given.workload(direction).scored_epochs(model.runs, interval)
    pieces = max(1, epochs) * ("earlier" in roles) + ("final" in roles)
    needs, arguments = (model.stage, *for_translating), (direction, name)
    return Stage(model.stage.phase, "score", arguments, settings, outputs, needs, inputs, pieces)
