"""`wmt17` and `news-small`, from a loopback mirror with small archives of WMT's layout."""

import gzip
import hashlib
import io
import json
import tarfile

import pytest
from support import lines_of, wmt17

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.recipe.datasets import wmt
from wmt17_plugin.recipe.datasets.download import unpack

PLAIN = {
    "training-parallel-europarl-v7.tgz": [
        f"training/europarl-v7.{pair}-en.{lang}" for pair in ("cs", "de") for lang in (pair, "en")
    ],
    "training-parallel-commoncrawl.tgz": [
        f"commoncrawl.de-en.{suffix}" for suffix in ("annotation", "de", "en")
    ],
    "training-parallel-nc-v12.tgz": [
        f"training/news-commentary-v12.de-en.{x}" for x in ("de", "en")
    ],
    "rapid2016.tgz": [f"rapid2016.de-en.{lang}" for lang in ("de", "en")],
    "dev.tgz": [
        f"dev/{name}.{lang}"
        for name in ("news-test2008", *(f"newstest{year}" for year in range(2009, 2014)))
        for lang in ("cs", "de", "en")
    ],
}
SGML = {
    "dev.tgz": ["dev/newstest2014-deen", "dev/newstest2015-ende", "dev/newstest2016-ende"],
    "test.tgz": ["test/newstest2017-deen", "test/newstest2017-ende"],
}


def text(name, count=3):
    return [f"Line {number} of {name} & more." for number in range(count)]


def content(name, count=3):
    lines = text(name, count)
    if name.endswith(".sgm"):
        lines = [f'<seg id="{number}">{line}</seg>' for number, line in enumerate(lines, 1)]
        lines = ['<srcset setid="news">', '<doc docid="a">', "<p>", *lines, "</p></doc></srcset>"]
    return "".join(f"{line}\n" for line in lines).encode()


def archive(members):
    """From names to content, or for a link to its target."""
    stream = io.BytesIO()
    with tarfile.open(mode="w:gz", fileobj=stream) as tar:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(data, str):
                member.type, member.linkname, data = tarfile.SYMTYPE, data, b""
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return stream.getvalue()


@pytest.fixture
def gather(server, tmp_path, monkeypatch):
    for name in {*PLAIN, *SGML}:
        members = PLAIN.get(name, []) + [
            f"{stem}-{side}.{lang}.sgm"
            for stem in SGML.get(name, [])
            for side in ("src", "ref")
            for lang in ("de", "en")
        ]
        server.files[name] = archive({member: content(member) for member in members})
    for lang in ("de", "en"):
        server.files[f"news.2016.{lang}.shuffled.gz"] = gzip.compress(content(lang, 70_000))

    served = {each.holds: server.files[each.url.split("/")[-1]] for each in wmt.DOWNLOADS}
    for key, checksum in wmt.CHECKSUMS.items():
        digest = hashlib.new(checksum.split(":")[0], served[key])
        monkeypatch.setitem(wmt.CHECKSUMS, key, f"{digest.name}:{digest.hexdigest()}")
    monkeypatch.setattr(wmt, "_START_OF_NEWS_BYTES", 165_000)
    monkeypatch.setattr("wmt17_plugin.workflow.engines.run", lambda *_: None)

    def up_to_the_first_stage(config):
        options = ["--work", tmp_path, "--skip-checks", "--set", f"data.url={server.url}"]
        return wmt17("run", config, *options)

    return up_to_the_first_stage


def test_wmt17_gets_its_corpora_through_cuts_and_errors_and_only_once(gather, server, tmp_path):
    server.faults[:] = ["cut", 503, None] * 8
    result = gather("wmt17")
    assert result.exit_code == 0, result.stderr
    corpora = ("training/europarl-v7", "commoncrawl", "training/news-commentary-v12", "rapid2016")
    parallel = [line for corpus in corpora for line in text(f"{corpus}.de-en.de")]
    assert lines_of(tmp_path / "corpus/parallel.de") == parallel
    assert lines_of(tmp_path / "corpus/valid.en") == text("dev/news-test2008.en")
    assert lines_of(tmp_path / "corpus/earlier.de")[-3:] == text("dev/newstest2016-ende-ref.de.sgm")
    assert lines_of(tmp_path / "corpus/final.en") == text("test/newstest2017-ende-src.en.sgm")
    assert lines_of(tmp_path / "corpus/mono-en.en") == text("en", 70_000)
    assert not list(tmp_path.glob("data/**/*.cs")) + list(tmp_path.glob("data/**/*.tgz"))
    recorded = json.loads((tmp_path / "data/downloads/rapid2016.tgz.json").read_text())["checksum"]
    assert recorded == f"sha256:{hashlib.sha256(server.files['rapid2016.tgz']).hexdigest()}"
    server.requests.clear()
    assert gather("wmt17").exit_code == 0
    assert server.requests == []


@pytest.mark.parametrize("name", ["dev.tgz", "rapid2016.tgz", "news.2016.de.shuffled.gz"])
def test_a_damaged_file_on_the_server_is_refused_and_a_rerun_fetches_it_afresh(
    gather, server, name
):
    good = server.files[name]
    server.files[name] = good[:-9]
    result = gather("wmt17")
    assert result.exit_code == 1
    assert name in result.stderr.partition("Error: ")[2]
    server.files[name] = good
    assert gather("wmt17").exit_code == 0


def test_news_small_takes_the_start_of_europarl_and_the_news(gather, server, tmp_path):
    result = gather("news-small")
    assert result.exit_code == 0, result.stderr
    data = tmp_path / "data"
    assert list(read_lines(data / "mono-news/news.de.gz")) == text("de", 22_247)
    assert list(read_lines(data / "mono-news/news.en.gz")) == text("en", 56_266)
    assert lines_of(tmp_path / "corpus/parallel.en") == text("training/europarl-v7.de-en.en")
    assert lines_of(tmp_path / "corpus/final.de") == text("test/newstest2017-ende-ref.de.sgm")
    assert len(server.requests) == 5
    assert sorted(path.name for path in data.iterdir()) == ["europarl", "mono-news", "newstest"]


def test_an_archive_writes_only_the_files_that_are_asked_for(tmp_path):
    members = {"../above": b"x", str(tmp_path / "absolute"): b"x", "dev": str(tmp_path)}
    (tmp_path / "a.tgz").write_bytes(archive(members | {"./dev/wanted": b"text"}))
    unpack(tmp_path / "a.tgz", ["dev/wanted"], tmp_path / "root")
    files = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*")}
    assert files == {"a.tgz", "root", "root/dev", "root/dev/wanted"}


def test_an_archive_with_a_link_in_a_files_place_gives_no_file(tmp_path):
    (tmp_path / "a.tgz").write_bytes(archive({"text.en": b"text", "text.de": "../a.tgz"}))
    with pytest.raises(UserError, match=r"lacks text\.de"):
        unpack(tmp_path / "a.tgz", ["text.en", "text.de"], tmp_path / "root")
    assert list((tmp_path / "root").iterdir()) == []
