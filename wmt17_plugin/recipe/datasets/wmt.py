"""Downloading WMT17's English-German data, whole or as the cut that `news-small` expects."""

import sys
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from wmt17_plugin.io.lines import normalise
from wmt17_plugin.io.storage import remove, write_lines
from wmt17_plugin.recipe.config import bundled_configs, load_config
from wmt17_plugin.recipe.corpora.locating import Sources, files_of, locate_sources
from wmt17_plugin.recipe.datasets.download import download, inflated, unpack

_WMT13 = "https://www.statmt.org/wmt13"
_WMT17 = "https://data.statmt.org/wmt17/translation-task"
_START_OF_NEWS_BYTES = 8_000_000  # some 150,000 lines


class Download(NamedTuple):
    url: str
    holds: str  # the start of the paths that come from it
    megabytes: int  # roughly


DOWNLOADS = [
    Download(f"{_WMT17}/dev.tgz", "dev/", 40),
    Download(f"{_WMT17}/test.tgz", "test/", 10),
    Download(f"{_WMT13}/training-parallel-europarl-v7.tgz", "training/europarl", 658),
    Download(f"{_WMT13}/training-parallel-commoncrawl.tgz", "commoncrawl", 918),
    Download(f"{_WMT17}/training-parallel-nc-v12.tgz", "training/news", 169),
    Download(f"{_WMT17}/rapid2016.tgz", "rapid2016.", 160),
    Download(f"{_WMT17}/news.2016.en.shuffled.gz", "news.2016.en.", 1100),
    Download(f"{_WMT17}/news.2016.de.shuffled.gz", "news.2016.de.", 1700),
]
# By `holds`. The MD5s are sacreBLEU's, and the SHA-256s are those that TensorFlow Datasets lists.
CHECKSUMS = {
    "dev/": "md5:9b1aa63c1cf49dccdd20b962fe313989",
    "test/": "md5:86a1724c276004aa25455ae2a04cef26",
    "training/europarl": "sha256:0224c7c710c8a063dfd893b0cc0830202d61f4c75c17eb8e31836103d27d96e7",
    "commoncrawl": "sha256:c7a74e2ea01ac6c920123108627e35278d4ccb5701e15428ffa34de86fa3a9e5",
    "training/news": "sha256:2b45f30ef1d550d302fd17dd3a5cbe19134ccc4c2cf50c2dae534aee600101a2",
}


def fetch_wmt17(root: Path, wanted: Sequence[Path], mirror: str | None) -> None:
    """Get those of the files that are missing. `mirror` is a folder with the downloads' names."""
    for entry, names in missing_downloads(root, wanted):
        _fetch(entry, names, root, mirror)


def fetch_news_small(root: Path, wanted: Sequence[Path], mirror: str | None) -> None:
    """Each file of news-small.toml is the start of the one in its place in wmt17.toml."""
    whole = root / "wmt17"
    originals = _bundled("wmt17", whole)
    cuts = {
        path: (original, lang, small.lines)
        for role, smalls in _bundled("news-small", root).items()
        for small, original in zip(smalls, originals[role], strict=False)
        for lang, path in small.files.items()
        if path in wanted and not path.exists()
    }
    for path, (original, lang, lines) in cuts.items():
        for entry, names in missing_downloads(whole, files_of(originals)):
            if str(original.files[lang].relative_to(whole)) in names:
                _fetch(entry, names, whole, mirror, _START_OF_NEWS_BYTES)
        write_lines(path, map(normalise, islice(original.read(lang), lines)))
    remove(whole)


def _bundled(name: str, root: Path) -> Sources:
    return locate_sources(load_config(bundled_configs()[name]), root, to_be_fetched=True)


def missing_downloads(root: Path, wanted: Sequence[Path]) -> Iterator[tuple[Download, list[str]]]:
    """Each download that holds some of the missing files, with their names."""
    names = [str(p.relative_to(root)) for p in wanted if p.is_relative_to(root) and not p.exists()]
    for entry in DOWNLOADS:
        if held := [name for name in dict.fromkeys(names) if name.startswith(entry.holds)]:
            yield entry, held


def _fetch(
    entry: Download, names: Sequence[str], root: Path, mirror: str | None, cut: int | None = None
) -> None:
    """With `cut`, only that many bytes are fetched of a download that is not an archive."""
    name = entry.url.rpartition("/")[2]
    url, path = f"{mirror.rstrip('/')}/{name}" if mirror else entry.url, root / "downloads" / name
    is_archive = name.endswith(".tgz")
    print(f"Fetching {url}", file=sys.stderr)
    download(url, path, CHECKSUMS.get(entry.holds), None if is_archive else cut)
    if is_archive:
        unpack(path, names, root)
        path.unlink()
        return
    if not cut:
        with inflated(path, "checking"):
            pass
    path.rename(root / name)
