"""Downloading Multi30k (Elliott et al., 2016 and 2017) into the layout that its config expects."""

import shutil
import sys
from pathlib import Path

from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.storage import staged, write_lines
from wmt17_plugin.recipe.datasets.download import download

URL = "https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a"
# SHA-256 by path under data/. Task 1 is translations; task 2 is independent descriptions.
CHECKSUMS = {
    "task1/raw/train.en.gz": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
    "task1/raw/val.en.gz": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
    "task1/raw/test_2016_flickr.en.gz": "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9",
    "task1/raw/test_2017_flickr.en.gz": "76a444ee25172e72695cddb13ae4a3bda59430617be88e0bb46b60504f054074",
    "task2/raw/train.1.en.gz": "a0e057f07a9733199c0d755d77f6d583dc6f40a3180734b1130a216e2fdf3a3b",
    "task2/raw/train.2.en.gz": "d79dd70a9eafb2d1fe40151621278c4ae69b3c148c5052a53d7c7a41bf3ba023",
    "task2/raw/train.3.en.gz": "86e16fdcc699bcb6bca0f87c3cf1051f7de5ee3674dd588cedc5200194282749",
    "task2/raw/train.4.en.gz": "3771b84e010ad6197806d2a1188cb07c12149e3e0d178dd5966dee5763733686",
    "task2/raw/train.5.en.gz": "73988689307fe836994eae59735dc840c15da9775455fa76e6ed22606a042a91",
    "task1/raw/train.de.gz": "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6",
    "task1/raw/val.de.gz": "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a",
    "task1/raw/test_2016_flickr.de.gz": "9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8",
    "task1/raw/test_2017_flickr.de.gz": "a2c89666db00c495cd8513b9d708d5a3acc205d7de312ef2bf5fb7ebc1540aee",
    "task2/raw/train.1.de.gz": "0002241b52aba5160c08d644ea0d64a9bf46a2dfffcf619c9e3cdaa55b357004",
    "task2/raw/train.2.de.gz": "ac7c29258b90aec0b64d677c5bfc831fc402e6296d0aa9cc7a3433ddbff85c37",
    "task2/raw/train.3.de.gz": "ec5e6508813814aa31311b34e26e24f903dd7701f8d0668313259b7f975d7aa0",
    "task2/raw/train.4.de.gz": "bcee8ac6eb47d8a7dc8cff47d9a0fbd80b4363cfda22021bacd297f9604221a4",
    "task2/raw/train.5.de.gz": "dccb0ca6ff25e0b1f0d385f59fb809184e0db89622d88371725e3ec46d43bfc0",
}


def fetch_multi30k(root: Path, url: str | None = None) -> None:
    """Make `root`/multi30k, unless it is there. `url` is a mirror of the repository."""
    folder = root / "multi30k"
    if folder.is_dir():
        return
    cache, url = root / "downloads", (url or URL).rstrip("/")
    for number, (name, checksum) in enumerate(CHECKSUMS.items(), 1):
        print(f"Fetching {name} ({number} of {len(CHECKSUMS)})", file=sys.stderr)
        download(f"{url}/data/{name}", cache / name, f"sha256:{checksum}")
    with staged(folder) as temporary:
        for lang in ("en", "de"):
            names = [name for name in CHECKSUMS if name.endswith(f".{lang}.gz")]
            translated = [cache / name for name in names if name.startswith("task1")]
            described = [cache / name for name in names if name.startswith("task2")]
            # Task 1's English was picked from task 2's, and no test line may become training text.
            taken = {""} | {line.strip() for path in translated for line in read_lines(path)}
            lines = (line for path in described for line in read_lines(path))
            write_lines(temporary / f"mono.{lang}.gz", (x for x in lines if x.strip() not in taken))
            for path in translated:
                shutil.copy(path, temporary)
