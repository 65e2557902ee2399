"""Section 3.2.2, Table 3: back-translation, and training on the synthetic pairs M that it makes.

Monolingual target text is sampled, and translated with the other direction's model. The model
then trains on P and one shard of M in each epoch. Last, its learning rate decays on P'+M', the
pairs that Moore-Lewis selection finds closest to the test sets. Selection is no stage of its own:
plugin/tasks.py selects as fairseq loads the data, from P and from M separately.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from wmt17_plugin.optim.schedule import decay_factor
from wmt17_plugin.recipe.corpora.parts import Corpora
from wmt17_plugin.recipe.fairseq_flags import flags
from wmt17_plugin.recipe.layout import CORPUS, RunId
from wmt17_plugin.recipe.phases.prepare import augmenting_flags
from wmt17_plugin.recipe.phases.training import Trainer
from wmt17_plugin.recipe.settings import Section, SettingError, SharedConfig, setting
from wmt17_plugin.recipe.stages import Epoch, Load, ModelStage, Setup, Stage, all_digests
from wmt17_plugin.recipe.user_models import UserModel
from wmt17_plugin.selection.moore_lewis import require_valid_top
from wmt17_plugin.workflow.stage import Work

Table = Mapping[str, Any]
_TITLE = "Table 3: synthetic data"


class Settings(Section):
    select_top: float = setting(0.5, "Pairs to keep of P, and of M", gt=0)
    select_order: int = setting(3, "The order of the n-gram models", ge=2, lt=7)
    decay_epochs: int = setting(5, "Epochs on the selected pairs", ge=1)


def check(config: SharedConfig) -> None:
    top = config.section(Settings).select_top
    require_valid_top(top, "synthetic.select_top")
    if top == 1:
        problem = "of 1 keeps one pair. To keep all, give a count above P's size."
        raise SettingError("synthetic.select_top", problem)


def sample(setup: Setup, run: RunId, prepared: Stage) -> Stage:
    own, corpora, role = setup.config.back_translation, setup.corpora, f"mono-{run.target}"
    inputs, lines = corpora.digests([role], [run.target]), corpora.lines(role)
    settings = {
        "shards": own.shards,
        "shard_size": own.shard_size if own.shards else None,
        "seed": setup.config.seed + run.round,  # each round meets other lines
    }
    if own.shards:
        lines = min(lines, own.shards * (own.shard_size or corpora.lines("parallel")))
    sampled = sampling_stage(setup, run, settings, inputs, run.directions_path("sampled"), lines)
    return replace(sampled, needs=[prepared], seen_text=all_digests(inputs))


def sampling_stage(
    setup: Setup, run: RunId, settings: Table, inputs: Table, out: str, lines: int
) -> Stage:
    """For the recipe, and for `wmt17 back-translate`. It is expected to take so many `lines`."""
    settings = {**settings, "chunk_size": setup.config.back_translation.chunk_size}
    call = setup.call("sample", "back-translate", run, settings, {"out": out}, inputs)
    return Stage(**call, outputs=[out], lines=lines, load=Load(written=lines))


def search_flags(config: SharedConfig) -> list[str]:
    own, overrides = config.back_translation, {"precision": config.decoding.precision}
    search = {"beam": _beam(config), "sampling": own.sampling, "sampling_topk": own.sampling_topk}
    return [*flags(search | {"model_overrides": overrides}), *config.decoding.flags]


def _beam(config: SharedConfig) -> int:
    return 1 if config.back_translation.sampling else config.back_translation.beam


def back_translate(
    setup: Setup, run: RunId, sampled: Stage, reverse: ModelStage | UserModel
) -> Stage:
    config, phase, needs, inputs = setup.config, "back-translate", [sampled], {}
    variables: dict[str, object] = {"out": run.directions_path("back-translated")}
    search = search_flags(config)
    if isinstance(reverse, UserModel):
        longest, inputs[reverse.model] = reverse.longest_sentence, [reverse.digest]
        variables["reads"], variables["writes"] = reverse.manifest.languages
        search += reverse.task_flags
    else:
        longest, needs = setup.info.longest_source, [sampled, reverse]
        phase = "synthetic" if reverse.phase == "synthetic" else phase  # in a later round
    settings = {
        "reverse_model": reverse.model,
        "search_flags": search,
        "max_length": config.text.max_length,
        # The script allows three times `max_length`, unless the model takes less.
        "longest_source": longest if longest and longest < 3 * config.text.max_length else None,
        "seed": config.seed,
    }
    translated = translation_stage(setup, phase, sampled, settings, variables, inputs)
    return replace(translated, needs=needs, seen_text=[*sampled.seen_text, *reverse.seen_text])


def translation_stage(
    setup: Setup, phase: str, sampled: Stage, settings: Table, variables: Table, inputs: Table
) -> Stage:
    """For the recipe, and for `wmt17 back-translate`. Its chunks are translated side by side."""
    run, lines, variables = sampled.run, sampled.lines, {"sampled": sampled.outputs[0], **variables}
    return Stage(
        **setup.call("back-translate", phase, run, settings, variables, inputs, bool(run.base)),
        needs=[sampled],
        outputs=[variables["out"]],
        work=Work.DECODING,
        most_tasks=math.ceil(lines / setup.config.back_translation.chunk_size),
        lines=lines,
        load=Load(written=2 * lines, decoded=lines * (1 + _beam(setup.config))),
    )


def prepare_synthetic(setup: Setup, run: RunId, prepared: Stage, translated: Stage | None) -> Stage:
    """M is the back-translated pairs, and any synthetic pairs of the user's own."""
    config, own, role = setup.config, setup.config.back_translation, f"synthetic-{run.direction}"
    inputs = setup.corpora.digests([role], [run.source, run.target])
    lines = setup.corpora.lines(role)
    needs, pairs = [prepared], [f"{CORPUS}/{role}"] if inputs else []
    if translated:
        needs.append(translated)
        pairs.insert(0, f"{translated.outputs[0]}/text")
        lines += translated.lines
    settings = {
        "pairs": pairs,
        "max_length": config.text.max_length,
        "augmenting_flags": augmenting_flags(config, noise=own.noise, tag=own.tag),
        "shard_size": own.shard_size,
        "seed": config.seed,
    }
    paths = {
        "encoded": run.path("encoded", "synthetic"),
        "encoded_shards": run.path("encoded", "shards"),
        "data_bin": run.path("data-bin", "P+M"),
        "shard_bins": run.path("data-bin", "shards"),
    }
    variables = {**paths, "is_back_translated": bool(translated)}
    return Stage(
        **setup.call("prepare-synthetic", "synthetic", run, settings, variables, inputs),
        needs=needs,
        outputs=[*paths.values()],
        seen_text=all_digests(inputs, *(need.seen_text for need in needs)),
        lines=lines,
        load=Load(binarised=2 * lines, encoded=1.5 * lines),
    )


