import gzip
import itertools
import json
import shutil
import subprocess
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from recipe_runs import changed
from stub_stages import cluster, stub_stage
from support import wmt17, write_lines

from wmt17_plugin.errors import UserError
from wmt17_plugin.recipe.layout import RunId
from wmt17_plugin.recipe.phases import MODULES
from wmt17_plugin.recipe.phases.training import Trainer
from wmt17_plugin.recipe.stages import ModelInfo, ModelStage, Stage
from wmt17_plugin.recipe.user_models import load_start_models
from wmt17_plugin.translation.manifest import Manifest
from wmt17_plugin.workflow.records import Records
from wmt17_plugin.workflow.scripts import assignments
from wmt17_plugin.workflow.slurm.jobs import plan_jobs


@pytest.fixture
def reverse_model(data, text_model_folder):
    def make(source="de", target="en", phase="parallel", seen=(), positions=1024):
        shutil.copytree(text_model_folder, data / "model" / "text-model")
        for path in text_model_folder.glob("dict.*"):
            shutil.copy(path, data / "model")
        options = Namespace(arch="transformer", max_source_positions=positions)
        weights = {"encoder.version": torch.ones(1), "decoder.version": torch.ones(1)}
        torch.save({"args": options, "model": weights}, data / "model" / "model.pt")
        Manifest(source, target, phase, list(seen)).save(data / "model")
        return "data.reverse_model.en-de=model"

    return make


def test_every_stage_comes_after_those_it_needs_and_owns_its_outputs(plan):
    stages = plan().stages
    assert all(stages.index(need) < stages.index(s) for s in stages for need in s.needs)
    outputs = [output for stage in stages for output in stage.outputs]
    assert len(set(outputs)) == len(outputs)


def test_back_translation_uses_the_targets_text_and_the_other_parallel_model(plan):
    stages = plan("directions=de-en").by_name
    assert list(stages["sample.de-en"].inputs) == ["corpus/mono-en.en"]
    assert stages["back-translate.de-en"].settings["reverse_model"] == "models/en-de/parallel"


def test_a_changed_setting_touches_only_the_stages_that_depend_on_it(plan):
    before = plan()
    assert changed(before, plan("specialise.lr=0.1")) == {
        n for n in before.by_name if "special" in n
    }
    how = ["jobs=1", "engine=slurm", "decoding.batch_size=2", "training.processes=2"]
    how += ["training.save_interval_updates=9", "training.keep_checkpoints=3"]
    assert changed(before, plan(*how)) == set()
    assert changed(before, plan("decoding.beam=2")) == {
        n for n in before.by_name if n.startswith(("score", "specialise"))
    }
    assert not any(
        "parallel" in n or "shards" in n for n in changed(before, plan("synthetic.select_top=9"))
    )


def test_a_changed_input_touches_only_the_stages_that_depend_on_it(plan, data):
    before = plan()
    write_lines(data / "demo" / "mono.de", ["andere Nachrichten"])
    assert changed(before, plan()) == {"statistics"} | {
        name
        for name, stage in before.by_name.items()
        if "en-de" in name and stage.phase not in ("prepare", "parallel")
    }


def test_the_final_references_reach_nothing_but_scoring(plan, data):
    before = plan("directions=de-en")
    write_lines(data / "demo" / "final-test.en", ["another reference"] * 3)
    assert {name.split(".")[0] for name in changed(before, plan("directions=de-en"))} == {"score"}


def test_saving_an_input_another_way_changes_no_stage(plan, data):
    before, path = plan(), data / "demo" / "train.de"
    path.write_bytes(gzip.compress(path.read_text().replace("\n", "\r\n").encode("utf-16")))
    assert changed(before, plan()) == set()


@pytest.mark.parametrize(
    ("overrides", "absent", "present", "note"),
    [
        (["data.monolingual.de="], "shards.en-de", "shards.de-en", "en-de: skipping synthetic"),
        (["data.tests=", "data.final_test="], "specialise", "synthetic.en-de", "no test sets"),
        (["data.tests="], "without-final", "specialise.en-de", "specialised-without-final"),
        (["specialise.epochs=0"], "specialise", "synthetic.en-de", "specialise.epochs is 0"),
        (
            ["data.monolingual=", "data.synthetic.en-de=demo/mono.{lang}"],
            "back-translate",
            "shards.en-de",
            "skipping back-translate",
        ),
    ],
)
def test_a_phase_without_data_is_skipped_with_a_line(plan, overrides, absent, present, note):
    made = plan(*overrides)
    assert absent not in " ".join(made.by_name)
    assert present in " ".join(made.by_name)
    assert note in " ".join(made.skipped)


def test_a_users_reverse_model_saves_training_one_and_passes_on_what_it_saw(plan, reverse_model):
    stages = plan("directions=en-de", reverse_model(seen=["abc"])).by_name
    assert "parallel.de-en" not in stages
    assert "abc" in stages["synthetic.en-de"].seen_text
    assert "longest_source" not in stages["back-translate.en-de"].settings


