"""Training on the parallel text P, at a constant rate until its plateau (Table 2)."""

from dataclasses import replace
from typing import Any, Literal

from wmt17_plugin.optim.schedule import share_of_rate
from wmt17_plugin.recipe.corpora.parts import Corpora, all_digests
from wmt17_plugin.recipe.fairseq_flags import flags, names_in
from wmt17_plugin.recipe.layout import RunId
from wmt17_plugin.recipe.phases.training import Trainer
from wmt17_plugin.recipe.settings import Model, Section, SettingError, Training, setting
from wmt17_plugin.workflow.stage import Epoch, ModelStage, Stage


class Settings(Section):
    schedule: Literal["plateau", "linear"] = setting("plateau", "The rate's course on P")
    epochs: int = setting(13, "The most epochs on P", ge=1)
    decay_epochs: int | None = setting(None, "Stop after this many epochs of decay", ge=1)
    force_anneal: int | None = setting(None, "The epoch in which decay begins at the latest", ge=1)
    lr_threshold: float = setting(0.0, "The relative gain that an epoch must bring", ge=0, lt=1)
    lr_patience: int = setting(0, "Epochs without that gain that are let pass", ge=0)

    @property
    def first_decay_epoch(self) -> int:
        """Unless a plateau comes sooner."""
        return self.force_anneal or self.epochs + 1


def check(parallel: Settings, training: Training, model: Model) -> None:
    if parallel.schedule == "linear":
        for key in parallel.model_dump(exclude={"schedule", "epochs"}, exclude_defaults=True):
            raise SettingError(f"parallel.{key}", 'needs parallel.schedule = "plateau".')
        if "--warmup-init-lr" in names_in([*training.flags, *model.flags]):
            raise SettingError("parallel.schedule", "is linear, which has no --warmup-init-lr.")
        return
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
    lr, pairs = trainer.training.lr, corpora.lines("parallel")
    settings: dict[str, Any] = {"lr": lr, "epochs": parallel.epochs}
    if parallel.schedule == "linear":
        shares = (share_of_rate(n + 1, 1, parallel.epochs) for n in range(parallel.epochs))
        epochs = [Epoch("P", pairs, lr * share) for share in shares]
        settings |= trainer.linear_decay(epochs)
    else:
        settings["schedule_flags"], rates = _until_plateau(parallel, trainer.training)
        epochs = [Epoch("P", pairs, rate) for rate in rates]
    settings["average"] = trainer.training.average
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
        epochs=epochs,
        title="Table 2: parallel data",
    )


def _until_plateau(parallel: Settings, training: Training) -> tuple[list[str], list[float]]:
    """The scheduler's flags, and each epoch's rate if no plateau comes."""
    lr, shrink = training.lr, training.lr_shrink
    own = parallel.model_dump(exclude={"schedule", "epochs", "decay_epochs"})
    schedule, first, linear_epochs = {"lr_shrink": shrink} | own, parallel.first_decay_epoch, None
    if training.decay == "linear":
        linear_epochs = parallel.decay_epochs or parallel.epochs + 1 - first
        schedule |= {"linear_decay": linear_epochs, "stop_min_lr": 0}
    elif parallel.decay_epochs:  # between the last rate wanted and the next
        schedule["stop_min_lr"] = lr * shrink ** (parallel.decay_epochs + 0.5)
    last = min(parallel.epochs, first - 1 + (parallel.decay_epochs or parallel.epochs))
    decays = (max(0, epoch - first + 1) for epoch in range(1, last + 1))
    return flags(schedule), [lr * share_of_rate(times, shrink, linear_epochs) for times in decays]
