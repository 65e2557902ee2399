import resource
import signal

import pytest
import torch
from support import fairseq, installed, wmt17
from torch.testing import assert_close

from wmt17_plugin import Translator


def weights(path):
    return torch.load(path)["model"]


def test_an_export_has_the_weights_and_no_optimiser(demo_model, model_folder):
    assert "last_optimizer_state" in torch.load(demo_model)
    assert "last_optimizer_state" not in torch.load(model_folder / "model.pt")
    assert_close(weights(model_folder / "model.pt"), weights(demo_model), atol=0, rtol=0)


@pytest.mark.parametrize("joined", [[], ["--joined-dictionary"]])
def test_a_checkpoint_on_fairseqs_own_dictionaries_is_exported(demo_bin, train, tmp_path, joined):
    encoded, data = demo_bin.parent / "valid", tmp_path / "bin"
    splits = ["--trainpref", encoded, "--validpref", encoded]
    fairseq("preprocess", "-s", "de", "-t", "en", *splits, "--destdir", data, *joined)
    train("--max-update", 1, "--no-case-factor", "--store-ema", data=data)
    export = [
        "export",
        tmp_path / "run/checkpoint_last.pt",
        "--text-model",
        demo_bin.parent / "text",
    ]
    export += ["--out", tmp_path / "model"]
    assert "--dictionaries" in wmt17(*export).stderr
    languages = ["--source-lang", "de", "--target-lang", "en"] * bool(joined)
    assert wmt17(*export, "--dictionaries", data, *languages).exit_code == 0
    translator = Translator(tmp_path / "model")
    assert (translator.source_lang, translator.target_lang) == ("de", "en")
    assert "₿" in translator.translate(["Der Mann sieht ₿."])[0]


def test_another_architecture_is_refused_with_dictionaries_of_another_size(
    demo_bin, train, tmp_path
):
    train("--max-update", 1, arch="lstm")
    options = ["--text-model", demo_bin.parent / "text", "--out", tmp_path / "model"]
    result = wmt17("export", tmp_path / "run/checkpoint_last.pt", *options)
    assert (result.exit_code, "lacks the checkpoint's source" in result.stderr) == (1, True)


@pytest.mark.parametrize("command", ["export", "translate"])
def test_a_full_disk_gets_a_plain_message_and_leaves_nothing(
    demo_model, model_folder, tmp_path, command
):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    arguments = {
        "export": [demo_model, "--text-model", model_folder / "text-model", "--out"],
        "translate": [model_folder, "-o"],
    }[command]
    how = {"input": f"{'₿' * 999}\n" * 99, "preexec_fn": limit_file_size, "check": False}
    result = installed("wmt17", command, *arguments, tmp_path / "out", **how)
    assert result.stderr.endswith("File too large.\n")
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert not list(tmp_path.iterdir())
