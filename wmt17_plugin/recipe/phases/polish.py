"""Not in the paper: a few more epochs on P alone, while the learning rate falls to zero."""

from wmt17_plugin.recipe.phases.training import Trainer, linear_epochs
from wmt17_plugin.recipe.settings import Section, setting
from wmt17_plugin.recipe.stages import ModelStage, Setup, Skipped


class Settings(Section):
    epochs: int = setting(0, "Epochs on P alone, after the synthetic data", ge=0)
    lr_factor: float = setting(0.3, "Their learning rate begins at this times `training.lr`", gt=0)
    dropout: float | None = setting(None, "Their `model.dropout`", ge=0, lt=1)
    embed_dropout: float | None = setting(None, "Their `model.embed_dropout`", ge=0, lt=1)

    def dropouts(self) -> dict[str, float]:
        return self.model_dump(include={"dropout", "embed_dropout"}, exclude_none=True)


def fine_tune(setup: Setup, start: ModelStage) -> ModelStage:
    polish = setup.config.section(Settings)
    if not polish.epochs:
        raise Skipped
    if start.phase == "parallel":
        raise Skipped("polish: no synthetic data")
    trainer = Trainer.of(setup.changed("model", **polish.dropouts()), start.run, "polished")
    lr = trainer.training.lr * polish.lr_factor
    settings = {"start_model": start.model, "lr": lr, "epochs": polish.epochs, "is_linear": True}
    epochs = linear_epochs("P", setup.corpora.lines("parallel"), lr, polish.epochs)
    call = trainer.call("polish", "synthetic", settings, epochs, start.seen_text)
    return ModelStage(**call, needs=[start], start=start, title="Polishing on the parallel data")