def shards(setup: Setup, run: RunId, start: ModelStage, data: Stage) -> Stage:
    trainer, parallel = Trainer.of(setup, run, "shards"), setup.corpora.lines("parallel")
    lr, size = trainer.training.lr, setup.config.back_translation.shard_size or max(1, parallel)
    sizes = (min(size, data.lines - done) for done in range(0, data.lines, size))
    epochs = [Epoch(f"P+M{i}", parallel + pairs, lr) for i, pairs in enumerate(sizes, 1)]
    settings = {"lr": lr, "start_model": start.model}
    seen_text = [*start.seen_text, *data.seen_text]
    paths = {name: data.variables[name] for name in ("encoded_shards", "shard_bins")}
    call = trainer.call("shards", "synthetic", settings, epochs, seen_text, paths, exports=False)
    return Stage(**call, needs=[data, start])


def in_domain_roles(run: RunId, corpora: Corpora) -> list[str]:
    """The text that Moore-Lewis selects by."""
    own = f"in-domain-{run.source}"
    roles = [own] if own in corpora else corpora.test_roles
    # Early rounds select by the validation set. This direction's test sources are the other
    # direction's references, and would leak through back-translation. In-domain text may hold them.
    return ["valid"] if run.round and roles else roles


def synthetic(
    setup: Setup, run: RunId, start: ModelStage, data: Stage, sharded: Stage
) -> ModelStage:
    own, trainer = setup.config.section(Settings), Trainer.of(setup, run, "synthetic")
    training, count, top = trainer.training, own.decay_epochs, own.select_top
    inputs = setup.corpora.digests(in_domain_roles(run, setup.corpora), [run.source])
    label, sizes = "P+M", [setup.corpora.lines("parallel"), data.lines]
    if inputs:
        label, sizes = "P'+M'", [round(top * n) if top < 1 else min(n, int(top)) for n in sizes]
    linear = count if training.decay == "linear" else None
    factors = (decay_factor(n, training.lr_shrink, linear) for n in range(1, count + 1))
    settings = {
        "in_domain": list(inputs),
        "selection_flags": flags(own.model_dump(exclude={"decay_epochs"})),
        "lr": training.lr,
        "lr_shrink": training.lr_shrink,
        "epochs": count,
        "is_linear": bool(linear),
        "average": training.average,
    }
    epochs = [Epoch(label, sum(sizes), training.lr * factor) for factor in factors]
    paths = {
        "data_bin": data.variables["data_bin"],
        "synthetic_pairs": data.variables["encoded"],
        "shards_save_dir": sharded.save_dir,
    }
    seen_text = all_digests(inputs, sharded.seen_text)
    call = trainer.call("synthetic", "synthetic", settings, epochs, seen_text, paths, inputs)
    return ModelStage(**call, needs=[sharded], start=start, is_open_ended=not linear, title=_TITLE)
