"""The BLEU of Tables 2 to 4, and what else is done with a finished model.

Ensembles, the choice of a search and shortlists are not in the paper.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from wmt17_plugin.io.storage import value_digest
from wmt17_plugin.model.options import SHORTLIST
from wmt17_plugin.recipe.layout import RunId, results_file, test_bins, translations_folder
from wmt17_plugin.recipe.stages import Load, ModelStage, Setup, Skipped, Stage
from wmt17_plugin.translation.manifest import CHECKPOINT, SEARCH_FILE
from wmt17_plugin.workflow.stage import Work

_FEWEST_MERGES = 4000  # for a shortlist: a smaller softmax is too little of a search
_LINES_A_WORD = 2  # that are decoded for a shortlist, as an estimate


def prepare_tests(setup: Setup, run: RunId, prepared: Stage) -> Stage:
    roles, folder = setup.corpora.binarised_roles, test_bins(run)
    settings, variables = {"tests": roles}, {"test_bins": folder}
    inputs = setup.corpora.digests(roles, [run.source])
    call = setup.call("prepare-tests", "prepare", run, settings, variables, inputs)
    return Stage(**call, needs=[prepared], outputs=[f"{folder}/{role}" for role in roles])


def score(setup: Setup, subject: ModelStage, needs: Sequence[Stage]) -> Stage:
    """`needs` are what the model needs before it can translate the test sets."""
    corpora, decoding, run = setup.corpora, setup.config.decoding, subject.run
    roles, search, name = corpora.scored_roles, decoding.search_flags(), run.model_name
    save_dirs = [str(training.save_dir) for training in subject.trainings]
    interval = 0 if (run.seed or 1) > 1 else decoding.epoch_interval  # one seed gives the curve
    is_main_model = name == run.base
    settings = {
        "tests": roles,
        "checkpoints": ":".join(x for x in subject.archives if x.endswith(f"/{CHECKPOINT}")),
        "search_flags": search,
        "has_own_search": decoding.chooses_search,
        "is_last_epoch": not decoding.chooses_search and subject.settings.get("average", 1) == 1,
        "epoch_interval": interval,
        "draws_attention": bool(roles) and is_main_model and subject.phase != "specialise",
    }
    # The epochs' translations outlive their checkpoints, in a folder named for what made them.
    edits = setup.revisions.edits("score") | setup.revisions.edits("prepare-tests")
    made_by = [corpora.digests(["earlier"], [run.source]), search, *edits.items()]
    by_epoch = f"translations/{value_digest(made_by)[:12]}"
    translations = translations_folder(run.direction, name)
    results = results_file(run.direction, name)
    variables = {
        "model": subject.model,
        "save_dirs": save_dirs,
        "by_epoch": by_epoch,
        "test_bins": test_bins(run),
        "translations": translations,
        "results": results,
        "synthetic_pairs": subject.variables.get("synthetic_pairs") if is_main_model else None,
        "keep_checkpoints": subject.variables.get("keep_checkpoints", 0),
    }
    epochs = sum(len(each.epochs) // interval for each in subject.trainings) if interval else 0
    times = dict.fromkeys(roles, 1) | {"earlier": max(1, epochs)}  # that each is translated
    lines = sum(times[role] * corpora.lines(role) for role in roles)
    inputs = {role: [[part.name, part.digests] for part in corpora[role]] for role in roles}
    return Stage(
        **setup.call("score", subject.phase, run, settings, variables, inputs, by_model=True),
        needs=[subject, *needs],
        outputs=[translations, results] if roles else [results],
        caches=[f"{save_dir}/{by_epoch}" for save_dir in save_dirs],
        work=Work.DECODING,
        most_tasks=sum(times[role] for role in roles),
        load=Load(written=lines, decoded=lines * (1 + decoding.beam) * subject.members),
    )


def ensemble(setup: Setup, members: Sequence[ModelStage]) -> ModelStage:
    """Every seed's model, bundled as one model folder."""
    first, run = members[0], replace(members[0].run, seed=None)
    model, settings = run.path("models"), {"members": [each.model for each in members]}
    return ModelStage(
        **setup.call("ensemble", first.phase, run, settings, {"model": model}, by_model=True),
        needs=members,
        outputs=[model],
        archives=[f"{model}/{number}/{CHECKPOINT}" for number in range(1, len(members) + 1)],
        seen_text=first.seen_text,
        load=Load(models_copied=len(members)),
        title=first.title,
        start=first,
        members=len(members),
    )


def tune(setup: Setup, subject: ModelStage) -> Stage:
    """Choosing a model's beam and length penalty on the validation set."""
    decoding = setup.config.decoding
    beams = decoding.tune_beam or [decoding.beam]
    penalties = decoding.tune_length_penalty or [decoding.length_penalty]
    flags = [f"--beam={beam}" for beam in beams] + [f"--length-penalty={x}" for x in penalties]
    flags.append(f"--precision={decoding.precision}")
    lines = setup.corpora.lines("valid") * len(penalties) * (len(beams) + sum(beams))
    return _adding_a_file(setup, "tune", subject, SEARCH_FILE, {"tuning_flags": flags}, lines)


def evaluate(setup: Setup, subject: ModelStage) -> Stage:
    """A shortlist for each of our models, with which it translates sooner."""
    config = setup.config
    if not config.model.is_ours or config.text.merges < _FEWEST_MERGES:
        raise Skipped
    settings, lines = {"precision": config.decoding.precision}, _LINES_A_WORD * config.text.merges
    return _adding_a_file(setup, "shortlist", subject, SHORTLIST, settings, 2 * lines)


def _adding_a_file(
    setup: Setup, script: str, subject: ModelStage, file: str, settings: dict[str, Any], lines: int
) -> Stage:
    """A stage that decodes so many lines, and writes one file into the model's folder."""
    variables, load = {"model": subject.model}, Load(decoded=lines * subject.members)
    call = setup.call(script, subject.phase, subject.run, settings, variables, by_model=True)
    outputs = [f"{subject.model}/{file}"]
    return Stage(**call, needs=[subject], outputs=outputs, work=Work.DECODING, load=load)
