"""Hyper-specialisation: more training, on the test sets T (Table 4)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from wmt17_plugin.recipe.corpora.parts import Corpora, all_digests
from wmt17_plugin.recipe.fairseq_flags import flags
from wmt17_plugin.recipe.layout import RunId, path, test_bins
from wmt17_plugin.recipe.phases.score import search_flags
from wmt17_plugin.recipe.phases.training import Trainer
from wmt17_plugin.recipe.settings import Decoding, Many, Model, Section, Text, setting
from wmt17_plugin.workflow.stage import Epoch, Load, ModelStage, Skipped, Stage, Work

_TITLE = "Table 4: hyper-specialisation"
_USUAL_EPOCHS = 6  # for the estimates, with the trials and the replayed text


class Settings(Section):
    lr: float | None = setting(None, "The rate of the paper's plain SGD", gt=0)
    tune_lr: Many[Annotated[float, Field(gt=0)]] | None = setting(None, "Rates to choose among")
    epochs: int | None = setting(None, "Passes over the test sets", ge=0)

    @property
    def rates(self) -> list[float]:
        """Empty for the training of `wmt17 adapt`, which finds its own."""
        return list(self.tune_lr or ([self.lr] if self.lr else []))

    def as_stored(self, model: Model) -> "Settings":
        """With the rate of a stage that an earlier release ran for these settings."""
        return self.model_copy(update={"lr": 0.7 if model.is_ours else 0.02})


def fine_tune(
    start: ModelStage,
    for_translating: Sequence[Stage],
    specialise: Settings,
    decoding: Decoding,
    text: Text,
    trainer: Trainer,
    corpora: Corpora,
    without_final: bool = False,
) -> ModelStage:
    roles, name, label = corpora.test_roles, "specialised", "T"
    if specialise.epochs == 0:
        raise Skipped("specialise: specialise.epochs is 0")
    if not roles:
        raise Skipped("" if corpora.scored_roles else "specialise and BLEU: no test sets")
    if without_final:
        name, label = "specialised-without-final", "T-final"
        if len(roles) < 2:
            raise Skipped(f"{name}: it needs both earlier test sets and a final one")
        roles = ["earlier"]
    run, translates = replace(start.run, phase=name), "final" in roles
    inputs = corpora.digests(roles, [run.source]) | corpora.digests(["earlier"], [run.target])
    if not specialise.rates:
        return _guarded(
            start, for_translating, run, roles, inputs, specialise, decoding, trainer, corpora
        )
    rates, epochs = specialise.rates, specialise.epochs or 1
    settings = {
        "start_model": start.model,
        "tests": roles,
        "data": label,
        "max_length": text.max_length,
        "search_flags": search_flags(decoding) if translates else [],
        "has_own_search": translates and decoding.chooses_search,
        "rates": rates,
        "epochs": epochs,
        "rate_is_for": specialise.tune_lr and epochs,  # so more epochs choose again
    }
    data = {"encoded": path("encoded", run), "data_bin": path("data-bin", run)}
    # As in the paper and in `wmt17 adapt --lr`, so that a rate means one thing.
    return trainer.with_plain_sgd().stage(
        script="specialise",
        milestone="specialise",
        run=run,
        settings=settings,
        seen_text=all_digests(inputs, start.seen_text),
        paths=data | {"test_bins": test_bins(run)},
        more_outputs=[*data.values()],
        needs=[start, *for_translating] if translates else [start],
        inputs=inputs,
        is_named_for_model=True,
        epochs=[Epoch(label, corpora.lines(*roles), rate) for rate in rates for _ in range(epochs)],
        title=_TITLE,
        start=start,
    )


def _guarded(
    start: ModelStage,
    for_translating: Sequence[Stage],
    run: RunId,
    roles: Sequence[str],
    inputs: dict[str, list[str]],
    specialise: Settings,
    decoding: Decoding,
    trainer: Trainer,
    corpora: Corpora,
) -> ModelStage:
    """It runs in one process and keeps no checkpoints: beside the other phases it is short."""
    options: dict[str, object] = {
        "epochs": specialise.epochs,
        "seed": trainer.seed + (run.seed or 1) - 1,
        "precision": trainer.training.precision,
    }
    if not decoding.chooses_search:
        options |= {"beam": decoding.beam, "length_penalty": decoding.length_penalty}
    seen_text, lines = all_digests(inputs, start.seen_text), corpora.lines(*roles)
    settings = {
        **trainer.settings(run, ()),  # which training.sh needs
        "start_model": start.model,
        "tests": roles,
        "rates": [],
        "adapt_flags": flags(options),
        "seen_flags": [f"--seen={digest}" for digest in seen_text],
    }
    decoded = (corpora.lines("final") + 2 * corpora.lines("valid")) * (1 + decoding.beam)
    return ModelStage(
        script="specialise",
        milestone="specialise",
        run=run,
        settings=settings,
        outputs=[path("models", run)],
        needs=[start, *for_translating] if decoding.chooses_search else [start],
        inputs=inputs,
        paths={"model": path("models", run)},
        seen_text=seen_text,
        is_named_for_model=True,
        work=Work.ADAPTING,
        load=Load(
            trained=lines * (specialise.epochs or _USUAL_EPOCHS), decoded=decoded, models_copied=1
        ),
        title=_TITLE,
        start=start,
    )
