"""`wmt17 run --dry-run` asks fairseq about a config's architecture, flags and start model."""

import re

import pytest
import torch
from recipe_runs import settings
from support import lines_of, wmt17, write_lines

CONFIG = """\
languages = ["en", "de"]
directions = ["en-de"]
data.parallel = "text.{lang}"
data.valid = "text.{lang}"
data.monolingual.de = "text.de"
text.merges = 100
model.arch = "transformer"
model.flags = "--encoder-layers 1 --decoder-layers 1 --encoder-embed-dim 32"
training.flags = []
decoding.flags = []
"""
BARE = ("model=", "text=")


@pytest.fixture
def dry_run(tmp_path, demo_corpus, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for lang in ("en", "de"):
        write_lines(tmp_path / f"text.{lang}", lines_of(demo_corpus / f"train.{lang}")[:20])

    def run(*overrides, config=CONFIG):
        (tmp_path / "run.toml").write_text(config)
        return wmt17("run", "run.toml", "--dry-run", *settings(*overrides))

    return run


def case(*values, slow=False):
    return pytest.param(*values, marks=[pytest.mark.full] if slow else [])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        case('"transformer"', '"transfomer"', "line 7: model.arch .* Did you mean transformer"),
        case("layers 1 --d", "layer 1 --d", "line 8: model.flags .* mean --encoder-layers"),
        case("dim 32", "dim x", "line 8: model.flags .* invalid int value: 'x'"),
        case("dim 32", "dim 30", "line 8: model.flags .* divisible by num_heads"),
        case("ining.flags = []", 'ining.flags = "--save-d x"', "line 9: .* mean --save-dir"),
        case("ining.flags = []", 'ining.flags = "--update-f 2"', "mean --update-freq"),
        case("coding.flags = []", 'coding.flags = "--remove"', "line 10: .* mean --remove-bpe"),
        case("text.merges = 100", "model.hidden_size = 8", "line 6: .* transformer does not have"),
        case("text.merges = 100", 'model.user_dir = "x"', "line 6: .* is not a folder"),
        case("coding.flags = []", 'coding.flags = "--lm-path x"', "line 10: .* there is no x"),
        case('"transformer"', '"cmlm_transformer"', "line 7: .* no autoregressive", slow=True),
        case("32", "32 --share-all-embeddings", "Set text.joined_dictionary", slow=True),
        case("32", "32 --max-source-positions 50", "takes only 49 subwords", slow=True),
        case("ining.flags = []", 'ining.flags = "--adam-betas 3"', "line 9: train", slow=True),
        case("ining.flags = []", 'ining.flags = "--update-freq 0"', "line 9: train", slow=True),
        case("coding.flags = []", 'coding.flags = "--diverse-beam-groups 2"', "line 10", slow=True),
    ],
)
def test_a_mistake_is_reported_with_its_key_and_line(dry_run, tmp_path, old, new, message):
    result = dry_run(config=CONFIG.replace(old, new))
    assert result.exit_code == 1
    assert re.search(message, result.output), result.output
    assert not (tmp_path / "work").exists()


def test_the_estimates_count_the_parameters_of_the_model_as_built(dry_run):
    lstm = "--encoder-embed-dim 50 --decoder-embed-dim 50 --decoder-out-embed-dim 50"
    result = dry_run(
        *("model.arch=lstm", f"model.flags={lstm} --decoder-attention 0"),
        *("training.flags=--criterion cross_entropy --fp16", "decoding.flags=--min-len 2"),
    )
    words = 100 + 200 + 4
    cells = sum(each.numel() for each in torch.nn.LSTM(50, 50).parameters())
    fed_back, output = 4 * 50 * 50, words * 51
    count = 2 * words * 50 + 2 * cells + fed_back + output
    assert f"a model of {count / 1e6:.3g} M parameters" in result.output, result.output


def test_a_start_model_gives_the_architecture_and_a_gentle_learning_rate(dry_run, model_folder):
    result = dry_run(*BARE, f"training.start_from={model_folder}")
    stages = re.findall(
        r"  parallel\.(\S+) .*\n +model_flags=\((.*)\)\n(?s:.*?) lr=(.*)", result.output
    )
    flags = stages[0][1]
    assert {"--arch=systran_lstm_tiny", "--dropout=0.1"} <= set(flags.split())
    assert stages == [("en-de", flags, "0.1"), ("de-en", flags, "1.0")], result.output


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.arch=systran_lstm", "model.arch is not as in"),
        ("model.hidden_size=8", "model.hidden_size is not as in"),
        ("training.flags=--residual", "training.flags is not as in"),
        ("text.joined_dictionary=true", "text.joined_dictionary is not that of"),
        ("training.start_from={{ de-en = '{model}' }}", "translates en-de, and not de-en"),
        ("training.start_from={model}/model.pt", "`wmt17 export` makes one"),
        ("directions=de-en", "translates en-de, which this run does not train"),
    ],
)
def test_a_config_that_contradicts_its_start_model_is_refused(
    dry_run, model_folder, override, message
):
    start = f"training.start_from={model_folder}"
    result = dry_run(*BARE, start, override.format(model=model_folder))
    assert message in result.output
