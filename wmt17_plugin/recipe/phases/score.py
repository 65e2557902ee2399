"""Translating the test sets with a model and with each of its epochs, and scoring them."""

from collections.abc import Sequence

from wmt17_plugin.io.storage import value_digest
from wmt17_plugin.recipe.corpora.parts import Corpora
from wmt17_plugin.recipe.fairseq_flags import generation_flags, without
from wmt17_plugin.recipe.layout import model_name, results_file, test_bins, translations_folder
from wmt17_plugin.recipe.revisions import Revisions
from wmt17_plugin.recipe.settings import Decoding
from wmt17_plugin.translation.manifest import CHECKPOINT
from wmt17_plugin.workflow.stage import Load, ModelStage, Stage, Work


def search_flags(decoding: Decoding) -> list[str]:
    own = generation_flags(decoding.precision, beam=decoding.beam, lenpen=decoding.length_penalty)
    return [*own, *without({"--sampling-topp"}, decoding.flags)]  # only back-translation samples


def evaluate(
    subject: ModelStage,
    for_translating: Sequence[Stage],
    decoding: Decoding,
    corpora: Corpora,
    revisions: Revisions,
) -> Stage:
    run, roles, search = subject.run, corpora.scored_roles, search_flags(decoding)
    name = model_name(run)
    members = range(1, len(subject.settings.get("members", ())) + 1)
    folders = [f"{subject.model}/{number}" for number in members] or [subject.model]
    save_dirs = [str(training.save_dir) for training in subject.trainings]
    interval = 0 if (run.seed or 1) > 1 else decoding.epoch_interval  # one seed gives the curve
    is_main_model = name == run.phase
    # The epochs' translations outlive their checkpoints, in a folder named for what made them.
    edits = revisions.edits("score") | revisions.edits("prepare-tests")
    made_by = [corpora.digests(["earlier"], [run.source]), search, *edits.items()]
    settings = {
        "runs": [save_dir.rpartition("/")[2] for save_dir in save_dirs],
        "tests": roles,
        "checkpoints": ":".join(f"{folder}/{CHECKPOINT}" for folder in folders),
        "search_flags": search,
        "has_own_search": decoding.chooses_search,
        "is_last_epoch": not decoding.chooses_search and subject.settings.get("average", 1) == 1,
        "epoch_interval": interval,
        "by_epoch": f"translations/{value_digest(made_by)[:12]}",
        "draws_attention": bool(roles) and is_main_model and subject.milestone != "specialise",
    }
    translations = translations_folder(run.direction, name)
    results = results_file(run.direction, name)
    paths = {
        "model": subject.model,
        "save_dirs": save_dirs,
        "test_bins": test_bins(run),
        "translations": translations,
        "results": results,
        "synthetic_pairs": subject.paths.get("synthetic_pairs") if is_main_model else None,
    }
    epochs = sum(len(each.epochs) // interval for each in subject.trainings) if interval else 0
    times = dict.fromkeys(roles, 1) | {"earlier": max(1, epochs)}  # that each is translated
    lines = sum(times[role] * corpora.lines(role) for role in roles)
    return Stage(
        script="score",
        milestone=subject.milestone,
        run=run,
        settings=settings,
        outputs=[translations, results] if roles else [results],
        needs=[subject, *for_translating],
        inputs={role: [[part.name, part.digests] for part in corpora[role]] for role in roles},
        paths=paths,
        caches=[f"{save_dir}/{settings['by_epoch']}" for save_dir in save_dirs],
        is_named_for_model=True,
        work=Work.DECODING,
        most_shares=sum(times[role] for role in roles),
        load=Load(written=lines, decoded=lines * (1 + decoding.beam) * len(folders)),
    )
