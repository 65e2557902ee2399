import os

import pytest

from wmt17_plugin.runtime import cache


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "wmt17_plugin"


def cached(key, write):
    def load(entry):
        return entry if (entry / "file").exists() else None

    return cache.found(key, load) or cache.made(key, write, load)


def writing(text):
    return lambda folder: (folder / "file").write_text(text)


def test_an_entry_is_written_once():
    entries = [cached("key", writing(text)) for text in ("first", "second")]
    assert [(each / "file").read_text() for each in entries] == ["first"] * 2


def test_an_interrupted_entry_is_never_seen(home):
    def interrupted(folder):
        writing("half")(folder)
        assert not (home / "key").exists()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("key", interrupted)
    assert not any(home.iterdir())


def test_of_two_writers_the_quicker_wins(home):
    def slower(folder):
        cached("key", writing("quicker"))
        writing("slower")(folder)

    assert (cached("key", slower) / "file").read_text() == "quicker"
    assert [each.name for each in home.iterdir()] == ["key"]


def test_a_cache_that_cannot_be_written_only_costs_time(home):
    home.write_text("a file, since permissions do not stop root")
    entries = [cached("key", writing(text)) for text in ("first", "second")]
    assert [(each / "file").read_text() for each in entries] == ["first", "second"]


def test_the_entries_that_were_used_longest_ago_make_room(home, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 25)
    for time, key in enumerate("ab"):
        os.utime(cached(key, writing("ten bytes.")), (time, time))
    (home / ".DS_Store").touch()
    for key in "ac":
        cached(key, writing("ten bytes."))
    assert sorted(each.name for each in home.iterdir()) == [".DS_Store", "a", "c"]


def test_a_damaged_entry_is_made_again():
    (cached("key", writing("first")) / "file").rename(cached("key", None) / "other")
    assert [each.read_text() for each in cached("key", writing("second")).iterdir()] == ["second"]
    assert (cached("key", None) / "file").read_text() == "second"
