import re
import resource
import signal

import pytest
import torch
from support import fairseq, installed, lines_of, wmt17, write_lines
from torch.testing import assert_close

from wmt17_plugin import Translator
from wmt17_plugin.io.storage import file_digest


@pytest.fixture
def pairs(demo_corpus, tmp_path):
    """A domain whose German sentences all end in one more word."""
    files = {}
    for name, split, size in (("new", "train", 600), ("valid", "valid", 60)):
        for lang in ("en", "de"):
            lines = lines_of(demo_corpus / f"{split}.{lang}")[:size]
            changed = [line.replace(".", " Mann.") if lang == "de" else line for line in lines]
            files[name, lang] = write_lines(tmp_path / f"{name}.{lang}", changed)
    return files


def digests(folder):
    return {path: file_digest(path) for path in folder.rglob("*") if path.is_file()}


def weights(path):
    return torch.load(path)["model"]


def bleu_of(result):
    return [float(figure) for figure in re.findall(r"BLEU \w+: +([\d.]+)", result.stdout)]


def test_an_export_has_the_weights_and_no_optimiser(demo_model, model_folder):
    assert "last_optimizer_state" in torch.load(demo_model)
    assert "last_optimizer_state" not in torch.load(model_folder / "model.pt")
    assert_close(weights(model_folder / "model.pt"), weights(demo_model), atol=0, rtol=0)


@pytest.mark.parametrize("joined", [[], ["--joined-dictionary"]])
def test_a_checkpoint_on_fairseqs_own_dictionaries_is_exported(demo_bin, train, tmp_path, joined):
    pieces, data = demo_bin.parent / "valid", tmp_path / "bin"
    splits = ["--trainpref", pieces, "--validpref", pieces]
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


def test_real_translations_teach_a_new_domain_and_the_old_model_stays(
    model_folder, pairs, tmp_path
):
    before = digests(model_folder)
    result = wmt17(
        *("adapt", model_folder, "--source", pairs["new", "en"], "--target", pairs["new", "de"]),
        *("--valid", pairs["valid", "en"], pairs["valid", "de"], "--out", tmp_path / "out"),
        *("--epochs", 4, "--lr", 0.3),
    )
    old, new = bleu_of(result)
    assert new > old + 5
    assert digests(model_folder) == before
    assert (
        Translator(tmp_path / "out").translate(["The woman sees the table."])[0].endswith("Mann.")
    )


def test_a_model_that_got_worse_is_reported(model_folder, demo_corpus, pairs, tmp_path, caplog):
    result = wmt17(
        *("adapt", model_folder, "--source", pairs["new", "en"], "--target", pairs["new", "de"]),
        *("--valid", demo_corpus / "valid.en", demo_corpus / "valid.de", "--out", tmp_path / "out"),
    )
    assert bleu_of(result)[1] < bleu_of(result)[0]
    assert "got worse" in caplog.text


def test_without_a_target_the_models_own_translations_are_used(model_folder, pairs, tmp_path):
    document, real = (
        pairs["valid", "en"],
        ["--source", pairs["new", "en"], "--target", pairs["new", "de"]],
    )
    own = write_lines(tmp_path / "own", Translator(model_folder).translate(lines_of(document)))
    for name, more in (("implied", []), ("given", ["--target", own])):
        result = wmt17(
            "adapt", model_folder, *real, "--source", document, *more, "--out", tmp_path / name
        )
        assert "Training on 660 pairs" in result.stderr
    assert_close(
        *(weights(tmp_path / name / "model.pt") for name in ("implied", "given")), atol=0, rtol=0
    )


def test_an_update_is_fairseq_trains(demo_bin, demo_corpus, model_folder, train, tmp_path):
    """One batch, without dropout, whose masks would depend on the order of its sentences."""
    options = ["--finetune-from-model", model_folder / "model.pt", "--dropout", 0, "--sentence-avg"]
    options += ["--train-subset", "valid", "--batch-size", 64, "--max-update", 1]
    train(*options, "--lr", 1e-12, data=demo_bin, save="start")
    train(*options, "--lr", 0.7, data=demo_bin)
    export = ["--text-model", model_folder / "text-model", "--out", tmp_path / "model"]
    wmt17("export", tmp_path / "start/checkpoint_last.pt", *export)
    sides = (lines_of(demo_corpus / f"valid.{lang}")[:40] for lang in ("en", "de"))
    table = write_lines(tmp_path / "pairs.tsv", map("\t".join, zip(*sides, strict=True)))
    wmt17(
        "adapt", tmp_path / "model", "--source", table, "--target", table, "--out", tmp_path / "out"
    )
    found, expected = (
        weights(tmp_path / "out/model.pt"),
        weights(tmp_path / "run/checkpoint_last.pt"),
    )
    assert_close(found, expected, atol=1e-5, rtol=1e-4)
    with pytest.raises(AssertionError):
        assert_close(found, weights(model_folder / "model.pt"), atol=1e-4, rtol=1e-3)


def test_what_cannot_work_is_refused_before_training(model_folder, pairs, tmp_path):
    source, out = ["--source", pairs["new", "en"]], ["--out", tmp_path / "out"]
    for options, message in [
        ([*source, "--target", pairs["valid", "de"], *out], "600 lines.*60 lines"),
        ([*source, "--target", pairs["new", "en"], *out], "same text"),
        (["--source", write_lines(tmp_path / "blank", [" "]), *out], "no text"),
        (["--source", write_lines(tmp_path / "odd", ["the ₿"]), *out], "1 unknown character"),
        ([*source, "--out", model_folder], "exists"),
        ([*source, "--out", model_folder / "new"], "inside"),
    ]:
        result = wmt17("adapt", model_folder, *options)
        assert (result.exit_code, bool(re.search(message, result.stderr))) == (1, True), message
    assert not (tmp_path / "out").exists()
