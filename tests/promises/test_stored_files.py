"""What each release stored still opens, whole."""

import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
import torch
from recipe_runs import results_in, settings
from support import BIN, ROOT, fairseq, installed, lines_of, results_of, slow, wmt17

from wmt17_plugin import Translator
from wmt17_plugin.compat.safe_loading import allow_checkpoint_types

ARCHIVES = sorted(Path(__file__).with_name("stored").glob("*.tar.xz"))
OLDEST, *BETWEEN, NEWEST = ARCHIVES


@pytest.fixture(
    params=[OLDEST, *slow(*BETWEEN), NEWEST],
    ids=lambda path: path.name.partition(".")[0],
    autouse=True,
)
def stored(request, tmp_path, monkeypatch):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("model", "translated"),
    [
        ("work/models/de-en/specialised", "translated.jsonl"),
        ("better/models/de-en/polished-ensemble", "ensemble.jsonl"),
    ],
)
def test_a_model_folder_gives_the_same_translations_and_scores(model, translated):
    rows = list(map(json.loads, lines_of(Path(translated))))
    found = list(Translator(model, exact=True).nbest(lines_of(Path("final.de")), 1))
    assert [best.text for (best,) in found] == [row["translation"] for row in rows]
    assert [best.score for (best,) in found] == pytest.approx([r["score"] for r in rows], abs=1e-3)


def test_a_text_model_gives_the_same_subwords():
    result = wmt17("text", "encode", "work/text-model", "--lang", "de", "-i", "final.de")
    assert result.stdout == Path("pieces.de").read_text()


def test_a_checkpoint_generates_in_fairseq():
    path = "work/checkpoints/de-en/specialised/checkpoint_last.pt"
    output = fairseq(
        *("generate", "work/data-bin/de-en/final", "--user-dir", "wmt17_plugin", "--path", path),
        *("-s", "de", "-t", "en", "--bpe", "wmt17", "--text-model", "work/text-model"),
    )
    expected = lines_of(Path("work/translations/de-en/specialised/final.en"))
    assert results_of(output.stdout, "D") == [[line] for line in expected]


def test_kept_selection_scores_are_reused():
    before, chosen = Path("scores.txt").stat().st_ino, Path("chosen/train.de").read_text()
    options = ["--in-domain", "mono.de", "--top", 9, "--scores", "scores.txt", "--out", "again"]
    assert wmt17("select", "train.de", *options).exit_code == 0
    assert Path("again/train.de").read_text() == chosen
    assert Path("scores.txt").stat().st_ino == before


@pytest.mark.parametrize(("config", "work"), [("config.toml", "work"), ("better.toml", "better")])
def test_the_records_leave_nothing_to_run_and_the_report_keeps_its_figures(config, work):
    before = results_in(Path(work))
    for row in before["filtering"]:
        row["data"] = row["data"].replace("drawn/", "sampled/")  # the folder is renamed
    if work == "better":  # the records alone must do
        Path(work, "run.json").unlink()
    result = wmt17("run", config, "--work", work)
    assert result.exit_code == 0, result.output
    assert not list(Path(work).glob("logs/*"))
    after = results_in(Path(work))
    for key in ("scores", "epochs", "corpora", "filtering"):
        assert all(
            old.items() <= new.items() for old, new in zip(before[key], after[key], strict=True)
        )


@pytest.mark.full
def test_training_goes_on_with_its_schedule():
    more = [*settings("parallel.epochs=7"), "--until", "parallel"]
    result = installed("wmt17", "run", "config.toml", "--work", "work", *more)
    assert "parallel.de-en: resuming" in result.stderr
    allow_checkpoint_types()
    saved = torch.load("work/checkpoints/de-en/parallel/checkpoint_last.pt")
    # It met its plateau in epoch 3, which only the stored schedule knows.
    assert saved["last_optimizer_state"]["param_groups"][0]["lr"] == pytest.approx(0.7**4)


@pytest.mark.full
def test_muon_goes_on_with_its_state_and_its_linear_decay():
    allow_checkpoint_types()
    path = "better/checkpoints/de-en/parallel/checkpoint_last.pt"
    before = torch.load(path)["optimizer_history"][-1]["num_updates"]
    more = [*settings("parallel.epochs=4", "training.seeds=1"), "--until", "parallel"]
    result = installed("wmt17", "run", "better.toml", "--work", "better", *more)
    assert "parallel.de-en: resuming" in result.stderr
    saved = torch.load(path)["last_optimizer_state"]
    assert {each["step"] for each in saved["state"].values() if "step" in each} == {before * 4 / 3}
    assert saved["param_groups"][0]["lr"] == pytest.approx(0.02 * 3 / 8)


def test_the_parallel_script_runs_by_hand_once_a_run_has_entered_the_folder():
    assert wmt17("run", "config.toml", "--work", "work", "--until", "prepare").exit_code == 0
    model = Path("work/models/de-en/parallel")
    before = torch.load(model / "model.pt", weights_only=False)["model"]
    shutil.rmtree(model)
    command = [ROOT / "scripts/phases/parallel.sh", "work", "de-en"]
    subprocess.run(command, env={"PATH": f"{BIN}:/usr/bin:/bin"}, check=True, capture_output=True)
    after = torch.load(model / "model.pt", weights_only=False)["model"]
    assert all(torch.equal(weights, after[name]) for name, weights in before.items())


def test_the_report_of_an_untouched_folder_has_every_model():
    before = results_in(Path("better"))
    assert wmt17("report", "better", "--out", "new").exit_code == 0
    after = json.loads(Path("new/results.json").read_text())
    scores = [row | {"overlap": 0} for row in before["scores"]]  # which the earlier ones lack
    assert (after["scores"], after["unfinished"]) == (scores, [])
    assert after["gains"] == before["gains"]
