"""The datasets that `data.source` can name, which a run generates or downloads by itself.

Each is fetched only as far as its files are missing, so a run that was cut off goes on from there.
"""

from collections.abc import Sequence
from pathlib import Path

from wmt17_plugin.recipe.datasets import demo, multi30k, wmt

_NEWS_SMALL_BYTES = 1.4e9  # Europarl's archive and our pair of it, for a moment


def fetch_dataset(name: str | None, root: Path, wanted: Sequence[Path], mirror: str | None) -> None:
    """Put the dataset's files under `root`. `wanted` are those that the config names."""
    if name == "demo":
        demo.write_demo_corpus(root / "demo")
    elif name == "multi30k":
        multi30k.fetch_multi30k(root, mirror)
    elif name == "news-small":
        wmt.fetch_news_small(root, wanted, mirror)
    elif name == "wmt17":
        wmt.fetch_wmt17(root, wanted, mirror)


def bytes_to_fetch(name: str | None, root: Path, wanted: Sequence[Path]) -> float:
    """Roughly the disk that `fetch_dataset` still needs. The small datasets count as nothing."""
    if name == "news-small":
        return 0 if all(path.exists() for path in wanted) else _NEWS_SMALL_BYTES
    missing = wmt.missing_downloads(root, wanted) if name == "wmt17" else ()
    return sum(entry.megabytes for entry, _ in missing) * 1.2e6  # our two languages, unpacked
