"""What flags and another architecture do to a config and its plan. fairseq is not asked."""

import re

import pytest
from recipe_runs import changed

from wmt17_plugin.errors import UserError
from wmt17_plugin.recipe.config import find_config, load_config
from wmt17_plugin.recipe.fairseq_flags import normalised
from wmt17_plugin.recipe.stages import ModelInfo, NamedFile

TRANSFORMER = "model.arch=transformer"


def demo(*overrides):
    return load_config(find_config("demo"), overrides)


@pytest.mark.parametrize(
    "written",
    [
        ["--a=1", "--b", "--c=(0.9, 0.98)", "--d=-1"],
        ["--a", "1", "--b", "--c", "(0.9, 0.98)", "--d", "-1"],
        ["--a", 1, "--b", "--c '(0.9, 0.98)'", "--d", -1],
        ["--a 1 --b", "--c=(0.9, 0.98)", "--d -1"],
        "--a=1 --b --c '(0.9, 0.98)' --d -1",
        "\n  --a 1 --b \\\n  --c '(0.9, 0.98)'\n  --d -1\n",
    ],
)
def test_each_spelling_of_flags_means_the_same(written):
    assert normalised(written) == ["--a=1", "--b", "--c=(0.9, 0.98)", "--d=-1"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("training.flags=--save-dir x", "training.flags has --save-dir, which would work against"),
        ("model.flags=--lr=3", "Use training.lr in its place"),
        ("training.flags=-sde", "Use directions"),
        ("decoding.flags=--remove-bpe", "decoding.flags has --remove-bpe"),
        ("training.flags=['fp16']", "must begin with a flag"),
        ("training.flags=['--fp16', true]", "must be a list of flags"),
        ("training.flags=--a 'b", "must close its quotes"),
        ("training.max_tokens=81", "must be at least 82"),
        ("training.start_from={ fr-de = 'x' }", "Use en-de or de-en"),
        ("training.start_from=3", "training.start_from must be a path in quotes"),
        ("training.precision=bf16", "is for our own model"),
    ],
)
def test_a_mistake_is_refused_with_its_cure(override, message):
    with pytest.raises(UserError, match=re.escape(message)):
        demo(TRANSFORMER, override)


def test_another_architecture_gets_safe_defaults_unless_the_config_says_otherwise(plan):
    stages = plan(TRANSFORMER, "specialise.lr=0.02").by_name
    first, last = (stages[x].settings for x in ("parallel.en-de", "specialise.en-de.specialised"))
    assert (first["optimizer"], first["lr"], first["loss_per_token"]) == ("adam", 0.0005, True)
    assert {"--warmup-updates=2", "--max-source-positions=1024"} < {*first["training_flags"]}
    assert (last["optimizer"], "loss_per_token" in last) == ("sgd", False)
    assert not any("warmup" in flag for flag in last["training_flags"])
    assert demo("model.arch=lstm", "training.optimizer=sgd").training.lr == 1


def test_flags_rerun_just_the_stages_that_get_them(plan):
    before = plan()
    decoding = changed(before, plan("decoding.flags=--no-repeat-ngram-size 3"))
    assert {"score.en-de.parallel", "back-translate.en-de"} < decoding
    assert "parallel.en-de" not in decoding
    for key in ("model", "training"):
        training = changed(before, plan(f"{key}.flags=--update-freq 2"))
        assert "parallel.en-de" in training
        assert "prepare" not in training


def test_a_phase_gets_no_flag_that_its_optimizer_or_scheduler_lacks(plan):
    flags = {"--adam-eps=1e-9", "--warmup-init-lr=1e-7", "--fp16"}
    info = ModelInfo(optimizer_flags=frozenset({"--adam-eps"}))
    overrides = TRANSFORMER, f"training.flags={[*flags]}", "specialise.lr=0.02"
    stages = plan(*overrides, info=info).by_name
    names = ("parallel.en-de", "shards.en-de", "specialise.en-de.specialised")
    given = [flags.intersection(stages[name].settings["training_flags"]) for name in names]
    assert given == [flags, {"--adam-eps=1e-9", "--fp16"}, {"--fp16"}]


def test_the_record_holds_a_named_files_content_and_not_its_place(plan):
    def with_file(place, digest):
        files = {"--lm-path=lm.pt": NamedFile(f"--lm-path={place}/lm.pt", digest)}
        return plan("decoding.flags=--lm-path lm.pt", info=ModelInfo(files=files))

    assert not changed(with_file("/here", "1"), with_file("/there", "1"))
    assert "back-translate.en-de" in changed(with_file("/here", "1"), with_file("/here", "2"))
