"""The plan with the settings that go beyond the paper."""

from dataclasses import replace

import pytest
from recipe_runs import changed

from wmt17_plugin.errors import UserError
from wmt17_plugin.recipe.phases import evaluation
from wmt17_plugin.recipe.phases.distill import students_setup

EVERYTHING = (
    *("training.seeds=2", "back_translation.rounds=3", "decoding.tune_beam=[2, 5]"),
    *("specialise.tune_lr=[0.1, 0.7]", "polish.epochs=1"),
)


@pytest.mark.parametrize("directions", ["directions=", "directions=de-en"])
def test_every_stage_comes_after_those_it_needs_and_owns_its_outputs(plan, directions):
    stages = plan(*EVERYTHING, directions).stages
    assert all(stages.index(need) < stages.index(s) for s in stages for need in s.needs)
    outputs = [output for stage in stages for output in stage.outputs]
    assert len(set(outputs)) == len(outputs)


def test_each_round_is_back_translated_by_the_other_directions_round_before(plan):
    stages = plan(*EVERYTHING, "directions=de-en").by_name
    assert {n: s.settings["reverse_model"] for n, s in stages.items() if "back-t" in n} == {
        "back-translate.de-en.round1": "models/en-de/parallel",
        "back-translate.en-de.round1": "models/de-en/parallel",
        "back-translate.de-en.round2": "models/en-de/synthetic-round1",
        "back-translate.en-de.round2": "models/de-en/synthetic-round1",
        "back-translate.de-en": "models/en-de/synthetic-round2",
    }
    assert stages["shards.de-en.seed2"].settings["start_model"].endswith("synthetic-round2-seed2")


@pytest.mark.parametrize("in_domain", ["", "demo/final-test.{lang}"])
def test_no_round_passes_a_test_set_on_to_the_other_direction(plan, in_domain):
    made = plan(*EVERYTHING, f"data.in_domain={in_domain}")
    flags = "".join(made.by_name["synthetic.de-en"].variables["seen_flags"])
    assert made.setup.corpora["final"][0].digests["de"] in flags
    for role in ("earlier", "final"):
        assert made.setup.corpora[role][0].digests["en"] not in flags


def test_more_seeds_repeat_no_work_and_differ_in_their_seed(plan):
    one, three = plan("seed=7"), plan("seed=7", "training.seeds=3")
    assert changed(three, one) == set()
    for script in ("parallel", "shards", "synthetic"):
        assert "--seed=9" in three.by_name[f"{script}.de-en.seed3"].settings["training_flags"]
    assert three.by_name["ensemble.de-en.synthetic-ensemble"].settings["members"] == [
        f"models/de-en/synthetic{suffix}" for suffix in ("", "-seed2", "-seed3")
    ]


def test_tuning_the_search_repeats_no_training_before_specialisation(plan):
    touched = changed(plan("decoding.tune_beam=[2, 5]", "specialise.lr=1"), plan("specialise.lr=1"))
    assert {name.partition(".")[0] for name in touched} == {"score", "specialise"}


@pytest.mark.parametrize("name", ["adam", "muon"])
def test_another_optimizer_has_its_own_default_rate_and_specialisation_keeps_sgd(plan, name):
    stages = plan(f"training.optimizer={name}", "specialise.lr=0.7").by_name
    assert stages["parallel.de-en"].settings.items() >= {"optimizer": name, "lr": 0.001}.items()
    assert stages["specialise.de-en.specialised"].settings["optimizer"] == "sgd"


@pytest.mark.parametrize(
    ("schedule", "epochs", "rates"),
    [
        (["parallel.epochs=4", "parallel.force_anneal=3"], 2, [1, 1, 3 / 4, 1 / 4]),
        (["parallel.epochs=9", "parallel.force_anneal=2", "parallel.decay_epochs=1"], 1, [1, 0.5]),
    ],
)
def test_a_linear_decay_spans_each_trainings_epochs_of_decay(plan, schedule, epochs, rates):
    overrides = ["training.decay=linear", "training.lr=1", "synthetic.decay_epochs=5", *schedule]
    overrides += ["synthetic.select_top=2", "training.batch_size=2"]
    made = plan(*overrides)
    parallel, shards, select = (
        made.by_name[f"{n}.de-en"] for n in ("parallel", "shards", "synthetic")
    )
    assert {f"--linear-decay={epochs}", "--stop-min-lr=0"} <= {*parallel.settings["schedule_flags"]}
    assert select.variables["decay_updates"] == 5 * 2  # two pairs each of P and M, in twos
    assert "linear" not in str(shards.settings)
    for stage, expected in ((parallel, rates), (select, [0.9, 0.7, 0.5, 0.3, 0.1])):
        assert [epoch.lr for epoch in stage.epochs] == pytest.approx(expected)


