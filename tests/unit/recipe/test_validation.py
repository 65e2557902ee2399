"""What the validation with fairseq makes of a config's flags."""

from types import SimpleNamespace

import pytest
import torch

from wmt17_plugin.plugin import flags as fairseq_flags
from wmt17_plugin.recipe import validation
from wmt17_plugin.recipe.config import Config
from wmt17_plugin.recipe.settings import SettingError, Training
from wmt17_plugin.recipe.stages import ModelInfo


def training_with(*flags):
    return Config(languages=["de", "en"], training=Training(flags=list(flags)))


def starting_from(folder, **options):
    cfg = {"model": {"arch": "transformer", **options}, "task": {}}
    weights = {"encoder.w": torch.ones(1), "decoder.w": torch.ones(1)}
    torch.save({"cfg": cfg, "model": weights}, folder / "model.pt")
    return ModelInfo({"de-en": SimpleNamespace(folder=folder)})


def test_a_start_model_runs_no_code(tmp_path):
    info = starting_from(tmp_path, adaptive_softmax_cutoff="print('run') or [10]")
    with pytest.raises(SettingError, match="run as code"):
        validation._resolved_from_start_model(training_with(), info, ["transformer"])


def test_a_number_is_no_path_even_if_a_folder_has_its_name(tmp_path):
    (tmp_path / "0.15").mkdir()
    (tmp_path / "words.txt").touch()
    config = training_with("--dropout=0.15", "--words=words.txt")
    assert [*dict(validation._named_files(config, tmp_path.joinpath))] == ["--words=words.txt"]


def test_a_dropout_in_training_flags_replaces_the_start_models(tmp_path, monkeypatch):
    saved = ("transformer", ["--dropout=0.3", "--encoder-layers=1"])
    monkeypatch.setattr(fairseq_flags, "architecture_flags", lambda _: saved)
    monkeypatch.setattr(validation.user_models, "text_settings", lambda _, text: text)
    info = starting_from(tmp_path)
    config = validation._resolved_from_start_model(
        training_with("--dropout=0.1"), info, ["transformer"]
    )
    assert config.model.flags == ["--encoder-layers=1"]
