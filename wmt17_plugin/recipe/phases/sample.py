"""Choosing the monolingual text to back-translate, and cutting it into chunks."""

from wmt17_plugin.recipe.corpora.parts import Corpora, all_digests
from wmt17_plugin.recipe.layout import Layout, RunId
from wmt17_plugin.recipe.settings import BackTranslation
from wmt17_plugin.workflow.stage import Load, Stage


def plan(
    run: RunId,
    prepared: Stage,
    back_translation: BackTranslation,
    seed: int,
    corpora: Corpora,
    layout: Layout,
) -> Stage:
    shards, shard_size = back_translation.shards, back_translation.shard_size
    settings = {
        "shards": shards,
        "shard_size": shard_size if shards else None,
        "chunk_size": back_translation.chunk_size,
        "seed": seed + run.round,  # each round meets other lines
    }
    role, out = f"mono-{run.target}", layout.sampled(run)
    inputs, lines = corpora.digests([role], [run.target]), corpora.lines(role)
    if shards:
        lines = min(lines, shards * (shard_size or corpora.lines("parallel")))
    return Stage(
        script="sample",
        milestone="back-translate",
        run=run,
        settings=settings,
        outputs=[out],
        needs=[prepared],
        inputs=inputs,
        paths={"out": out},
        seen_text=all_digests(inputs),
        lines=lines,
        load=Load(written=lines),
    )
