"""Training on the parallel text P, at a constant rate until its plateau (Table 2)."""

from dataclasses import replace

from wmt17_plugin.optim.schedule import share_of_rate
from wmt17_plugin.recipe.layout import RunId
from wmt17_plugin.recipe.phases.training import Trainer
from wmt17_plugin.recipe.settings import Section, SettingError, Training, setting
from wmt17_plugin.recipe.shell import flags
from wmt17_plugin.recipe.sources.parts import Corpora, all_digests
from wmt17_plugin.recipe.stage import Epoch, ModelStage, Stage


class Settings(Section):
    epochs: int = setting(13, "The most epochs on P", ge=1)
    decay_epochs: int | None = setting(None, "Stop after this many epochs of decay", ge=1)
    force_anneal: int | None = setting(None, "The epoch in which decay begins at the latest", ge=1)
    lr_threshold: float = setting(0.0, "The relative gain that an epoch must bring", ge=0, lt=1)
    lr_patience: int = setting(0, "Epochs without that gain that are let pass", ge=0)

    @property
    def first_decay_epoch(self) -> int:
        """Unless a plateau comes sooner."""
        return self.force_anneal or self.epochs + 1


def check(parallel: Settings, training: Training) -> None:
    has_an_end = parallel.decay_epochs or parallel.first_decay_epoch <= parallel.epochs
    if training.decay == "linear" and not has_an_end:
        raise SettingError(
            "training.decay",
            "is linear, so it needs a length. Give parallel.decay_epochs, or a "
            "parallel.force_anneal within parallel.epochs.",
        )


def plan(
    run: RunId, prepared: Stage, parallel: Settings, trainer: Trainer, corpora: Corpora
) -> ModelStage:
    lr, shrink = trainer.training.lr, trainer.training.lr_shrink
    schedule = {"lr_shrink": shrink} | parallel.model_dump(exclude={"epochs", "decay_epochs"})
    first, linear_epochs = parallel.first_decay_epoch, None
    if trainer.training.decay == "linear":
        linear_epochs = parallel.decay_epochs or parallel.epochs + 1 - first
        schedule |= {"linear_decay": linear_epochs, "stop_min_lr": 0}
    elif parallel.decay_epochs:  # between the last rate wanted and the next
        schedule["stop_min_lr"] = lr * shrink ** (parallel.decay_epochs + 0.5)
    settings = {
        "lr": lr,
        "epochs": parallel.epochs,
        "schedule_flags": flags(schedule),
        "average": trainer.training.average,
    }
    last = min(parallel.epochs, first - 1 + (parallel.decay_epochs or parallel.epochs))
    decays = (max(0, epoch - first + 1) for epoch in range(1, last + 1))
    rates = (lr * share_of_rate(times, shrink, linear_epochs) for times in decays)
    seen_text, inputs = all_digests(corpora.digests(["parallel"], [run.source, run.target])), {}
    if start := trainer.findings.start_models.get(run.direction):
        settings["start_model"] = start.model
        seen_text = sorted({*seen_text, *start.seen_text})
        inputs[start.model] = [start.weights_digest]
    return trainer.stage(
        script="parallel",
        milestone="parallel",
        run=replace(run, phase="parallel"),
        settings=settings,
        seen_text=seen_text,
        inputs=inputs,
        needs=[prepared],
        epochs=[Epoch("P", corpora.lines("parallel"), rate) for rate in rates],
        title="Table 2: parallel data",
    )
