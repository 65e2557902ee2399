import json
import runpy

import pytest
from support import lines_of

from experiments.ablations.experiments import EXPERIMENTS
from experiments.ablations.findings import Finding, as_table, compare


@pytest.mark.parametrize(
    ("gains", "p", "verdict"),
    [
        ([2, 1, 3], [0.01, 0.04, 0.001], "better"),
        ([-2, -1, -3], [0.01, 0.04, 0.001], "worse"),
        ([2, 0.1, 3], [0.01, 0.3, 0.001], "within the noise"),
        ([2, -2, 3], [0.01, 0.01, 0.001], "within the noise"),
    ],
)
def test_a_difference_counts_only_if_every_seed_shows_it(gains, p, verdict):
    assert Finding("", "", [1, 2, 3], gains, p).verdict == verdict


def test_each_seed_is_held_against_the_baselines_same_seed(demo_corpus):
    reference = lines_of(demo_corpus / "valid.de")[:30]
    shouted = [line.upper().replace("SS", "ß") for line in reference]
    systems = {"old": [reference, shouted], "new": [reference, reference]}
    old, new = compare("demo", systems, reference, "de")
    assert old.bleu[1] < 20
    assert new.gains == pytest.approx([0, 100 - old.bleu[1]])
    assert next(compare("demo", systems, reference, "de", lowercase=True)).bleu[1] > 90
    assert f"{old.bleu[1]:.2f} to 100.00" in as_table([old, new])


def test_one_corpus_does_not_overwrite_the_figures_of_another(tmp_path, monkeypatch):
    monkeypatch.setitem(
        EXPERIMENTS, "case", lambda lab: (Finding(c, "", [1], [], []) for c in lab.corpora)
    )
    for part in ([], ["--corpus=captions"], ["--corpus=news"]):
        folders = [f"--data={tmp_path}", f"--work={tmp_path}"]
        monkeypatch.setattr("sys.argv", ["ablate.sh", "case", *folders, *part])
        with pytest.raises(SystemExit, match="0"):
            runpy.run_module("experiments.ablations")
    assert {
        path.stem: [row["setting"] for row in json.loads(path.read_text())["findings"]]
        for path in tmp_path.glob("*.json")
    } == {"case": ["captions", "news"], "case-captions": ["captions"], "case-news": ["news"]}
