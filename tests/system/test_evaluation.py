"""Test sets that are only scored."""

import pytest
from recipe_runs import outcome_of, results_in, settings
from support import lines_of, wmt17, write_lines


@pytest.mark.full
def test_adding_one_to_a_finished_run_only_scores_and_reports_the_overlap(
    rerun, run, work, demo_corpus, tmp_path
):
    for lang in ("en", "de"):
        trained_on = [f"“{line}”" for line in lines_of(work / f"corpus/parallel.{lang}")[:2]]
        new = lines_of(demo_corpus / f"valid.{lang}")[-6:]
        write_lines(tmp_path / f"own.{lang}", trained_on + new)
    result = rerun(*settings(f"data.evaluation={tmp_path}/own.{{lang}}"))
    assert {stage.split(".")[0] for stage in result.stages} == {"score"}
    before, after = outcome_of(run.work), outcome_of(work)
    own = [row for row in after["scores"] if row["test_set"] == "own"]
    after["scores"] = [row for row in after["scores"] if row not in own]
    assert {key: after[key] for key in before} == before
    assert len(own) == len(results_in(work)["models"])
    assert {(row["overlap"], row["seen_in_training"]) for row in own} == {(0.25, "none")}
    assert f"{own[0]['bleu']:.2f}, 25% overlap" in (work / "report" / "report.md").read_text()
    model = work / "models" / own[0]["direction"] / own[0]["phase"]
    source, target = own[0]["direction"].split("-")
    alone = wmt17("translate", model, "--exact", "-i", tmp_path / f"own.{source}").stdout
    assert alone == after[f"translations/{own[0]['direction']}/{own[0]['phase']}/own.{target}"]
