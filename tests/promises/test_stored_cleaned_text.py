"""A work folder that `init` and `run` made in release 1e99d36 keeps its text and its stages.

Today's `other_numbers` judges two of its pairs the other way, and placeholders are no default.
"""

import tarfile
from pathlib import Path

import pytest
from own_corpus import gathered, pairs_in
from support import wmt17, write_lines

from wmt17_plugin.recipe.migrate import migrate

CONVERTED = ("The town is 40 miles away.", "Die Stadt ist 64 Kilometer entfernt.")
WRONG = (
    "In 2015 and 2016 the old neighbour paid 4,750.",
    "2015 und 2016 zahlte der alte Nachbar 475.",
)


@pytest.fixture(autouse=True)
def _stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("stored") / "filtered" / "v1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def cleaned(*overrides):
    migrate(Path("work"), Path())
    gathered(Path(), *overrides)
    return pairs_in(Path("work/corpus/parallel"))


def test_no_stage_runs_again_although_the_corpus_is_read_again():
    before = pairs_in(Path("work/corpus/parallel"))
    assert (CONVERTED in before, WRONG in before) == (False, True)
    for _ in range(2):
        Path("train.en").touch()
        result = wmt17("run", "mine.toml", "--work", "work")
        assert result.exit_code == 0, result.output
        assert not list(Path("work").glob("logs/*"))
        assert pairs_in(Path("work/corpus/parallel")) == before


def test_a_new_test_set_or_a_slip_in_a_setting_changes_no_verdict():
    before = pairs_in(Path("work/corpus/parallel"))
    for lang in ("en", "de"):
        write_lines(Path(f"new.{lang}"), [f"A new line in {lang}."])
    assert cleaned("text.max_length=7") != before
    assert cleaned("text.filters=duplicate") != before
    assert cleaned("data.tests='new.{lang}'") == before


def test_another_corpus_meets_todays_filters():
    for lang, line in (("en", "The man sees the moon."), ("de", "Der Mann sieht den Mond.")):
        with Path(f"train.{lang}").open("a") as text:
            print(line, file=text)
    found = cleaned()
    assert (CONVERTED in found, WRONG in found) == (True, False)
