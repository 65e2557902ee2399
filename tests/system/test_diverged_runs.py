"""A learning rate that is far too high, through `wmt17 run`."""

import pytest
from recipe_runs import results_in, settings
from support import installed

ONE_DIRECTION = ["directions=de-en", "jobs=1"]


@pytest.mark.parametrize("processes", [1, pytest.param(2, marks=pytest.mark.full)])
@pytest.mark.full
def test_a_hopeless_rate_stops_the_run_with_its_cause_and_no_model(cut, work, processes):
    options = [*ONE_DIRECTION, "training.lr=1e6", f"training.processes={processes}"]
    result = installed("wmt17", *cut, *settings(*options), "--work", work, check=False)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert "at a learning rate of 10000." in result.stderr
    assert "parallel.de-en stopped. Training diverged" in result.stderr
    assert "Lower training.lr" in result.stderr
    assert not (work / "models").exists()

    installed("wmt17", "report", work)
    assert [row["lowered_to"] for row in results_in(work)["incidents"]] == [5e5, 1e5, 1e4, None]
    assert "Training gave up" in (work / "report" / "report.md").read_text()


@pytest.mark.full
def test_a_recovered_run_takes_the_lowered_rate_through_every_phase(cut, work):
    options = ["training.lr=100", "polish.epochs=1", "specialise.tune_lr=[0.01, 50, 1e6]"]
    result = installed("wmt17", *cut, *settings(*ONE_DIRECTION, *options), "--work", work)
    assert "shards.de-en: Training began at 0.01 times its learning rate" in result.stderr

    results = results_in(work)
    first_lrs = {row["phase"]: row["lr"] for row in reversed(results["epochs"])}
    assert first_lrs["parallel"] == first_lrs["synthetic"] == pytest.approx(1)
    assert first_lrs["polished"] == pytest.approx(0.3 / 2, rel=0.1)  # the mean of a line to 0
    assert max(row["ppl"] for row in results["epochs"]) < 500
    assert {(row["training"], row["trial"], row["kind"]) for row in results["incidents"]} == {
        ("parallel", None, "setback"),
        *((name, None, "inherited_rate") for name in ("shards", "synthetic", "polished")),
    }
    for choice in results["rates"]:
        low, high, hopeless = choice["tried"]
        assert hopeless == {"lr": 1e6, "bleu": None}
        assert choice["lr"] in (0, low["lr"], high["lr"])
