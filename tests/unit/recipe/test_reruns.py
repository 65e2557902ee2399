"""Two laws of reruns, over random changes of the config and the data.

1. A dry run names exactly the stages that the run then runs.
2. A folder that was changed and run again ends as a fresh one does, with the same recorded choices.

The scripts are simulated here. tests/system/test_reruns.py holds the second law with real weights.
"""

import errno
import os
import re
import shutil
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from support import write_lines

from wmt17_plugin.io.storage import value_digest
from wmt17_plugin.recipe import run as recipe
from wmt17_plugin.recipe.corpora import locating
from wmt17_plugin.workflow import engines
from wmt17_plugin.workflow.machine import Machine
from wmt17_plugin.workflow.records import Records

CONFIG = """
languages = ["de", "en"]
directions = "de-en"
model.arch = "systran_lstm_tiny"
parallel.epochs = 3
synthetic.decay_epochs = 2
[data]
check = false
parallel = "train.{lang}"
valid = "valid.{lang}"
tests = "earlier.{lang}"
monolingual.en = "mono.en"
"""
SETTINGS = [
    *("parallel.epochs=2", "parallel.epochs=5", "parallel.schedule=linear", "training.lr=0.5"),
    *("polish.epochs=1", "polish.epochs=2", "synthetic.decay_epochs=3", "training.seeds=2"),
    *("training.max_tokens=100", "training.warmup_updates=9", "training.keep_checkpoints=3"),
    *("specialise.lr=0.7", "specialise.epochs=2", "decoding.beam=2", "decoding.tune_beam=[1, 2]"),
    *("text.max_length=4", "text.filters=duplicate", "text.stand_ins=true", "directions="),
    *("data.parallel=['train.{lang}', 'more.{lang}']", "data.final_test='final.{lang}'"),
    *("data.tests=['earlier.{lang}', 'later.{lang}']", "data.hold_out_test=3", "data.valid="),
]
EDITS = ["touch train", "append train", "append earlier", "append mono", "delete a model"]
FREE_TO_CHANGE = ("keep_checkpoints", "is_scored", "epochs", "by_epoch", "decay_updates")
CHOICES = ("drawn.json", "test-sentences")  # the held-out samples, and the sentences to drop


class SimulatedRunner:
    """Each stage's outputs are a digest of all that its script could read, never of its key."""

    ran: list[str] = []  # noqa: RUF012

    def __init__(self, work, stages, *_):
        self._work, self._stages = work, stages

    def run(self):
        for stage in self._stages:
            Records(self._work).begin(stage)
            self._script(stage)
            Records(self._work).end(stage.name, 1, succeeded=True)
            self.ran.append(stage.name)

    def _script(self, stage):
        work, variables = self._work, stage.variables
        texts = [(work / name).read_text() for name in stage.inputs if name.startswith("corpus/")]
        fixed = {name: value for name, value in variables.items() if name not in FREE_TO_CHANGE}
        read = [repr(fixed), texts, [result_of(work, need) for need in stage.needs]]
        result = place_of_result(work, stage)
        if "epochs" in variables:  # like fairseq, it goes on from what it finds
            total, done = variables["epochs"], result.read_text().split() if result.exists() else []
            length = total if variables.get("is_linear") else None
            done += [value_digest([read, length, n]) for n in range(len(done), total)]
            write_lines(work / stage.save_dir / f"checkpoint{len(done)}.pt", [])
            write_lines(result, done)
        elif stage.save_dir is None or not result.exists():
            write_lines(result, [value_digest(read)])
        for name in stage.outputs:
            (work / name).exists() or (work / name).mkdir(parents=True)
        for name in stage.archives:
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            with zipfile.ZipFile(work / name, "w") as archive:
                archive.writestr("weights", "")


def place_of_result(work, stage):
    return work / (stage.save_dir or stage.outputs[0]) / "result"


def result_of(work, stage):
    return place_of_result(work, stage).read_text()


@pytest.fixture(autouse=True)
def _simulated(monkeypatch):
    monkeypatch.setattr(engines, "Runner", SimulatedRunner)
    monkeypatch.setattr(Machine, "detect", lambda *_: Machine(1, 1, 1))
    monkeypatch.setattr(recipe, "require_environment", lambda: None)
    monkeypatch.setattr("os.fsync", lambda _: None)


def write_corpora(home):
    (home / "run.toml").write_text(CONFIG)
    starts = {"train": 0, "more": 50, "mono": 200, "valid": 300, "earlier": 400, "final": 500}
    for name, start in (starts | {"later": 10}).items():  # which shares sentences with train
        for lang in ("de", "en"):
            numbers = range(start, start + (60 if start < 300 and name != "later" else 4))
            write_lines(home / f"{name}.{lang}", [f"{lang} {n}{' x' * (n % 5)}" for n in numbers])


