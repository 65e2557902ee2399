"""The ways in which the plugin reaches fairseq, each in a process of its own."""

import os
import shutil

import pytest
import torch
from installing import Environment
from omegaconf import OmegaConf
from support import BIN, ROOT, fairseq, installed, results_of, slow, wmt17, write_lines
from torch.testing import assert_close

from wmt17_plugin.model.options import ModelOptions

PLUGIN = ROOT / "wmt17_plugin"
OWN_PLUGIN = """
import wmt17_plugin
from fairseq.models import register_model_architecture

@register_model_architecture("lstm", "my_lstm")
def my_lstm(args): ...
"""


@pytest.mark.parametrize(
    "user_dir", ["{relative}/", "mine", *slow("wmt17_plugin/", "{relative}", "{absolute}/")]
)
def test_the_user_dir_may_be_named_in_any_way(small_bin, tmp_path, user_dir):
    """The bare name and the absolute path are those of every other test."""
    write_lines(tmp_path / "mine" / "__init__.py", [OWN_PLUGIN])
    user_dir = user_dir.format(relative=os.path.relpath(PLUGIN, tmp_path), absolute=PLUGIN)
    installed(
        *("fairseq-train", small_bin, "--user-dir", user_dir, "--arch", "systran_lstm_tiny"),
        *("--optimizer", "sgd", "--batch-size", 16, "--max-epoch", 1, "--num-workers", 0),
        cwd=tmp_path,
    )
    assert "format_version" in torch.load(tmp_path / "checkpoints/checkpoint_last.pt")["model"]


@pytest.mark.full
def test_the_shipped_yaml_trains_as_the_papers_flags_do(train, small_bin, tmp_path):
    sizes = {"encoder_layers": 2, "decoder_layers": 2, "hidden_size": 16, "embed_dim": 8}
    installed(
        *("fairseq-hydra-train", "--config-name", "systran_lstm"),
        *("--config-dir", f"{wmt17('plugin-dir').stdout.strip()}/config"),
        *(f"model.{name}={size}" for name, size in sizes.items()),
        *(f"task.data={small_bin}", "optimization.max_epoch=2", "lr_scheduler.force_anneal=2"),
        cwd=tmp_path,
    )
    train(
        *(f"--{name.replace('_', '-')}={size}" for name, size in sizes.items()),
        *("--criterion", "factored_cross_entropy", "--sentence-avg", "--batch-size", 64),
        *("--lr-scheduler", "plateau_decay", "--force-anneal", 2, "--max-epoch", 2),
        *("--required-batch-size-multiple", 8),
        arch="systran_lstm",
    )
    by_yaml, by_flags = (
        torch.load(tmp_path / f"{d}/checkpoint_last.pt") for d in ("checkpoints", "run")
    )
    assert_close(by_yaml["model"], by_flags["model"], atol=0, rtol=0)
    path = tmp_path / "checkpoints" / "checkpoint_last.pt"
    output = fairseq("generate", small_bin, "--path", path, "--max-len-b", 3).stdout
    assert len(results_of(output)) == 12


def test_the_shipped_yaml_states_only_the_models_defaults():
    stated = OmegaConf.load(PLUGIN / "config" / "systran_lstm.yaml").model
    assert stated.pop("_name") == "systran_lstm"
    assert ModelOptions(**stated) == ModelOptions()


def test_a_checkpoint_that_names_no_option_has_its_architectures(model_folder, tmp_path):
    """As after hydra, which saves only the keys that it was given."""
    folder = shutil.copytree(model_folder, tmp_path / "model")
    state = torch.load(folder / "model.pt")
    state["cfg"]["model"] = {"_name": "systran_lstm_tiny"}
    torch.save(state, folder / "model.pt")
    found, expected = (wmt17("translate", m, stdin="A dog.").stdout for m in (folder, model_folder))
    assert found == expected != ""


def test_a_bad_setting_under_hydra_gets_no_traceback(small_bin, tmp_path):
    result = installed(
        *("fairseq-hydra-train", "--config-dir", PLUGIN / "config", "--config-name=systran_lstm"),
        *(f"task.data={small_bin}", "model.dropout=2"),
        cwd=tmp_path,
        check=False,
    )
    assert result.stderr.endswith("Error: --dropout must be at least 0 and below 1.\n")
    assert "Traceback" not in result.stderr


@pytest.mark.full
def test_a_stock_model_trains_alike_with_and_without_the_plugin(small_bin, tmp_path):
    environment = Environment(BIN.parent, tmp_path)
    alone = environment.stock_losses(small_bin)
    assert environment.stock_losses(small_bin, "--user-dir", "wmt17_plugin") == alone


def test_the_model_needs_neither_kenlm_nor_subword_nmt():
    """As when the folder is copied into a setup, and not installed."""
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['kenlm', 'subword_nmt', 'sacremoses']));"
        "import fairseq, wmt17_plugin; print(*fairseq.models.ARCH_MODEL_REGISTRY)"
    )
    assert "systran_lstm" in installed("python", "-c", code).stdout.split()


@pytest.mark.parametrize(
    "imports",
    ["wmt17_plugin, fairseq", "fairseq, wmt17_plugin", "wmt17_plugin.plugin.generator, fairseq"],
)
def test_the_extensions_register_in_any_order_of_imports(imports):
    code = f"import {imports}; print(*fairseq.models.ARCH_MODEL_REGISTRY)"
    assert "systran_lstm_tiny" in installed("python", "-c", code, cwd=ROOT).stdout.split()


@pytest.mark.parametrize(("switch", "finders"), [("", "1"), ("1", "0")])
def test_the_hook_loads_nothing_else_and_can_be_switched_off(switch, finders):
    code = (
        "import sys; print(sum('Fairseq' in repr(f) for f in sys.meta_path),"
        "{'wmt17_plugin', 'fairseq', 'dataclasses'} & set(sys.modules))"
    )
    result = installed("python", "-c", code, env=os.environ | {"WMT17_NO_HOOK": switch})
    assert result.stdout.split() == [finders, "set()"]


@pytest.mark.parametrize(
    ("command", "switch", "is_quick"),
    [("fairseq-probe", "1", True), ("fairseq-probe", "", False), ("other", "1", False)],
)
def test_a_quick_start_pauses_the_collector_only_while_a_fairseq_command_imports(
    tmp_path, command, switch, is_quick
):
    (tmp_path / command).write_text(
        "import gc; paused = not gc.isenabled(); frozen = gc.get_freeze_count(); import fairseq\n"
        "print(paused, gc.get_freeze_count() > frozen, gc.isenabled())"
    )
    result = installed("python", tmp_path / command, env=os.environ | {"WMT17_QUICK_START": switch})
    assert result.stdout.split()[-3:] == [str(is_quick), str(is_quick), "True"]


@pytest.mark.parametrize("ids", [[0, 4, 3, 5, 99, 1, 2], [[4, 3, 2], [5, 4, 2]], []])
def test_a_dictionary_spells_as_stock_fairseqs_does(ids):
    from wmt17_plugin.plugin.patches import Dictionary

    dictionary = Dictionary(extra_special_symbols=["Haus@@", "tür"])
    for options in ({}, {"bpe_symbol": "@@ ", "escape_unk": True}, {"include_eos": True}):
        expected = Dictionary.string.__wrapped__(dictionary, torch.tensor(ids), **options)
        assert dictionary.string(torch.tensor(ids), **options) == expected
