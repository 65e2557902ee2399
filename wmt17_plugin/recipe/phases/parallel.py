"""Section 3.2.1, Table 2: training on the parallel text P.

The learning rate stays constant until the validation perplexity reaches a plateau, and then decays.
Beyond the paper, it may fall linearly, over a number of epochs or over `training.hours`.
"""

from typing import Literal

from wmt17_plugin.optim.schedule import decay_factor
from wmt17_plugin.recipe.fairseq_flags import flags, names_in
from wmt17_plugin.recipe.layout import RunId
from wmt17_plugin.recipe.phases.training import Trainer, linear_epochs
from wmt17_plugin.recipe.settings import Section, SettingError, SharedConfig, Training, setting
from wmt17_plugin.recipe.stages import Epoch, ModelStage, Setup, Stage, all_digests

MOST_EPOCHS = 40  # that are of any use, however many hours there are
_TITLE = "Table 2: parallel data"


class Settings(Section):
    schedule: Literal["plateau", "linear"] = setting("plateau", "The learning rate's course on P")
    epochs: int = setting(13, "The most epochs on P", ge=1)
    decay_epochs: int | None = setting(None, "Stop after this many epochs of decay", ge=1)
    force_anneal: int | None = setting(None, "The epoch in which decay begins at the latest", ge=1)
    lr_threshold: float = setting(0.0, "The relative gain that an epoch must bring", ge=0, lt=1)
    lr_patience: int = setting(
        0, "Consecutive epochs that may miss `lr_threshold` before decay starts", ge=0
    )

    @property
    def first_decay_epoch(self) -> int:
        """Unless a plateau comes sooner."""
        return self.force_anneal or self.epochs + 1


def fits_the_hours(config: SharedConfig) -> bool:
    """A length that the user sets wins."""
    return bool(config.training.hours) and "epochs" not in config.section(Settings).model_fields_set


def check(config: SharedConfig) -> None:
    parallel, training, model = config.section(Settings), config.training, config.model
    if parallel.schedule == "linear":
        for key in parallel.model_dump(exclude={"schedule", "epochs"}, exclude_defaults=True):
            raise SettingError(f"parallel.{key}", 'needs parallel.schedule = "plateau".')
        if "--warmup-init-lr" in names_in([*training.flags, *model.flags]):
            raise SettingError("parallel.schedule", "is linear, which has no --warmup-init-lr.")
        return
    if fits_the_hours(config):
        cure = 'Set parallel.schedule = "linear", or give parallel.epochs.'
        raise SettingError("training.hours", f"cannot foresee a plateau. {cure}")
    has_an_end = parallel.decay_epochs or parallel.first_decay_epoch <= parallel.epochs
    if training.decay == "linear" and not has_an_end:
        cure = "Give parallel.decay_epochs, or a parallel.force_anneal within parallel.epochs."
        raise SettingError("training.decay", f"is linear, so it needs a length. {cure}")


def parallel(setup: Setup, run: RunId, prepared: Stage) -> ModelStage:
    own, trainer = setup.config.section(Settings), Trainer.of(setup, run, "parallel")
    lr, pairs = trainer.training.lr, setup.corpora.lines("parallel")
    schedule_flags: list[str] = []
    is_fitted, time = fits_the_hours(setup.config), setup.time_for_p
    if is_linear := own.schedule == "linear":
        epochs = linear_epochs("P", pairs, lr, time.epochs if is_fitted else own.epochs)
    else:
        schedule_flags, lrs = _until_plateau(own, trainer.training)
        epochs = [Epoch("P", pairs, each) for each in lrs]
    start = setup.info.start_models.get(run.direction)
    settings = {
        "start_model": start and start.model,
        "lr": lr,
        "epochs": MOST_EPOCHS if is_fitted else own.epochs,
        "hours": trainer.training.hours if is_fitted else None,
        "is_linear": is_linear,
        "schedule_flags": schedule_flags,
        "average": trainer.training.average,
    }
    text = setup.corpora.digests(["parallel"], [run.source, run.target])
    seen_text = all_digests(text, start.seen_text if start else ())
    inputs = {start.model: [start.weights_digest]} if start else {}
    # Outside the cache key, so that a test set or a student can be added without training again.
    fit = {"fit_seconds": round(time.seconds, 2), "fit_other_epochs": round(time.other_epochs, 3)}
    variables = {"fit_flags": flags(fit), "decay_updates": None} if is_fitted else {}
    call = trainer.call("parallel", "parallel", settings, epochs, seen_text, variables, inputs)
    return ModelStage(**call, needs=[prepared], is_open_ended=not is_linear, title=_TITLE)


def _until_plateau(parallel: Settings, training: Training) -> tuple[list[str], list[float]]:
    """The scheduler's flags, and each epoch's learning rate if no plateau comes."""
    lr, shrink = training.lr, training.lr_shrink
    own = parallel.model_dump(exclude={"schedule", "epochs", "decay_epochs"})
    schedule, first, linear = {"lr_shrink": shrink} | own, parallel.first_decay_epoch, None
    if training.decay == "linear":
        linear = parallel.decay_epochs or parallel.epochs + 1 - first
        schedule |= {"linear_decay": linear, "stop_min_lr": 0}
    elif parallel.decay_epochs:  # between the last learning rate that is wanted and the next
        schedule["stop_min_lr"] = lr * shrink ** (parallel.decay_epochs + 0.5)
    last = min(parallel.epochs, first - 1 + (parallel.decay_epochs or parallel.epochs))
    decays = (max(0, epoch - first + 1) for epoch in range(1, last + 1))
    return flags(schedule), [lr * decay_factor(times, shrink, linear) for times in decays]