def test_a_reverse_model_gets_no_line_beyond_its_positions(plan, reverse_model):
    stages = plan("directions=en-de", reverse_model(positions=64)).by_name
    assert stages["back-translate.en-de"].settings["longest_source"] == 63


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ({"phase": "specialised"}, "was specialised"),
        ({"source": "en", "target": "de"}, "must trans"),
    ],
)
def test_an_unfit_reverse_model_is_refused(plan, reverse_model, manifest, message):
    with pytest.raises(UserError, match=message):
        plan(reverse_model(**manifest))


def test_a_reverse_model_that_saw_the_final_references_is_refused(plan, reverse_model):
    references = plan().setup.corpora["final"][0].digests["de"]
    with pytest.raises(UserError, match="has seen the references"):
        plan(reverse_model(phase="synthetic", seen=[references]))


def test_the_final_test_cannot_also_be_an_earlier_one(plan):
    with pytest.raises(UserError, match="Two test sets"):
        plan("data.tests=demo/final-test.{lang}")
    with pytest.raises(UserError, match="final test"):
        plan("data.tests={name='copy', en='demo/final-test.en', de='demo/final-test.de'}")


def test_unequal_parallel_files_are_refused_before_any_stage(data, tmp_path):
    write_lines(data / "demo" / "train.en", ["x"] * 100)
    write_lines(data / "demo" / "train.de", ["x"] * 99)
    result = wmt17("run", "demo", "--data", data, "--work", tmp_path / "work")
    assert "train.en has 100 lines" in result.stderr
    assert "train.de has 99 lines" in result.stderr
    assert not (tmp_path / "work" / "logs").exists()


def test_settings_reach_bash_as_text(tmp_path):
    text = "a; $(touch ran) `touch ran` 'ü'\n*"
    settings = "".join(f"{line}\n" for line in assignments({"one": text, "many": [text, 2]}))
    script = f'{settings}printf "%s|" "$one" "${{many[@]}}"'
    result = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, check=True)
    assert result.stdout.decode() == f"{text}|{text}|2|"
    assert not (tmp_path / "ran").exists()


def test_a_stage_resumes_its_outputs_but_sets_them_aside_when_its_basis_changes(tmp_path):
    records = Records(tmp_path)
    first, second = (stub_stage("x", settings={"lr": lr}, outputs=("out",)) for lr in (1, 2))
    assert records.begin(first) == "starting"
    write_lines(tmp_path / "out", ["weights"])
    assert not records.is_current(first)
    assert records.begin(first) == "resuming"
    records.end(first.name, seconds=1, succeeded=True)
    assert records.is_current(first)
    assert records.begin(second) == "starting again, as lr changed"
    assert not (tmp_path / "out").exists()
    write_lines(tmp_path / "out", ["a slip"])
    assert "set aside" in records.begin(first)
    assert (tmp_path / "out").read_text() == "weights\n"
    assert [path.read_text() for path in tmp_path.glob("superseded/x/*/out")] == ["a slip\n"]


def test_a_log_goes_aside_and_comes_back_with_its_outputs(tmp_path):
    first, second = (stub_stage("x", settings={"lr": lr}) for lr in (1, 2))
    Records(tmp_path).begin(first)
    log = write_lines(tmp_path / "logs" / "x.log", ["an epoch"])
    Records(tmp_path).begin(second)
    assert not log.exists()
    Records(tmp_path).begin(first)
    assert log.read_text() == "an epoch\n"


@pytest.mark.parametrize("saved", ["checkpoint3.pt", "checkpoint_3_70.pt", "epochs.json"])
def test_another_number_of_epochs_costs_no_training(tmp_path, saved):
    def begin(epochs):
        stage = stub_stage(
            "x",
            settings={"epochs": epochs},
            outputs=["checkpoints/x"],
            variables={"save_dir": "checkpoints/x"},
            kind=Stage,
            phase="parallel",
            run=RunId(),
            is_open_ended=True,
        )
        return Records(tmp_path).begin(stage)

    begin(5)
    history = json.dumps({"format_version": 1, "epochs": [{}] * 3})
    path = write_lines(tmp_path / "checkpoints" / "x" / saved, [history])
    assert [begin(epochs) for epochs in (6, 3)] == ["resuming"] * 2
    assert begin(2) == "starting again, as epochs changed"
    assert not path.exists()
    assert "set aside" in begin(3)
    assert path.exists()


def test_a_dry_run_says_which_settings_changed(plan, data, tmp_path):
    Records(tmp_path / "work").begin(plan().by_name["parallel.en-de"])
    command = ["run", "demo", "--data", data, "--work", tmp_path / "work", "--dry-run"]
    assert "parallel.en-de (will go on, as it is unfinished)" in wmt17(*command).stdout
    assert "as lr changed" in wmt17(*command, "--set", "training.lr=0.1").stdout


@pytest.mark.parametrize("key", ["parallel", "monolingual.de", "synthetic.en-de"])
def test_a_test_set_as_training_data_is_refused(plan, key):
    with pytest.raises(UserError, match=r"leaves nothing of .*earlier-test.*test copy: 3"):
        plan(f"data.{key}=demo/earlier-test.{{lang}}")


