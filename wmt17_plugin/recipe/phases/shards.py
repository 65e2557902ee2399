"""Training at the full rate on P and, in each epoch, one shard of the synthetic pairs M."""

from dataclasses import replace

from wmt17_plugin.recipe.corpora.parts import Corpora
from wmt17_plugin.recipe.layout import RunId, suffix
from wmt17_plugin.recipe.phases.training import Trainer
from wmt17_plugin.workflow.stage import Epoch, ModelStage, Stage, Work


def plan(run: RunId, start: ModelStage, data: Stage, trainer: Trainer, corpora: Corpora) -> Stage:
    run, lr = replace(run, phase="shards"), trainer.training.lr
    # No script reads `round`, but every stored record holds it.
    own = {"lr": lr, "start_model": start.model, "round": suffix(data.run)}
    save_dir, parallel = trainer.layout.save_dir(run), corpora.lines("parallel")
    shard_size = data.settings["shard_size"] or max(1, parallel)
    sizes = (min(shard_size, data.lines - done) for done in range(0, data.lines, shard_size))
    epochs = [Epoch(f"P+M{i}", parallel + size, lr) for i, size in enumerate(sizes, 1)]
    return Stage(
        script="shards",
        milestone="synthetic",
        run=run,
        settings=trainer.settings(run, epochs) | own,
        outputs=[save_dir],
        needs=[data, start],
        paths={**data.paths, "save_dir": save_dir},
        seen_text=[*start.seen_text, *data.seen_text],
        work=Work.TRAINING,
        epochs=epochs,
    )
