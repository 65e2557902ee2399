"""Hyper-specialisation: one more pass, over the test sets T (Table 4)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from wmt17_plugin.recipe.layout import path, test_bins
from wmt17_plugin.recipe.phases.score import search_flags
from wmt17_plugin.recipe.phases.training import Trainer
from wmt17_plugin.recipe.settings import Decoding, Many, Section, Text, setting
from wmt17_plugin.recipe.sources.parts import Corpora, all_digests
from wmt17_plugin.recipe.stage import Epoch, ModelStage, Skipped, Stage


class Settings(Section):
    lr: float = setting(0.7, "The rate of SGD", gt=0)
    tune_lr: Many[Annotated[float, Field(gt=0)]] | None = setting(None, "Rates to choose among")
    epochs: int = setting(1, "Passes over the test sets", ge=0)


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
    if not specialise.epochs:
        raise Skipped("specialise: specialise.epochs is 0")
    if not roles:
        raise Skipped("specialise and BLEU: no test sets")
    if without_final:
        name, label = "specialised-without-final", "T-final"
        if len(roles) < 2:
            raise Skipped(f"{name}: it needs both earlier test sets and a final one")
        roles = ["earlier"]
    run, translates = replace(start.run, phase=name), "final" in roles
    inputs = corpora.digests(roles, [run.source]) | corpora.digests(["earlier"], [run.target])
    rates, passes = specialise.tune_lr or [specialise.lr], range(specialise.epochs)
    settings = {
        "start_model": start.model,
        "tests": roles,
        "data": label,
        "max_length": text.max_length,
        "search_flags": search_flags(decoding) if translates else [],
        "has_own_search": translates and decoding.chooses_search,
        "rates": rates,
        "epochs": specialise.epochs,
        "rate_is_for": specialise.tune_lr and specialise.epochs,  # so more epochs choose again
    }
    data = {"encoded": path("encoded", run), "data_bin": path("data-bin", run)}
    # As in the paper and in `wmt17 adapt`, so that a rate means one thing.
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
        epochs=[Epoch(label, corpora.lines(*roles), rate) for rate in rates for _ in passes],
        title="Table 4: hyper-specialisation",
        start=start,
    )
