"""With real weights: a rerun ends as a fresh run does, and a log's commands repeat its stage."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import torch
from hypothesis import Phase, example, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from recipe_runs import settings
from support import BIN, installed, lines_of, write_lines

CONFIG = """
languages = ["de", "en"]
directions = "de-en"
text.merges = 40
model = { arch = "systran_lstm_tiny", hidden_size = 8, embed_dim = 8 }
training = { optimizer = "adam", lr = 0.02, max_tokens = 400 }
parallel.epochs = 2
synthetic.decay_epochs = 1
polish.epochs = 1
data = { parallel = "train.{lang}", valid = "valid.{lang}", synthetic.de-en = "more.{lang}" }
"""
CHANGES = [
    *("parallel.epochs=1", "parallel.epochs=3", "synthetic.decay_epochs=2", "polish.epochs=2"),
    *("training.average=2", "training.keep_checkpoints=0", "text.max_length=4"),
    "data.parallel=['train.{lang}', 'more.{lang}']",
]
LINEAR = "parallel.schedule=linear"


def weights_in(work):
    paths = sorted(work.glob("models/*/*/model.pt"))
    models = {path.parent.name: torch.load(path, weights_only=False)["model"] for path in paths}
    return {name: [x.numpy().tobytes() for x in model.values()] for name, model in models.items()}


configs = st.lists(st.sampled_from(CHANGES), max_size=2, unique=True)


@pytest.mark.full
@hypothesis_settings(
    max_examples=3, derandomize=True, deadline=None, phases=[Phase.explicit, Phase.generate]
)
@given(configs, configs)
@example([LINEAR], [LINEAR, "parallel.epochs=4"])
@example([], ["synthetic.decay_epochs=2", "parallel.epochs=3"])
@example([], ["polish.epochs=2"])
def test_a_changed_and_rerun_folder_ends_with_the_weights_of_a_fresh_one(first, second):
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        (home / "run.toml").write_text(CONFIG)
        for corpus, numbers in {
            "train": range(200),
            "more": range(200, 260),
            "valid": "ab",
        }.items():
            write_lines(home / f"{corpus}.de", [f"Haus {' '.join(str(n))}" for n in numbers])
            write_lines(home / f"{corpus}.en", [f"{' '.join(str(n))} house" for n in numbers])
        for work, overrides in (("rerun", first), ("rerun", second), ("fresh", second)):
            installed("wmt17", "run", "run.toml", "--work", work, *settings(*overrides), cwd=home)
        assert len(weights_in(home / "fresh")) == 3
        assert weights_in(home / "rerun") == weights_in(home / "fresh")


@pytest.mark.parametrize(
    ("logs", "outputs"),
    [
        ("synthetic.de-en.log", ["checkpoints/de-en/synthetic", "models/de-en/synthetic"]),
        ("back-translate.de-en*.log", ["back-translated/de-en"]),
    ],
)
def test_the_commands_in_a_stages_log_make_its_outputs_again(run, work, logs, outputs):
    shutil.copytree(run.work, work, symlinks=True)
    for name in outputs:
        shutil.rmtree(work / name)
    for log in sorted((work / "logs").glob(logs)):  # an array's tasks come first
        enter, *commands = (line[2:] for line in lines_of(log) if line.startswith("$ "))
        shell = {"env": {"PATH": f"{BIN}:/usr/bin:/bin"}, "check": True, "capture_output": True}
        entered = subprocess.run(["bash", "-c", f"{enter}; pwd"], text=True, **shell).stdout
        assert entered == f"{run.work}\n"
        subprocess.run(["bash", "-ec", "\n".join(commands)], cwd=work, **shell)
    assert weights_in(work) == weights_in(run.work)
    text = "back-translated/de-en/text.de"
    assert lines_of(work / text) == lines_of(run.work / text)
