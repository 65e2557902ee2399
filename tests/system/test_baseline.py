"""scripts/dev/baseline.sh, on the cut of the demo."""

import json
import shutil
import subprocess

import pytest
import torch
from recipe_runs import results_in
from sacrebleu import corpus_bleu
from support import ROOT, lines_of

from wmt17_plugin.compat.safe_loading import allow_checkpoint_types

pytestmark = pytest.mark.full

SMALL = (
    "--encoder-embed-dim 64 --encoder-hidden-size 32 --decoder-embed-dim 64 --batch-size 16 "
    "--decoder-hidden-size 64 --decoder-out-embed-dim 64"
)


def baseline(*arguments):
    command = [ROOT / "scripts" / "dev" / "baseline.sh", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_stock_lstm_gets_the_runs_pairs_and_time_and_its_better_setting(run, work):
    allow_checkpoint_types()
    shutil.copytree(run.work, work, symlinks=True)
    settings = [f"{SMALL} --lr {rate}" for rate in (1e-6, 0.02)]
    arguments = [work, "de-en", "--trial-share", "0.4", *(f"--try={each}" for each in settings)]
    first = baseline(*arguments)
    assert first.returncode == 0, first.stderr
    tables, results = json.loads((work / "baseline/de-en.json").read_text()), results_in(work)

    (training,) = tables["training"]
    epochs = [row for row in results["epochs"] if row["direction"] == "de-en"]
    ours = sum(row["seconds"] for row in epochs if "specialised" not in row["phase"])
    assert (training["setting"], training["budget"]) == (settings[1], round(ours))

    (folder,) = (path.parent for path in work.glob("baseline/*/*/final-*"))
    state = torch.load(folder / "finished.pt")
    assert state["cfg"]["model"].arch == "lstm"
    assert state["optimizer_history"][-1]["num_updates"] == training["updates"]
    texts = work.glob("encoded/parallel/text.??"), work.glob("encoded/de-en/synthetic/text.??")
    subwords = {p for files in texts for f in files for line in lines_of(f) for p in line.split()}
    listed = {line.split()[0] for line in lines_of(folder.parent / "data-bin/dict.en.txt")}
    assert {word for word in listed if not word.startswith("madeupword")} == subwords

    scored = [
        s for s in results["scores"] if (s["direction"], s["phase"]) == ("de-en", "synthetic")
    ]
    assert [row["ours"] for row in tables["tests"]] == [s["bleu"] for s in scored]
    (translation,) = map(lines_of, folder.glob("earlier-*"))
    stock = corpus_bleu(translation, [lines_of(work / "corpus/earlier.en")]).score
    assert tables["tests"][0]["stock"] == pytest.approx(stock)
    assert tables["tests"][0]["gain"] == pytest.approx(scored[0]["bleu"] - stock)

    assert baseline(*arguments).stdout == first.stdout


def test_a_wrong_direction_or_flag_is_explained(run, work):
    shutil.copytree(run.work, work, symlinks=True)
    for arguments, cause in ((["de-fr"], "has no de-fr"), (["de-en", "--try=--typo"], "--typo")):
        result = baseline(work, *arguments)
        assert result.returncode == 1
        assert cause in result.stderr
        assert "Traceback" not in result.stderr
