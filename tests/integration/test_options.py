"""Every option is in the help with its default, and is honoured or refused."""

import re

import click
import pytest
from support import ROOT, fairseq, public_commands, wmt17


def is_documented(flag):
    return any(re.search(rf"{flag}\b(?!-)", page.read_text()) for page in ROOT.glob("docs/*.md"))


def our_help(command, *arguments):
    """What the help says of each option in our sections."""
    text = fairseq(command, "--user-dir", "wmt17_plugin", *arguments, "--help").stdout
    ours = text[text.index("\nwmt17_plugin: ") :]
    entries = re.findall(r"^  (--[\w-]+)(.*(?:\n {4}.*)*)", ours, re.MULTILINE)
    return {flag: " ".join(said.split()) for flag, said in entries}


def test_the_training_help_has_our_flags_with_their_defaults_and_so_do_the_docs():
    found = our_help("train")
    assert {"--hidden-size", "--label-smoothing", "--force-anneal", "--select-top"} < set(found)
    for flag, said in found.items():
        assert re.search(r"\(default: .+\)|\(required\)", said), flag
        assert is_documented(flag), flag


def test_the_defaults_are_those_of_the_chosen_architecture():
    assert "(default: 1000)" in our_help("train")["--hidden-size"]
    assert "(default: 64)" in our_help("train", "--arch", "systran_lstm_tiny")["--hidden-size"]


@pytest.mark.parametrize("command", ["generate", "interactive", "validate"])
def test_the_other_commands_list_what_they_take(command):
    assert set(our_help(command)) == {"--text-model"}


@pytest.mark.parametrize(("path", "command"), list(public_commands()))
def test_our_own_commands_explain_each_option_and_give_its_default(path, command):
    text = " ".join(wmt17(*path, "--help").stdout.split())
    options = [each for each in command.params if isinstance(each, click.Option)]
    assert all(option.help and option.opts[-1] in text for option in options)
    assert all(any(map(is_documented, option.opts)) for option in options)
    with_default = [each for each in options if each.to_info_dict()["default"] or each.show_default]
    assert text.count("[default: ") >= len(with_default)


def assert_refused(result, cure):
    assert result.returncode == 1
    assert cure in result.stdout
    assert "Traceback" not in result.stdout


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        (["--share-all-embeddings"], "--joined-dictionary"),
        (["--no-case-factor", "--case-embed-dim", 4], "Drop --case-embed-dim"),
        (["--fp16", "--precision", "bf16"], "Drop --precision bf16"),
        (["--bf16"], "--precision bf16"),
        (["--tpu"], "for TPUs"),
        (
            [
                "--lr-scheduler=plateau_decay",
                "--disable-validation",
                "--force-anneal=2",
                "--lr-patience=1",
            ],
            "without --lr-threshold and --lr-patience",
        ),
    ],
)
def test_training_refuses_what_it_could_only_ignore(train, tmp_path, options, cure):
    assert_refused(train(*options, "--max-epoch", 1, check=False), cure)
    assert not list(tmp_path.rglob("*.pt"))


def test_a_flag_of_the_stock_lstm_is_not_taken_for_ours(train):
    result = train("--encoder-hidden-size", 32, "--max-epoch", 1, check=False)
    assert result.returncode == 2
    assert "unrecognized arguments: --encoder-hidden-size" in result.stdout


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        (["--retain-dropout"], "--sampling"),
        (["--num-shards", 2, "--shard-id", 2], "counts from 0"),
        (["--bf16"], "--model-overrides"),
        (["--fp16", "--model-overrides", "{'precision': 'int8'}"], "exclude each other"),
    ],
)
def test_generation_refuses_what_it_could_only_ignore(demo_bin, demo_model, options, cure):
    assert_refused(fairseq("generate", demo_bin, "--path", demo_model, *options, check=False), cure)


@pytest.mark.parametrize(("path", "command"), list(public_commands()))
def test_an_option_that_takes_one_value_is_refused_if_it_comes_twice(path, command):
    options = [each for each in command.params if isinstance(each, click.Option)]
    for option in (each for each in options if not each.is_flag):
        twice = [
            word
            for flag in (option.opts[0], option.opts[-1])
            for word in (flag, *"12"[: option.nargs])
        ]
        result = wmt17(*path, *twice, "--no-such-option")
        assert result.exit_code == 2
        assert (f"{option.opts[-1]} is given twice" in result.stderr) != option.multiple
