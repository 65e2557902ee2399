"""Not in the paper: a few more epochs on P alone, while the rate falls to zero."""

from dataclasses import replace

from wmt17_plugin.optim.schedule import share_of_rate
from wmt17_plugin.recipe.corpora.parts import Corpora
from wmt17_plugin.recipe.phases.training import Trainer
from wmt17_plugin.recipe.settings import Section, setting
from wmt17_plugin.workflow.stage import Epoch, ModelStage, Skipped


class Settings(Section):
    epochs: int = setting(0, "Epochs on P alone, after the synthetic data", ge=0)
    lr_factor: float = setting(0.3, "Their rate begins at this times `training.lr`", gt=0)
    dropout: float | None = setting(None, "Their `model.dropout`", ge=0, lt=1)
    embed_dropout: float | None = setting(None, "Their `model.embed_dropout`", ge=0, lt=1)

    def dropouts(self) -> dict[str, float]:
        return self.model_dump(include={"dropout", "embed_dropout"}, exclude_none=True)


def fine_tune(
    start: ModelStage, polish: Settings, trainer: Trainer, corpora: Corpora
) -> ModelStage:
    if not polish.epochs:
        raise Skipped
    if start.milestone == "parallel":
        raise Skipped("polish: no synthetic data")
    trainer = replace(trainer, model=trainer.model.model_copy(update=polish.dropouts()))
    lr = trainer.training.lr * polish.lr_factor
    shares = (share_of_rate(n + 1, 1, polish.epochs) for n in range(polish.epochs))
    epochs = [Epoch("P", corpora.lines("parallel"), lr * share) for share in shares]
    settings = {
        "start_model": start.model,
        "lr": lr,
        "epochs": polish.epochs,
        **trainer.linear_decay(epochs),
    }
    return trainer.stage(
        script="polish",
        milestone="synthetic",
        run=replace(start.run, phase="polished"),
        settings=settings,
        seen_text=start.seen_text,
        needs=[start],
        epochs=epochs,
        title="Polishing on the parallel data",
        start=start,
    )