def edit(home, what):
    action, name = what.split(maxsplit=1)
    if action == "delete":
        shutil.rmtree(home / "work/models/de-en/parallel")
    for path in home.glob(f"{name}.*"):
        with path.open("a") as text:
            text.write(f"{path.name} {path.stat().st_size}\n" if action == "append" else "")
        path.touch()


def start(home, overrides, work="work"):
    return recipe.Run(str(home / "run.toml"), overrides, home / work, None, "specialise")


def run(home, overrides, work="work"):
    """The stages that ran."""
    SimulatedRunner.ran.clear()
    start(home, overrides, work).execute()
    return set(SimulatedRunner.ran)


def forecasts(home, overrides):
    lines = "\n".join(start(home, overrides).describe())
    return dict(re.findall(r"^  ([a-z][\w.-]+) \((.*)\)$", lines, re.MULTILINE))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


changes = st.tuples(
    st.lists(st.sampled_from(SETTINGS), max_size=3, unique=True),
    st.lists(st.sampled_from(EDITS), max_size=1),
)


@settings(max_examples=15, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(changes, min_size=2, max_size=3))
@example([([], []), (["data.parallel=['train.{lang}', 'more.{lang}']"], []), ([], [])])
@example([([], []), (["data.tests=['earlier.{lang}', 'later.{lang}']"], [])])
@example([(["polish.epochs=1"], []), (["polish.epochs=2"], [])])
@example([(["parallel.schedule=linear"], []), (["parallel.schedule=linear", SETTINGS[1]], [])])
@example([([], []), (["parallel.epochs=5"], []), (["parallel.epochs=2"], ["touch train"])])
def test_a_dry_run_names_what_runs_and_a_rerun_ends_as_a_fresh_run(steps):
    with tempfile.TemporaryDirectory() as name:
        write_corpora(home := Path(name))
        for number, (overrides, edits) in enumerate(steps):
            for each in edits if number else ():
                edit(home, each)
            before = contents(home)
            named = {x for x, what in forecasts(home, overrides).items() if what != "up to date"}
            assert contents(home) == before
            assert named == run(home, overrides)

        (home / "fresh" / "checkpoints").mkdir(parents=True)  # so that the choices count as made
        (home / "fresh" / ".wmt17-lock").touch()
        shutil.copytree(
            home / "work/corpus",
            home / "fresh/corpus",
            ignore=lambda _, names: set(names) - set(CHOICES),
        )
        run(home, overrides, "fresh")
        for path in (home / "fresh").glob("[!s]*/**/result"):
            rerun = home / "work" / path.relative_to(home / "fresh")
            assert path.read_text() == rerun.read_text(), rerun


def test_a_dry_run_calls_unknown_only_what_depends_on_a_changed_file_that_is_large(
    tmp_path, monkeypatch
):
    write_corpora(tmp_path)
    run(tmp_path, [])
    monkeypatch.setattr(locating, "_DRY_RUN_BYTES", 200)  # the test sets are smaller
    assert set(forecasts(tmp_path, []).values()) == {"up to date"}
    edit(tmp_path, "touch mono")
    found = forecasts(tmp_path, [])
    assert found["parallel.de-en"] == "up to date"
    assert found["shards.de-en"] == found["statistics"] == "unknown until its text has been read"
    found = forecasts(tmp_path, ["back_translation.beam=2"])
    assert found["back-translate.de-en"] == "will run again, as search_flags changed"
    assert found["shards.de-en"] == "will run again, as prepare-synthetic.de-en changed"
    found = forecasts(tmp_path, ["data.parallel=['train.{lang}', 'more.{lang}']"])
    assert found["parallel.de-en"] == "will run again, as prepare changed"
    found = forecasts(tmp_path, ["data.tests=['earlier.{lang}', 'later.{lang}']"])
    assert found["parallel.de-en"] == "up to date"
    assert found["score.de-en.parallel"].startswith("will run again")


def test_a_folder_whose_records_were_deleted_keeps_its_names(tmp_path):
    write_corpora(tmp_path)
    first = run(tmp_path, [])
    shutil.rmtree(tmp_path / "work" / "records")
    assert run(tmp_path, []) == first
    assert run(tmp_path, []) == set()


def test_the_corpus_folder_may_be_on_another_disk(tmp_path, monkeypatch):
    def rename(source, target, stock=os.rename):
        if len({Path(each).parent.name == "corpus" for each in (source, target)}) > 1:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        stock(source, target)

    monkeypatch.setattr(os, "rename", rename)
    write_corpora(tmp_path)
    run(tmp_path, [])
    before = (tmp_path / "work/corpus/parallel.de").read_text()
    assert "prepare" in run(tmp_path, ["text.max_length=4"])
    run(tmp_path, [])
    assert (tmp_path / "work/corpus/parallel.de").read_text() == before
