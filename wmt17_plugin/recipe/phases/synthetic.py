"""Ending the training on synthetic data: the rate decays, on the pairs that Moore-Lewis selects."""

from dataclasses import replace

from wmt17_plugin.optim.schedule import share_of_rate
from wmt17_plugin.recipe.corpora.parts import Corpora, all_digests
from wmt17_plugin.recipe.fairseq_flags import flags
from wmt17_plugin.recipe.layout import RunId, suffix
from wmt17_plugin.recipe.phases.training import Trainer
from wmt17_plugin.recipe.settings import Section, SettingError, setting
from wmt17_plugin.selection.moore_lewis import require_valid_top
from wmt17_plugin.workflow.stage import Epoch, ModelStage, Stage


class Settings(Section):
    select_top: float = setting(0.5, "Pairs to keep of P, and of M", gt=0)
    select_order: int = setting(3, "The order of the n-gram models", ge=2, lt=7)
    decay_epochs: int = setting(5, "Epochs on the selected pairs", ge=1)


def check(synthetic: Settings) -> None:
    require_valid_top(synthetic.select_top, "synthetic.select_top")
    if synthetic.select_top == 1:
        problem = "of 1 keeps one pair. To keep all, give a count above P's size."
        raise SettingError("synthetic.select_top", problem)


def in_domain_roles(run: RunId, corpora: Corpora) -> list[str]:
    own = f"in-domain-{run.source}"
    roles = [own] if own in corpora else corpora.test_roles
    # An early round's model back-translates, and its test sources are the other's references. The
    # user's own in-domain text may well hold them.
    return ["valid"] if run.round and roles else roles


def plan(
    run: RunId,
    start: ModelStage,
    data: Stage,
    sharded: Stage,
    synthetic: Settings,
    trainer: Trainer,
    corpora: Corpora,
) -> ModelStage:
    training, count, top = trainer.training, synthetic.decay_epochs, synthetic.select_top
    inputs = corpora.digests(in_domain_roles(run, corpora), [run.source])
    label, sizes = "P+M", [corpora.lines("parallel"), data.lines]
    # Version 1 counted an early round's updates as if it selected, and its records hold that count.
    if inputs or (run.round and trainer.layout.version == 1):
        label, sizes = "P'+M'", [round(top * n) if top < 1 else min(n, int(top)) for n in sizes]
    linear_epochs = count if training.decay == "linear" else None
    shares = (share_of_rate(n, training.lr_shrink, linear_epochs) for n in range(1, count + 1))
    epochs = [Epoch(label, sum(sizes), training.lr * share) for share in shares]
    settings = {
        "in_domain": list(inputs),
        "epochs": count,
        "selection_flags": flags(synthetic.model_dump(exclude={"decay_epochs"})),
        "lr": training.lr,
        "lr_shrink": training.lr_shrink,
        "average": training.average,
        "round": suffix(data.run),  # as in shards.py
    }
    if linear_epochs:
        settings |= trainer.linear_decay(epochs)
    return trainer.stage(
        script="synthetic",
        milestone="synthetic",
        run=replace(run, phase="synthetic"),
        settings=settings,
        seen_text=all_digests(inputs, sharded.seen_text),
        paths={
            "data_bin": data.paths["data_bin"],
            "synthetic_pairs": data.paths["encoded"],
            "shards_save_dir": sharded.save_dir,
        },
        needs=[sharded],
        inputs=inputs,
        epochs=epochs,
        title="Table 3: synthetic data",
        start=start,
        earlier_trainings=[sharded],
    )
