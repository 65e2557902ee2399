import gzip
import hashlib

import pytest
from support import DATA, needs_real_text, wmt17

from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.recipe.config import find_config, load_config
from wmt17_plugin.recipe.corpora.locating import locate_sources, require_files
from wmt17_plugin.recipe.datasets import multi30k


@needs_real_text
def test_the_checksums_are_upstreams():
    listed = (line.split() for line in read_lines(DATA / "multi30k" / "upstream.sha256"))
    assert {name.removeprefix("data/"): digest for digest, name in listed} == multi30k.CHECKSUMS


@pytest.fixture
def mirror(server, monkeypatch):
    """Upstream's layout, with small files and checksums to match."""
    checksums = {}
    for name in multi30k.CHECKSUMS:
        stem = name.split("/")[-1].removesuffix(".gz")
        lines = [f"from {stem}"] + ([f" from val.{stem[-2:]} ", ""] if "task2" in name else [])
        content = gzip.compress("".join(f"{line}\n" for line in lines).encode())
        server.files[f"data/{name}"] = content
        checksums[name] = hashlib.sha256(content).hexdigest()
    monkeypatch.setattr(multi30k, "CHECKSUMS", checksums)
    return server.url


@pytest.mark.full
def test_a_run_downloads_what_its_config_names(mirror, tmp_path):
    work = tmp_path / "work"
    options = ["--set", f"data.url={mirror}", "--set", "data.tests=", "--set", "directions=en-de"]
    result = wmt17("run", "multi30k", "--work", work, *options, "--until", "prepare")
    assert result.exit_code == 0, result.stderr
    require_files(locate_sources(load_config(find_config("multi30k")), work / "data"))
    mono = list(read_lines(work / "data" / "multi30k" / "mono.de.gz"))
    assert mono == [f"from train.{number}.de" for number in range(1, 6)]
    assert (work / "data-bin" / "parallel").is_dir()


@pytest.mark.parametrize("fault", ["missing", "altered"])
def test_a_bad_download_leaves_no_corpus_and_a_rerun_fetches_only_the_rest(
    server, mirror, tmp_path, fault
):
    name = "data/task1/raw/val.de.gz"
    good = server.files.pop(name)
    if fault == "altered":
        server.files[name] = gzip.compress(b"other\n")
    result = wmt17("run", "multi30k", "--work", tmp_path / "work", "--set", f"data.url={mirror}")
    assert result.exit_code == 1
    assert f"Cannot download {mirror}/{name}" in result.stderr
    assert not (tmp_path / "work" / "data" / "multi30k").exists()
    server.files[name] = good
    del server.files["data/task1/raw/train.en.gz"]
    multi30k.fetch_multi30k(tmp_path / "work" / "data", mirror)
    assert (tmp_path / "work" / "data" / "multi30k" / "train.en.gz").exists()
