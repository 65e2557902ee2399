"""The two commands, from a translation memory to a translation."""

import json
import os
import shlex

import pytest
from own_corpus import pairs_in
from recipe_runs import results_in
from support import installed, lines_of, write_lines

from wmt17_plugin.scoring.scorer import Scorer

pytestmark = pytest.mark.full


def test_init_then_run_then_the_command_that_it_names(tmp_path, demo_corpus):
    pairs = pairs_in(demo_corpus / "train")[:2000]
    noise = [("<b>Page</b> 3 of 17 | *x*", "<b>Seite</b> 8 von 41 | *x*"), *pairs[:50]]
    write_lines(tmp_path / "memory.tsv", map("\t".join, [("en", "de"), *pairs, *noise]))
    here = {"cwd": tmp_path, "env": os.environ | {"OMP_NUM_THREADS": "1"}}
    installed(
        *("wmt17", "init", "memory.tsv", "--languages", "en", "de", "--hours", 0.03),
        *("-o", "mine.toml"),
        **here,
    )
    # However busy this machine was when it was timed.
    run = ("wmt17", "run", "mine.toml", "--set=parallel.epochs=10", "--set=training.seeds=2")
    run += ("--set=text.merges=4000",)  # from which each model gets a stage for its shortlist
    ending = installed(*run, **here).stdout.splitlines()[-2:]
    assert ending[0] == "For en-de, use the model parallel-ensemble."

    sources, references = zip(*pairs_in(demo_corpus / "valid"), strict=True)
    write_lines(tmp_path / "text.en", sources)
    installed(*shlex.split(ending[1]), **here)
    assert Scorer(references, "de").score(lines_of(tmp_path / "text.de")).bleu > 60

    work = tmp_path / "work" / "mine"
    assert len(list(work.glob("models/en-de/*/shortlist.npz"))) == 3
    results = results_in(work)
    assert {(s["test_set"], s["seen_in_training"]) for s in results["scores"]} == {
        ("held-out", "none")
    }
    rates = [row["lr"] for row in results["epochs"] if row["phase"] == "parallel"]
    assert rates == pytest.approx([0.007 * (0.95 - n / 10) for n in range(10)], abs=2e-4)
    assert "&lt;b&gt;Seite&lt;/b&gt; 8 von 41" in (work / "report" / "report.html").read_text()
    assert "starting" not in installed(*run, **here).stderr


def test_a_run_that_fits_its_hours_keeps_its_length_when_a_student_is_added(tmp_path, demo_corpus):
    here = {"cwd": tmp_path, "env": os.environ | {"OMP_NUM_THREADS": "1"}}
    corpus = (demo_corpus / "train.{lang}", "--languages", "en", "de")
    installed("wmt17", "init", *corpus, "--hours", 0.01, "-o", "mine.toml", **here)
    run, work = ("wmt17", "run", "mine.toml", "--set=training.seeds=1"), tmp_path / "work" / "mine"
    installed(*run, **here)
    length = json.loads((work / "checkpoints/en-de/parallel/length.json").read_text())
    assert sum(row["updates"] for row in results_in(work)["epochs"]) == length["updates"]
    assert "parallel.epochs" not in (work / "report" / "config.toml").read_text()
    assert (
        "parallel.en-de (up to date)"
        in installed(*run, "--set=distill.epochs=1", "--dry-run", **here).stdout
    )
