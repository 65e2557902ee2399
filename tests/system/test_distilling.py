"""The phase that distils a student."""

import json
import re

import pytest
from recipe_runs import outcome_of, results_in, settings
from support import lines_of, wmt17

from wmt17_plugin import Translator


@pytest.mark.full
def test_a_student_is_added_to_a_finished_run(rerun, run, work):
    result = rerun(*settings("distill.epochs=1"), "--until", "distill")
    scripts = {"teacher", "back-translate", "prepare-student", "distill", "score"}
    assert {stage.split(".")[0] for stage in result.stages} == scripts
    before, after = outcome_of(run.work), outcome_of(work)
    assert all(after[key] == before[key] for key in before if key.startswith("models/"))
    assert {best["phase"] for best in results_in(work)["best"]} == {"synthetic"}
    assert all(row["words_per_second"] > 0 for row in results_in(work)["speeds"])
    assert "student" in {row["phase"] for row in results_in(work)["speeds"]}

    models, pairs = work / "models/de-en", work / "distilled/de-en/translated"
    sources = lines_of(work / "corpus/parallel.de") + lines_of(work / "corpus/mono-de.de")
    assert lines_of(pairs / "text.de") == sources
    taught = Translator(models / "synthetic", precision="fp32").translate(sources[:50])
    assert sum(map(str.__eq__, taught, lines_of(pairs / "text.en"))) >= 45

    seen = [
        json.loads((models / x / "manifest.json").read_text()) for x in ("synthetic", "student")
    ]
    assert {*seen[0]["seen_text"]} < {*seen[1]["seen_text"]}
    command = ("translate", models / "student", "-i", work / "corpus/final.de", "--exact")
    assert wmt17(*command).stdout == after["translations/de-en/student/final-test.en"]
    assert "beam of 1" in wmt17(*command, "--nbest=2").stderr


@pytest.mark.full
@pytest.mark.parametrize(
    "teacher",
    [
        ("training.seeds=2", "decoding.tune_length_penalty=[0.7, 1.3]"),
        ("model.arch=transformer_tiny", "training.max_tokens=500", "training.lr=0.003"),
    ],
)
def test_any_teacher_will_do(data, work, teacher):
    own = ("directions=de-en", "data.monolingual=", "specialise.epochs=0", "parallel.epochs=6")
    student = ("distill.epochs=2", "distill.hidden_size=32", "decoding.epoch_interval=0")
    result = wmt17(
        "run", "demo", "--data", data, "--work", work, *settings(*own, *student, *teacher)
    )
    assert result.exit_code == 0, result.output
    (best,) = results_in(work)["best"]
    log = (work / "logs/teacher.de-en.log").read_text()
    assert f"The teacher is models/de-en/{best['phase']}." in log
    assert "student" in {row["phase"] for row in results_in(work)["scores"]}
    commands = "".join(x.read_text() for x in work.glob("logs/back-translate.*.student*.log"))
    assert bool(re.search(r"--lenpen=(0\.7|1\.3)", commands)) == ("training.seeds=2" in teacher)
