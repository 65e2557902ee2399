"""The three files of docs/development.md's example, in a copy of the checkout."""

import re
import subprocess
import sys

import pytest
from installing import copy_of_the_checkout
from recipe_runs import results_in, settings
from support import ROOT, write_lines

CONFIG = """
languages = ["de", "en"]
directions = "de-en"
data = { parallel = "train.{lang}", hold_out_test = 5 }
text.merges = 20
model = { arch = "systran_lstm_tiny", hidden_size = 8, embed_dim = 8 }
parallel.epochs = 1
"""


@pytest.mark.full
def test_the_documented_phase_trains_and_is_scored(tmp_path):
    page = (ROOT / "docs/development.md").read_text().partition("## Adding a phase")[2]
    module, script = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)[:2]
    checkout = copy_of_the_checkout(tmp_path / "checkout")
    (checkout / "wmt17_plugin/recipe/phases/anneal.py").write_text(module)
    (checkout / "scripts/phases/anneal.sh").write_text(script)
    listing = checkout / "wmt17_plugin/recipe/phases/__init__.py"
    listing.write_text(listing.read_text().replace('"specialise",', '"anneal", "specialise",'))
    for lang, word in (("de", "Haus"), ("en", "house")):
        write_lines(tmp_path / f"train.{lang}", [f"{word} {' '.join(str(n))}" for n in range(200)])
    config, work = write_lines(tmp_path / "run.toml", [CONFIG]), tmp_path / "work"
    command = ["run", config, "--work", work, *settings("anneal.epochs=2")]
    subprocess.run([sys.executable, "-m", "wmt17_plugin", *command], cwd=checkout, check=True)
    results = results_in(work)
    assert [score["phase"] for score in results["scores"]] == ["parallel", "annealed"]
    assert [row["lr"] for row in results["epochs"] if row["phase"] == "annealed"] == [0.1, 0.1]