def test_polishing_repeats_no_earlier_training_and_what_follows_starts_from_it(plan):
    common = ("training.seeds=2", "model.dropout=0.3", "model.embed_dropout=0.2")
    before, stages = (
        plan(*common),
        plan(*common, "polish.epochs=2", "polish.embed_dropout=0").by_name,
    )
    kept = [s for s in before.stages if s.phase != "specialise" and "ensemble" not in s.name]
    assert all(stages[stage.name].cache_key == stage.cache_key for stage in kept)
    settings = stages["polish.de-en.seed2"].settings
    assert settings["start_model"] == "models/de-en/synthetic-seed2"
    assert {"--dropout=0.3", "--embed-dropout=0.0"} <= {*settings["model_flags"]}
    assert stages["polish.de-en"].seen_text == stages["synthetic.de-en"].seen_text
    assert stages["specialise.de-en.specialised"].settings["start_model"].endswith("/polished")
    assert "ensemble.de-en.polished-ensemble" in stages


def test_without_synthetic_data_nothing_is_polished(plan):
    made = plan("polish.epochs=1", "data.monolingual.en=")
    assert [name for name in made.by_name if name.startswith("polish")] == ["polish.en-de"]
    assert "de-en: skipping polish: no synthetic data." in made.skipped


def test_a_corpus_can_be_its_first_lines(plan):
    whole = plan("data.in_domain=demo/train.{lang}").setup.corpora["in-domain-de"]
    start = plan('data.in_domain={path = "demo/train.{lang}", first = 2}').setup.corpora[
        "in-domain-de"
    ]
    assert (whole[0].lines, start[0].lines) == (3, 2)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["training.optimizer=adam", "training.lr=1"], "would make Adam diverge"),
        (["training.optimizer=muon", "training.lr=1"], "would make Muon diverge"),
        (["training.decay=linear", "parallel.force_anneal="], "needs a length"),
        (["training.decay=linear", "parallel.force_anneal=99"], "needs a length"),
        (["model.share_all_embeddings=true"], "needs text.joined_dictionary"),
        (["back_translation.sampling_topk=5"], "needs back_translation.sampling"),
        (["back_translation.rounds=2", "data.monolingual.de="], "for both languages"),
        (["specialise.tune_lr=[0.1, 0]"], "above 0"),
        (["decoding.tune_beam=[0]"], "at least 1"),
    ],
)
def test_settings_that_cannot_work_are_refused(plan, overrides, message):
    with pytest.raises(UserError, match=message):
        plan(*overrides)


def test_an_early_round_that_selects_nothing_decays_over_all_its_pairs(plan):
    without_domain = ("data.tests=", "data.final_test=", "training.batch_size=1")
    stages = plan(*without_domain, "back_translation.rounds=2", "training.decay=linear").by_name
    early, last = (stages[f"synthetic.de-en{name}"].variables for name in (".round1", ""))
    assert early["decay_updates"] == last["decay_updates"] == 3 * (3 + 3)


def test_a_large_vocabulary_gives_each_model_a_shortlist_and_reruns_nothing(plan, monkeypatch):
    made = plan(*EVERYTHING, "text.merges=4000")
    models = {s.variables["model"] for s in made.stages if s.script == "score"}
    assert {s.variables["model"] for s in made.stages if s.script == "shortlist"} == models != set()
    monkeypatch.setattr(evaluation, "_FEWEST_MERGES", 4001)
    without = {s.name: s.cache_key for s in plan(*EVERYTHING, "text.merges=4000").stages}
    assert {s.name: s.cache_key for s in made.stages if s.script != "shortlist"} == without


def test_a_student_changes_no_other_stage_and_inherits_what_its_teacher_saw(plan):
    before, after = (plan(*EVERYTHING, f"distill.epochs={n}") for n in (0, 2))
    assert changed(after, before) == set()
    teacher, student = (after.by_name[f"{name}.de-en"] for name in ("teacher", "distill"))
    assert "models/de-en/polished-ensemble" in teacher.settings["models"]
    assert not any("specialised" in model for model in teacher.settings["models"])
    assert teacher.settings["texts"] == ["corpus/parallel.de", "corpus/mono-de.de"]
    assert {*student.seen_text} >= {*after.by_name["polish.de-en"].seen_text}
    assert "--beam=1" in after.by_name["score.de-en.student"].settings["search_flags"]
    assert "tune.de-en.student" not in after.by_name
    outputs = [output for stage in after.stages for output in stage.outputs]
    assert len(set(outputs)) == len(outputs)


def test_distillation_gets_no_flag_that_only_sampling_or_the_teachers_optimiser_takes(plan):
    sampling = ("back_translation.sampling=true", 'decoding.flags=["--sampling-topp=0.9"]')
    stages = plan("distill.epochs=1", *sampling).by_name
    assert "topp" not in str(stages["back-translate.de-en.student"].settings["search_flags"])
    setup = plan("distill.epochs=1", 'model.flags=["--adam-eps=1e-6"]').setup
    setup = replace(setup, info=replace(setup.info, optimizer_flags={"--adam-eps"}))
    assert students_setup(setup).config.model.flags == []


def test_only_a_student_of_the_teachers_shape_starts_from_its_weights(plan):
    alike, smaller = (
        plan("distill.epochs=1", *more).by_name["distill.en-de"].settings
        for more in ([], ["distill.hidden_size=32"])
    )
    assert (alike["start"], smaller.get("start")) == ("distilled/en-de/teacher/1.pt", None)
    assert "--hidden-size=32" in smaller["model_flags"]
