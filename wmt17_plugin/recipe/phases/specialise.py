"""Section 3.2.3, Table 4: hyper-specialisation, which is fine-tuning on the test sets T.

T is the earlier test sets (in the paper, newstest2009 to 2016) with their references, and the final
test (newstest2017) with the model's own translation. There are three ways to train on it:

- With `specialise.lr`, fairseq-train runs plain SGD. The paper has 0.7, for one epoch.
- With several `specialise.tune_lr`, `wmt17 adapt`'s code tries plain SGD at each, and keeps the
  best on the validation set.
- By default, `wmt17 adapt`'s guarded fine-tuning finds a learning rate of its own.

For the last two, specialise.sh calls `adapt_to_tests` in trained.py.
"""

from collections.abc import Sequence
from typing import Any

from pydantic import PositiveFloat

from wmt17_plugin.recipe.fairseq_flags import flags
from wmt17_plugin.recipe.layout import test_bins
from wmt17_plugin.recipe.phases.training import Trainer, seen_flags, with_optimizer
from wmt17_plugin.recipe.settings import Many, Section, setting
from wmt17_plugin.recipe.stages import Epoch, Load, ModelStage, Setup, Skipped, Stage, all_digests
from wmt17_plugin.translation.manifest import CHECKPOINT
from wmt17_plugin.workflow.stage import Work

_NAME = "specialise"  # of the script, and of the phase
_TITLE = "Table 4: hyper-specialisation"
_USUAL_EPOCHS = 6  # for the estimates, with the trials and the replay data


class Settings(Section):
    lr: float | None = setting(None, "The learning rate of the paper's plain SGD", gt=0)
    tune_lr: Many[PositiveFloat] | None = setting(None, "Learning rates to choose among")
    epochs: int | None = setting(None, "Passes over the test sets", ge=0)

    @property
    def learning_rates(self) -> list[float]:
        return list(self.tune_lr or ([self.lr] if self.lr else []))


def specialise(
    setup: Setup, start: ModelStage, for_translating: Sequence[Stage], without_final: bool = False
) -> ModelStage:
    """Plan the fine-tuning of `start` on T.

    `for_translating` lists the stages that must finish before it translates the final test.
    """
    config, corpora, own = setup.config, setup.corpora, setup.config.section(Settings)
    roles, name, label = corpora.test_roles, "specialised", "T"
    if own.epochs == 0:
        raise Skipped("specialise: specialise.epochs is 0")
    if not roles:
        raise Skipped("" if corpora.scored_roles else "specialise and BLEU: no test sets")
    if without_final:
        name, label = "specialised-without-final", "T-final"
        if len(roles) < 2:
            raise Skipped(f"{name}: it needs both earlier test sets and a final one")
        roles = ["earlier"]
    # Plain SGD, as in the paper and in `wmt17 adapt --lr`, so that a learning rate means one thing.
    trainer = Trainer.of(with_optimizer(setup, "sgd"), start.run, name)
    run, pinned_lr = trainer.run, setup.specialise_lr.get(start.run.direction)
    lrs = own.learning_rates or ([pinned_lr] if pinned_lr else [])
    inputs = corpora.digests(roles, [run.source]) | corpora.digests(["earlier"], [run.target])
    if len(lrs) != 1:
        needs = [start, *for_translating] if config.decoding.chooses_search else [start]
        call = _adapting(trainer, start, roles, inputs, lrs)
        return ModelStage(**call, needs=needs, title=_TITLE, start=start)
    count, translates = own.epochs or 1, "final" in roles
    settings = {
        "start_model": start.model,
        "tests": roles,
        "data": label,
        "max_length": config.text.max_length,
        "search_flags": config.decoding.search_flags() if translates else [],
        "has_own_search": translates and config.decoding.chooses_search,
        "lr": lrs[0],
        "epochs": count,
    }
    data = {"encoded": run.path("encoded"), "data_bin": run.path("data-bin")}
    epochs = [Epoch(label, corpora.lines(*roles), lrs[0])] * count
    seen_text, paths = all_digests(inputs, start.seen_text), data | {"test_bins": test_bins(run)}
    call = trainer.call(_NAME, _NAME, settings, epochs, seen_text, paths, inputs, by_model=True)
    call["outputs"] = [*data.values(), *call["outputs"]]
    needs = [start, *for_translating] if translates else [start]
    return ModelStage(**call, needs=needs, is_open_ended=True, title=_TITLE, start=start)


def _adapting(
    trainer: Trainer, start: ModelStage, roles: list[str], inputs: dict[str, Any], lrs: list[float]
) -> dict[str, Any]:
    """As `Trainer.call`. It runs in one process and keeps no checkpoints, since it is short."""
    setup, run, model = trainer.setup, trainer.run, trainer.run.path("models")
    corpora, decoding = setup.corpora, setup.config.decoding
    epochs = setup.config.section(Settings).epochs or (1 if lrs else None)
    options = {"epochs": epochs, "seed": trainer.seed, "precision": trainer.training.precision}
    search = {"beam": decoding.beam, "length_penalty": decoding.length_penalty}
    adapt_flags = flags(options) + ([] if decoding.chooses_search else flags(search))
    adapt_flags += [f"--lr={lr}" for lr in lrs]
    settings = {"start_model": start.model, "tests": roles, "lr": None, "adapt_flags": adapt_flags}
    seen_text = all_digests(inputs, start.seen_text)
    variables = {"model": model, "seen_flags": seen_flags(seen_text)}
    trained = corpora.lines(*roles) * (epochs or _USUAL_EPOCHS) * max(1, len(lrs))
    validated = (1 + max(1, len(lrs))) * corpora.lines("valid")
    decoded = (corpora.lines("final") + validated) * (1 + decoding.beam)
    return setup.call(_NAME, _NAME, run, settings, variables, inputs, by_model=True) | {
        "outputs": [model],
        "archives": [f"{model}/{CHECKPOINT}"],
        "seen_text": seen_text,
        "work": Work.ADAPTING,
        "load": Load(trained=trained, decoded=decoded, models_copied=1),
    }
