"""What a checkpoint says of itself, and what the recipe makes of a user's model."""

import shutil
import tarfile
from argparse import Namespace
from pathlib import Path

import pytest
import torch
from support import installed, write_lines

from wmt17_plugin.errors import UserError
from wmt17_plugin.recipe.user_models import load_start_models
from wmt17_plugin.translation.checkpoint import Checkpoint
from wmt17_plugin.translation.manifest import Manifest

STORED = Path(__file__).parents[2] / "promises/stored/imported/v1.tar.xz"


def trained_with(path=Path("m.pt"), **flags):
    return Checkpoint(path, {"args": Namespace(**flags)})


@pytest.fixture
def start_model(text_model_folder, tmp_path):
    def load(phase="parallel", seen=()):
        folder = tmp_path / "model"
        shutil.copytree(text_model_folder, folder / "text-model", dirs_exist_ok=True)
        for path in text_model_folder.glob("dict.*"):
            shutil.copy(path, folder)
        torch.save({}, folder / "model.pt")
        Manifest("de", "en", phase, list(seen)).save(folder)
        return load_start_models("model", ["en", "de"], tmp_path.joinpath)["de-en"]

    return load


def test_what_it_is_shows_in_every_layout():
    common = {"common": {"seed": 3}, "task": {"_name": "translation_lev"}}
    for state in (
        {"args": Namespace(arch="transformer", task="translation_lev", seed=3)},
        {"args": None, "cfg": {**common, "model": Namespace(arch="transformer", seed=None)}},
        {"cfg": {**common, "model": {"_name": "transformer"}}},
    ):
        found = Checkpoint(Path(), state)
        assert (found.architecture, found.task) == ("transformer", "translation_lev")
        assert found.options["seed"] == 3


@pytest.mark.parametrize(("arch", "longest"), [("transformer", 63), ("fconv_iwslt_de_en", 61)])
def test_the_longest_sentence_fits_the_positions_of_both_sides(arch, longest):
    limits = {"max_source_positions": 70, "max_target_positions": 64}
    assert trained_with(arch=arch, **limits).longest_sentence == longest
    assert trained_with(arch="systran_lstm", **limits).longest_sentence > 1000


def test_the_direction_is_the_recorded_one_or_else_that_of_the_data_bin_beside_it(tmp_path):
    write_lines(tmp_path / "bin/train.en-de.de.idx", [])
    flags, path = {"data": "bin", "save_dir": "runs/a"}, tmp_path / "runs/a/last.pt"
    assert trained_with(path, **flags).direction == ("en", "de")
    assert trained_with(tmp_path / "moved.pt", **flags).direction is None
    assert trained_with(path, **flags, source_lang="de", target_lang="en").direction == ("de", "en")


def test_a_task_that_back_translation_cannot_run_is_refused():
    with pytest.raises(UserError, match="non-autoregressive"):
        trained_with(task="translation_lev").back_translation_options()


def test_a_start_model_that_would_pass_a_test_set_on_may_not_back_translate(start_model):
    references = {"newstest2017": "abc"}
    start_model(seen=["other"]).require_fit_to_back_translate(references)
    with pytest.raises(UserError, match="has seen the references of newstest2017"):
        start_model("adapted", ["abc"]).require_fit_to_back_translate(references)
    with pytest.raises(UserError, match="was specialised"):
        start_model("specialised").require_fit_to_back_translate({})


def test_a_users_model_has_the_digests_that_stored_records_hold_and_loads_no_torch(tmp_path):
    with tarfile.open(STORED) as opened:
        opened.extractall(tmp_path, filter="data")
    code = (
        "import sys, pathlib; from wmt17_plugin.recipe.user_models import load_start_models; "
        "(m,) = load_start_models(sys.argv[1], ['en', 'de'], pathlib.Path).values(); "
        "print(m.digest[:12], m.weights_digest[:12], m.text_digest[:12], 'torch' in sys.modules)"
    )
    found = installed("python", "-c", code, tmp_path / "moses").stdout.split()
    assert found == ["30daffebf17e", "c551c849e08c", "50d9c25a0ad0", "False"]


def test_the_options_of_a_config_in_sections_have_the_names_of_their_flags():
    """`wmt17 back-translate` repeats them in the training line that it prints."""
    cfg = {
        "model": {"_name": "transformer", "encoder": {"layers": 2}},
        "optimizer": {"_name": "adam", "adam_eps": 1e-9},
        "dataset": {"max_tokens": 500},
    }
    wanted = {"arch": "transformer", "encoder_layers": 2, "optimizer": "adam", "max_tokens": 500}
    assert wanted.items() <= Checkpoint(Path("m.pt"), {"cfg": cfg}).options.items()
