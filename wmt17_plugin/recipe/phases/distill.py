"""Not in the paper, which builds on it (Crego and Senellart, 2016): sequence-level distillation.

The run's best model is the teacher. It translates P's sources, and any monolingual text in their
language. A student of our architecture trains on those translations alone, and decodes greedily.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wmt17_plugin.model.options import SHORTLIST
from wmt17_plugin.recipe.layout import STUDENT, RunId, stored
from wmt17_plugin.recipe.phases.prepare import augmenting_flags
from wmt17_plugin.recipe.phases.synthetic import translation_stage
from wmt17_plugin.recipe.phases.training import Trainer, linear_epochs, with_optimizer
from wmt17_plugin.recipe.settings import Model, Section, setting
from wmt17_plugin.recipe.stages import Load, ModelStage, Setup, Stage, all_digests
from wmt17_plugin.translation import manifest

_PHASE = "distill"
_LR, _LR_AT_WIDTH = 0.007, 256  # Muon's, as `wmt17 init` sets it
_LR_FACTOR_FROM_A_MEMBER = 0.4


class Settings(Section):
    epochs: int = setting(0, "Epochs of the student on its teacher's translations", ge=0)
    beam: int = setting(5, "The teacher's beam", ge=1)
    hidden_size: int | None = setting(None, "The student's width", ge=1)
    layers: int | None = setting(None, "The layers of its encoder, and of its decoder", ge=1)
    lr: float | None = setting(None, "Its learning rate, under Muon", gt=0, lt=0.1)


def students_setup(setup: Setup) -> Setup:
    """The run's, but for the model, its training and its search.

    A teacher's translations are so regular that the student needs no dropout or label smoothing.
    """
    config, own = with_optimizer(setup, "muon").config, setup.config.section(Settings)
    model, lr_factor = config.model, _LR_FACTOR_FROM_A_MEMBER
    if not _is_like_a_member(setup):
        width, layers, lr_factor = own.hidden_size or _LR_AT_WIDTH, own.layers or 1, 1
        model = Model().changed(hidden_size=width, embed_dim=width, residual=layers > 1)
        model = model.changed(encoder_layers=layers, decoder_layers=layers, layer_norm=True)
        model = model.changed(share_all_embeddings=config.text.joined_dictionary)
    model = model.changed(dropout=0.0, embed_dropout=0.0, variational_dropout=0.0)
    lr = own.lr or _LR * min(1, _LR_AT_WIDTH / model.options().hidden_size) * lr_factor
    kept = config.training.flags if config.model.is_ours else []
    training = config.training.changed(lr=lr, label_smoothing=0.0, flags=kept, average=1)
    decoding = config.decoding.changed(beam=1, tune_beam=None, tune_length_penalty=None, flags=[])
    config = config.changed(model=model, training=training, decoding=decoding)
    return replace(setup, config=config, info=replace(setup.info, start_models={}))


def _is_like_a_member(setup: Setup) -> bool:
    """A student of the teacher's own shape starts from the weights of its first model."""
    own = setup.config.section(Settings)
    return setup.config.model.is_ours and not (own.hidden_size or own.layers)


def teacher(setup: Setup, models: Sequence[ModelStage], needs: Sequence[Stage]) -> Stage:
    """`models` are in the order of the run. `needs` give them their searches and shortlists."""
    run = RunId(models[0].run.direction, STUDENT)
    roles = ("parallel", f"mono-{run.source}")
    inputs, lines = setup.corpora.digests(roles, [run.source]), setup.corpora.lines(*roles)
    settings = {
        "models": [each.model for each in models],
        "texts": list(inputs),
        "chunk_size": setup.config.back_translation.chunk_size,
    }
    paths = {name: f"{run.directions_path('distilled')}/{name}" for name in ("sampled", "teacher")}
    return Stage(
        **setup.call("teacher", _PHASE, run, settings, paths, inputs),
        needs=[*models, *needs],
        outputs=[*paths.values()],
        seen_text=all_digests(inputs, *(each.seen_text for each in models)),
        lines=lines,
        load=Load(written=lines),
    )


def link_teacher(models: Sequence[Path], /, out: Path) -> str:
    """Link the best of the `models` in `out`, by the rule of `results.best_models`."""

    def bleu(model: Path) -> float:
        tried = stored(model / manifest.SEARCH_FILE, manifest.SEARCH_VERSION).get("tried", ())
        return max((each["bleu"] for each in tried), default=0)

    best = max(reversed(models), key=bleu)
    members = manifest.member_folders(best)
    links = {x.name: x for x in (*members[0].glob("dict.*"), members[0] / "text-model")}
    links |= {f"{number}.pt": x / manifest.CHECKPOINT for number, x in enumerate(members, 1)}
    links |= {SHORTLIST: best / SHORTLIST} if (best / SHORTLIST).exists() else {}
    out.mkdir()
    for name, target in links.items():
        (out / name).symlink_to(os.path.relpath(target, out))
    if (best / manifest.SEARCH_FILE).exists():  # for back-translate.sh
        (out / "length-penalty").write_text(str(manifest.Search.of(best).length_penalty))
    return f"The teacher is {best}."


def forward_translate(setup: Setup, chosen: Stage, members: int) -> Stage:
    """back-translate.sh names its direction by the language that is written, and then the other."""
    config, run, beam = setup.config, chosen.run, setup.config.section(Settings).beam
    settings = {
        "search_flags": config.decoding.changed(beam=beam).search_flags(shortcuts=True),
        "max_length": config.text.max_length,
        "longest_source": min(config.text.max_length, setup.info.longest_source),
        "seed": config.seed,
    }
    out = f"{run.directions_path('distilled')}/translated"
    variables = {"reverse_model": chosen.outputs[1], "out": out}
    turned = replace(chosen, run=replace(run, direction=f"{run.target}-{run.source}"))
    stage = translation_stage(setup, _PHASE, turned, settings, variables, {})
    load = replace(stage.load, decoded=chosen.lines * (1 + beam) * members)
    return replace(stage, needs=[chosen], run=run, seen_text=chosen.seen_text, load=load)


def prepare_student(setup: Setup, translated: Stage) -> Stage:
    config, run, lines = setup.config, translated.run, translated.lines
    settings = {"max_length": config.text.max_length, "augmenting_flags": augmenting_flags(config)}
    paths = {"encoded": run.path("encoded"), "data_bin": run.path("data-bin", "distilled")}
    variables = {**paths, "translated": translated.outputs[0]}
    return Stage(
        **setup.call("prepare-student", _PHASE, run, settings, variables),
        needs=[translated],
        outputs=[*paths.values()],
        seen_text=translated.seen_text,
        lines=lines,
        load=Load(binarised=lines, encoded=lines),
    )


def distill(setup: Setup, data: Stage, chosen: Stage, last: ModelStage) -> ModelStage:
    """`setup` is the run's. The report compares the student with `last`, the likeliest teacher."""
    trainer = Trainer.of(students_setup(setup), data.run, STUDENT)
    count = setup.config.section(Settings).epochs
    start = f"{chosen.outputs[1]}/1.pt" if _is_like_a_member(setup) else None
    settings = {"start": start, "lr": trainer.training.lr, "epochs": count, "lr_key": "distill.lr"}
    epochs = linear_epochs("D", data.lines, trainer.training.lr, count)
    variables = {"data_bin": data.variables["data_bin"]}
    call = trainer.call("distill", _PHASE, settings, epochs, data.seen_text, variables)
    return ModelStage(**call, needs=[data], start=last, title="Distilling a student")
