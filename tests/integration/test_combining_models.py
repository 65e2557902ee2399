"""`wmt17 average`, `ensemble` and `tune`."""

import json
import shutil

import pytest
import torch
from sacrebleu import corpus_bleu
from support import fairseq, lines_of, overriding, results_of, wmt17, write_lines
from torch.testing import assert_close

from wmt17_plugin import Translator
from wmt17_plugin.translation.manifest import Search, save_best


def weights(path):
    return torch.load(path)["model"]


@pytest.fixture(scope="module")
def weak_model(demo_bin, demo_model):
    """From the third epoch, so that the search matters."""
    folder, checkpoint = demo_bin.parent / "weak", demo_model.with_name("checkpoint3.pt")
    wmt17("export", checkpoint, "--text-model", demo_bin.parent / "text", "--out", folder)
    return folder


@pytest.fixture
def valid(demo_corpus, tmp_path):
    return [
        write_lines(tmp_path / f"valid.{lang}", lines_of(demo_corpus / f"valid.{lang}")[:40])
        for lang in ("en", "de")
    ]


def bleu(translator, valid):
    return corpus_bleu(translator.translate(lines_of(valid[0])), [lines_of(valid[1])]).score


@pytest.mark.parametrize("arch", ["systran_lstm_tiny", "transformer_tiny"])
def test_an_average_has_the_mean_weights_and_generates(train, small_bin, tmp_path, arch):
    train("--max-epoch", 10, "--lr", 0.1, "--share-decoder-input-output-embed", arch=arch)
    out = tmp_path / "mean.pt"
    assert wmt17("average", tmp_path / "run", "--last", 3, "--out", out).exit_code == 0
    epochs = [weights(tmp_path / "run" / f"checkpoint{epoch}.pt") for epoch in (8, 9, 10)]
    for name, found in weights(out).items():
        assert_close(found, torch.stack([each[name] for each in epochs]).double().mean(0).to(found))
    assert out.stat().st_size <= (tmp_path / "run" / "checkpoint10.pt").stat().st_size
    output = fairseq(
        "generate", small_bin, "--user-dir=wmt17_plugin", "--path", out, "--max-len-b=3"
    )
    assert len(results_of(output.stdout)) == 12


def test_what_cannot_be_averaged_is_refused(demo_model, model_folder, train, tmp_path):
    train("--max-epoch", 1)
    torch.save([1], tmp_path / "list.pt")
    other, out = tmp_path / "run" / "checkpoint1.pt", tmp_path / "mean.pt"
    for arguments, message in [
        ([demo_model, other], "differ in their layers or dictionaries"),
        ([demo_model.parent, "--last", 10], "has 9 epochs"),
        ([other.parent], "has 1 epochs"),
        ([demo_model, other.parent], "either one --save-dir"),
        ([demo_model, "--last", 1], "without --last"),
        ([tmp_path / "list.pt", other], "not a checkpoint"),
        ([write_lines(tmp_path / "text", ["a"]), other], "not a file of torch"),
        ([other, "--out", other], "would overwrite"),
        ([other, "--out", other.with_name("checkpoint_last.pt")], "Training needs"),
        ([model_folder], "use `wmt17 ensemble`"),
    ]:
        result = wmt17("average", *overriding(["--out", out], *arguments))
        assert (result.exit_code, message in result.stderr) == (1, True), result.stderr
    assert not out.exists()


def test_averaging_across_seeds_is_refused_unless_they_began_from_one_model(train, tmp_path):
    train("--max-epoch=1", save="one")
    start = tmp_path / "one" / "checkpoint1.pt"
    train("--max-epoch=1", "--seed=2", save="apart")
    train("--max-epoch=1", "--seed=2", "--finetune-from-model", start, save="branch")
    out = tmp_path / "mean.pt"
    result = wmt17("average", start, tmp_path / "apart" / start.name, "--out", out)
    assert "different seeds" in result.stderr
    assert not out.exists()
    assert wmt17("average", start, tmp_path / "branch" / start.name, "--out", out).exit_code == 0


def test_an_ensembles_folder_translates_as_its_members_do(
    model_folder, weak_model, valid, tmp_path
):
    members = [shutil.copytree(m, tmp_path / m.name) for m in (model_folder, weak_model)]
    save_best(members[0], {Search(beam=2, length_penalty=3): 0})
    expected = list(Translator(members).nbest(lines_of(valid[0]), 2))
    assert wmt17("ensemble", *members, "--out", tmp_path / "both").exit_code == 0
    assert "two model folders" in wmt17("ensemble", members[0], "--out", tmp_path / "one").stderr
    for member in members:
        shutil.rmtree(member)
    assert list(Translator(tmp_path / "both").nbest(lines_of(valid[0]), 2)) == expected
    refused = wmt17("adapt", tmp_path / "both", "--source", valid[0], "--out", tmp_path / "out")
    assert f"such as {tmp_path}/both/1" in refused.stderr


def test_tuning_keeps_the_search_with_the_best_bleu(weak_model, valid, tmp_path):
    model = shutil.copytree(weak_model, tmp_path / "model")
    grid = [(beam, penalty) for beam in (1, 8) for penalty in (-2, 1, 4)]
    expected = {
        g: bleu(Translator(model, beam=g[0], length_penalty=g[1], exact=True), valid) for g in grid
    }
    assert len(set(expected.values())) > 2
    options = ["--beam=1", "--beam=8", *(f"--length-penalty={p}" for p in (-2, 1, 4))]
    assert wmt17("tune", model, "--valid", *valid, *options).exit_code == 0
    tried = json.loads((model / "search.json").read_text())["tried"]
    assert {(t["beam"], t["length_penalty"]): t["bleu"] for t in tried} == pytest.approx(expected)
    found = wmt17("translate", model, "--exact", "-i", valid[0]).stdout.splitlines()
    assert corpus_bleu(found, [lines_of(valid[1])]).score == max(expected.values())
    assert bleu(Translator(model, beam=8, length_penalty=-2, exact=True), valid) == expected[8, -2]

    (model / "search.json").write_text('{"format_version": 1}')
    assert "run `wmt17 tune` again" in wmt17("translate", model, "-i", valid[0]).stderr


@pytest.mark.full
def test_tuning_on_text_that_the_model_saw_gets_a_warning(weak_model, valid, tmp_path, caplog):
    # With its own learning rate, adapt would keep the old weights if it could not beat them.
    pairs = ("--source", valid[0], "--target", valid[1])
    wmt17("adapt", weak_model, *pairs, "--lr=0.01", "--epochs=1", "--out", tmp_path / "m")
    assert "has no search.json" in wmt17("step", "search-flags", tmp_path / "m").stderr
    wmt17("tune", tmp_path / "m", "--valid", *valid, "--beam=1")
    assert "was trained on" in caplog.text
