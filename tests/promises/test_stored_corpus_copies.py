"""A work folder that release 3428582 trained from a TMX file in de_AT goes on as it was.

Today the same files give other text, other tokens and split compounds.
"""

import os
import shutil
import tarfile
from pathlib import Path

import pytest
from recipe_runs import results_in, settings
from support import installed, lines_of, wmt17, write_lines

from wmt17_plugin.errors import UserError
from wmt17_plugin.recipe.config import load_config
from wmt17_plugin.recipe.corpora import gathering
from wmt17_plugin.recipe.corpora.gathering import gather
from wmt17_plugin.recipe.corpora.locating import locate_sources
from wmt17_plugin.recipe.migrate import migrate
from wmt17_plugin.text.model import TextModel

RUN = ("run", "config.toml", "--work", "work")


@pytest.fixture(autouse=True)
def _stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("stored") / "tmx" / "v1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def copies():
    return {path.name: path.read_text() for path in Path("work/corpus").glob("*.[de]*")}


def gathered(*overrides):
    config = load_config(Path("config.toml"), overrides)
    migrate(Path("work"), Path())
    gather(locate_sources(config, Path()), Path("work"), config)
    return copies()


def test_it_keeps_its_copies_and_its_finished_stages_in_this_run_and_the_next():
    before = copies()
    assert "Ende!" in before["parallel.de_AT"]
    for _ in range(2):
        result = wmt17(*RUN, "--until", "parallel")
        assert result.exit_code == 0, result.output
        assert not list(Path("work").glob("logs/*"))
        assert copies() == before
        Path("memory.tmx").touch()


def test_a_slip_in_a_setting_costs_no_copy():
    before = copies()
    assert gathered("text.max_length_ratio=1.1") != before
    assert gathered() == before


def test_a_line_that_is_too_long_today_is_refused_only_in_a_new_set(monkeypatch):
    monkeypatch.setattr(gathering, "_LONGEST_TEST_LINE", 3)
    before = copies()
    assert gathered() == before
    write_lines(Path("new.tsv"), ["English\tGerman", "a house\tein Haus"])
    with pytest.raises(UserError, match=r"new\.tsv"):
        gathered("data.valid=new.tsv")


def test_a_new_filter_meets_the_whole_text():
    lines = copies()["mono-en.en"].splitlines()
    with Path("mono.en").open("a") as text:
        text.write("one more line\n")
    found = gathered("text.filters=duplicate")["mono-en.en"].splitlines()
    assert found == [*dict.fromkeys(lines), "one more line"]


def test_a_new_or_an_edited_file_is_read_by_todays_rules():
    before = copies()
    write_lines(Path("test.tsv"), ["English\tGerman", "a house\tein Haus"])
    after = gathered("data.tests=test.tsv")
    assert after == before | {"earlier.de_AT": "ein Haus\n", "earlier.en": "a house\n"}
    Path("memory.tmx").write_text(Path("memory.tmx").read_text().replace("Ende", "Schluss"))
    assert gathered()["parallel.de_AT"].startswith("bzw. {0}Schluss!\n")


def test_before_training_has_begun_nothing_is_kept():
    shutil.rmtree("work/checkpoints")
    assert "{0}" in gathered()["parallel.en"]
    assert lines_of(Path("work/corpus/valid.en"))[0] != "English"


def test_its_text_model_tokenises_as_it_did_wherever_it_is_saved_and_a_new_one_does_not():
    def subwords(folder):
        return wmt17("text", "encode", folder, "--lang", "de_AT", "-i", "sample.de").stdout

    TextModel.load(Path("work/text-model")).save(Path("saved"))
    assert subwords("work/text-model") == subwords("saved") == Path("sample.pieces").read_text()
    assert "bzw ￭." in subwords("saved")
    corpus = ["--corpus", "de_AT", "work/corpus/parallel.de_AT"]
    wmt17("text", "learn", *corpus, "--merges", 40, "--out", "new")
    assert "bzw. " in subwords("new")


@pytest.mark.parametrize("out", ["work/report", "elsewhere"])
def test_its_reports_count_as_ours_but_an_edited_config_does_not(out):
    shutil.copytree(out, "edited")
    for works in (["work"], ["work", "work"]):
        assert wmt17("report", *works, "--out", out).exit_code == 0
    write_lines(Path("edited/config.toml"), ["seed = 7"])
    assert "config.toml would be replaced" in wmt17("report", "work", "--out", "edited").stderr


def test_a_page_that_the_user_edited_or_wrote_is_not_its_own():
    os.utime("work/report/report.md")
    assert "report.md would be replaced" in wmt17("report", "work").stderr
    write_lines(Path("elsewhere/comparison.md"), ["mine"])
    assert "would be replaced" in wmt17("report", "work", "work", "--out", "elsewhere").stderr


@pytest.mark.full
def test_it_goes_on_to_its_next_phases():
    result = installed("wmt17", *RUN, *settings("jobs=1"))
    assert "parallel.de_AT-en" not in result.stderr
    assert results_in(Path("work"))["unfinished"] == []
    model = "work/models/de_AT-en/synthetic"
    assert wmt17("translate", model, "-i", "sample.de").exit_code == 0
