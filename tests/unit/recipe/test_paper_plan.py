"""`wmt17 run wmt17 --dry-run` against the paper's tables, and the checks before a run."""

import os
import re
import shutil
from types import SimpleNamespace

import pytest
from support import wmt17, write_lines

from wmt17_plugin.recipe import estimator
from wmt17_plugin.recipe.config import find_config, load_config
from wmt17_plugin.recipe.corpora.locating import files_of, locate_sources
from wmt17_plugin.recipe.corpora.sizing import expected_corpora
from wmt17_plugin.recipe.datasets.wmt import DOWNLOADS
from wmt17_plugin.recipe.plan import Plan
from wmt17_plugin.recipe.stages import Setup
from wmt17_plugin.workflow.records import Records, Revisions

DECAY = [("P'+M'", 0.7**power) for power in range(1, 6)]
TABLE_3 = {
    "de-en": [(f"P+M{shard}", 1.0) for shard in range(1, 6)] + DECAY,
    "en-de": [(f"P+M{shard}", 1.0) for shard in range(1, 9)] + DECAY,
}
TABLE_4 = [("T", 0.7), ("T-final", 0.7)]


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    work = tmp_path_factory.mktemp("paper") / "work"
    result = wmt17("run", "wmt17", "--work", work, "--dry-run")
    assert result.exit_code == 0, result.output
    assert not work.exists()
    return result.stdout


def epochs(plan, direction, phase):
    """Data, pairs and rate."""
    table = re.search(rf"Epochs of {direction} .*\n((?:  .*\n)+)", plan)[1]
    rows = (line.split() for line in table.splitlines())
    return [(r[1], int(r[2].replace(",", "")), float(r[3])) for r in rows if r[0] == phase]


@pytest.mark.parametrize("direction", TABLE_3)
def test_the_plan_has_the_data_and_learning_rates_of_tables_3_and_4(plan, direction):
    for phase, table in (("synthetic", TABLE_3[direction]), ("specialise", TABLE_4)):
        data, _, rates = zip(*epochs(plan, direction, phase), strict=True)
        assert list(data) == [name for name, _ in table]
        assert rates == pytest.approx([rate for _, rate in table], abs=1e-4)


@pytest.mark.parametrize("direction", TABLE_3)
def test_the_plan_has_the_papers_sizes(plan, direction):
    parallel = epochs(plan, direction, "parallel")
    assert len(parallel) == 13
    sizes = [pairs for _, pairs, _ in epochs(plan, direction, "synthetic")]
    *full, last = (pairs - parallel[0][1] for pairs in sizes[:-5])
    assert set(full) == {4_500_000}
    assert 0 < last < 4_500_000
    assert sizes[-5:] == [5_000_000] * 5
    assert epochs(plan, direction, "specialise")[0][1] == pytest.approx(25_000, rel=0.02)


def test_the_plan_names_the_papers_corpora_and_estimates_its_needs(plan):
    assert re.search("parallel: europarl-v7 .* commoncrawl .*commentary-v12 .* rapid2016", plan)
    assert "valid: newstest2008" in plan
    earlier = re.search("earlier: .*", plan)[0]
    assert re.findall(r"newstest(\d+)", earlier) == [str(year) for year in range(2009, 2017)]
    assert "final: newstest2017" in plan
    assert "--merges=30000" in plan
    assert re.search(r"Disk: [\d.]+ GB.*\n.*Memory: [\d.]+ GB.*\n.*Time: \d+ days", plan)


def test_every_file_of_wmt17_comes_from_one_download(tmp_path):
    sources = locate_sources(load_config(find_config("wmt17")), tmp_path, to_be_fetched=True)
    for path in files_of(sources):
        name = str(path.relative_to(tmp_path))
        assert sum(name.startswith(each.holds) for each in DOWNLOADS) == 1, name


def test_too_small_a_disk_is_refused_before_any_download(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=20e9))
    result = wmt17("run", "wmt17", "--work", tmp_path, "--set", "data.url=no-address")
    assert re.search(r"needs about [\d.]+ GB more .* 20.0 GB are free", result.stderr)
    assert not (tmp_path / "data").exists()


def test_too_little_memory_is_refused_unless_the_check_is_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1e13))
    monkeypatch.setattr(estimator, "total_memory", lambda: 2e9)
    command = ["run", "wmt17", "--work", tmp_path, "--set", "data.url=no-address"]
    assert "of memory, and this machine has 2.0 GB" in wmt17(*command).stderr
    assert "Cannot download no-address/dev.tgz" in wmt17(*command, "--skip-checks").stderr


def test_outputs_that_will_be_set_aside_free_no_disk(tmp_path):
    def gigabytes(*options):
        plan = wmt17("run", "wmt17", "--work", tmp_path, "--dry-run", *options).stdout
        return float(re.search(r"Disk: ([\d.]+) GB", plan)[1])

    fresh, config = gigabytes(), load_config(find_config("wmt17"))
    corpora, _ = expected_corpora(locate_sources(config, tmp_path, True), config.data, "wmt17")
    Records(tmp_path).begin(Plan(Setup(config, Revisions(tmp_path), corpora)).stages[0])
    os.truncate(write_lines(tmp_path / "encoded" / "parallel" / "text.en", []), 10**9)
    assert gigabytes() == pytest.approx(fresh - 1)
    assert gigabytes("--set", "text.joined_dictionary=true") == fresh


def test_a_missing_input_is_refused_before_any_work(tmp_path):
    write_lines(tmp_path / "data" / "training" / "europarl-v7.de-en.en", ["one"])
    result = wmt17("run", "wmt17", "--data", tmp_path / "data", "--work", tmp_path / "work")
    assert re.search("There is no file .*europarl-v7.de-en.de", result.stderr)
    assert not (tmp_path / "work").exists()