def test_in_domain_text_need_not_be_parallel(plan, data):
    write_lines(data / "domain.en", ["one"])
    write_lines(data / "domain.de", ["eins", "zwei"])
    stage = plan("data.in_domain=domain.{lang}").by_name["synthetic.de-en"]
    assert stage.settings["in_domain"] == ["corpus/in-domain-de.de"]


@pytest.mark.parametrize("test", ["earlier-test", "final-test"])
def test_validating_on_a_test_set_gets_a_warning(plan, caplog, test):
    plan(f"data.valid=demo/{test}.{{lang}}")
    assert "steers the learning rate" in caplog.text


def test_a_listed_phase_takes_its_place_between_the_others(plan, monkeypatch):
    def fine_tune(setup, start):
        call = Trainer.of(setup, start.run, "annealed").call("polish", "synthetic", {}, [], ())
        return ModelStage(**call, needs=[start], title="Annealing")

    def evaluate(setup, subject):
        return Stage(**setup.call("tune", subject.phase, subject.run, {}, by_model=True))

    modules = list(MODULES.items())
    new = SimpleNamespace(fine_tune=fine_tune, evaluate=evaluate)
    modules.insert(list(MODULES).index("specialise"), ("anneal", new))
    monkeypatch.setattr("wmt17_plugin.recipe.phases.MODULES", dict(modules))
    stages = plan().by_name
    assert stages["polish.de-en"].needs == [stages["synthetic.de-en"]]
    assert {"score.de-en.annealed", "tune.de-en.parallel", "tune.de-en.annealed"} <= {*stages}
    assert stages["specialise.de-en.specialised"].settings["start_model"].endswith("/annealed")


def test_a_direction_with_a_pinned_learning_rate_has_it_for_every_seed(plan):
    stages = plan("training.seeds=2", specialise_lr={"de-en": 0.7}).stages
    rates = {(s.run.direction, s.variables["lr"]) for s in stages if s.script == "specialise"}
    assert rates == {("de-en", 0.7), ("en-de", None)}


def test_the_default_specialisation_takes_one_node_and_the_tuned_search(plan):
    made = plan("decoding.tune_beam=[2, 3]")
    stage = made.by_name["specialise.de-en.specialised"]
    assert "tune.de-en.synthetic" in {need.name for need in stage.needs}
    assert not any("beam" in flag for flag in stage.settings["adapt_flags"])
    site = cluster(training_options=["--gres=gpu:1"], training_nodes=2, reports=False)
    (job,) = plan_jobs([stage], site)
    assert ("--nodes=1" in str(job), "--gres=gpu:1" in str(job)) == (True, True)


@pytest.mark.parametrize(
    ("stage", "common", "longer", "goes_on"),
    [
        ("parallel", [], "parallel.epochs=9", True),
        ("synthetic", [], "synthetic.decay_epochs=9", True),
        ("polish", ["polish.epochs=1"], "polish.epochs=2", False),
        ("synthetic", ["training.decay=linear"], "synthetic.decay_epochs=9", False),
        ("parallel", ["parallel={schedule='linear', epochs=2}"], "parallel.epochs=4", False),
    ],
)
def test_only_a_schedule_that_does_not_depend_on_its_length_trains_on(
    plan, tmp_path, stage, common, longer, goes_on
):
    records, common = Records(tmp_path / "work"), [*common, "training.max_tokens=100"]
    records.begin(plan(*common).by_name[f"{stage}.de-en"])
    how = records.begin(plan(*common, longer).by_name[f"{stage}.de-en"])
    assert how == ("resuming" if goes_on else "starting again, as epochs changed")


def test_a_specialised_start_model_is_refused_only_if_it_would_back_translate(
    plan, data, reverse_model
):
    reverse_model(phase="specialised")
    info = ModelInfo(load_start_models("model", ["en", "de"], data.joinpath))
    start = "training.start_from=model"
    assert plan(start, "data.monolingual.de=", info=info).stages
    with pytest.raises(UserError, match="was specialised on test sets"):
        plan(start, info=info)


@pytest.mark.parametrize("fatal_step", range(14))
@pytest.mark.parametrize("then_lr", [1, 2])
def test_a_kill_while_outputs_are_moved_loses_none(tmp_path, monkeypatch, fatal_step, then_lr):
    def begin(lr):
        Records(tmp_path).begin(stub_stage("x", settings={"lr": lr}, outputs=["a", "b"]))

    def outputs():
        return [(tmp_path / name / "weights").read_text() for name in "ab"]

    for lr in (1, 2):
        begin(lr)
        for name in "ab":
            write_lines(tmp_path / name / "weights", [lr])
    steps = itertools.count()
    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        for name in ("rename", "replace", "unlink"):

            def dying(*arguments, stock=getattr(Path, name), **options):  # noqa: B008
                if next(steps) == fatal_step:
                    raise KeyboardInterrupt
                return stock(*arguments, **options)

            patch.setattr(Path, name, dying)
        begin(1)
    for lr in (then_lr, 3 - then_lr):
        begin(lr)
        assert outputs() == [f"{lr}\n"] * 2
