"""Encoding the synthetic pairs M, and binarising them beside P: whole, and in shards."""

from wmt17_plugin.recipe.corpora.parts import Corpora, all_digests
from wmt17_plugin.recipe.fairseq_flags import augmenting_flags
from wmt17_plugin.recipe.layout import CORPUS, RunId, path
from wmt17_plugin.recipe.settings import BackTranslation, Text
from wmt17_plugin.workflow.stage import Load, Stage


def plan(
    run: RunId,
    prepared: Stage,
    translated: Stage | None,
    back_translation: BackTranslation,
    text: Text,
    seed: int,
    corpora: Corpora,
) -> Stage:
    users_own, needs, pairs = f"synthetic-{run.direction}", [prepared], []
    inputs, lines = corpora.digests([users_own], [run.source, run.target]), corpora.lines(users_own)
    if translated:
        needs.append(translated)
        pairs.append(f"{translated.paths['out']}/text")
        lines += translated.lines
    if inputs:
        pairs.append(f"{CORPUS}/{users_own}")
    marks = {"noise": back_translation.noise, "tag": back_translation.tag}
    marks["stand_ins"] = bool(text.stand_ins)
    settings = {
        "pairs": pairs,
        "max_length": text.max_length,
        "augmenting_flags": augmenting_flags(text.uppercase, seed, **marks),
        "shard_size": back_translation.shard_size,
        "seed": seed,
    }
    paths = {
        "encoded": path("encoded", run, "synthetic"),
        "encoded_shards": path("encoded", run, "shards"),
        "data_bin": path("data-bin", run, "P+M"),
        "shard_bins": path("data-bin", run, "shards"),
    }
    return Stage(
        script="prepare-synthetic",
        milestone="synthetic",
        run=run,
        settings=settings,
        outputs=[*paths.values()],
        needs=needs,
        inputs=inputs,
        paths=paths | {"is_back_translated": bool(translated)},
        seen_text=all_digests(inputs, *(need.seen_text for need in needs)),
        lines=lines,
        load=Load(binarised=2 * lines, encoded=1.5 * lines),
    )
