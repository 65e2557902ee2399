"""The user's cache, for what is made from a model and can be made again.

An entry is a folder named by a digest of all that it was made from, so it is never stale.
"""

import atexit
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

# A recipe scores every epoch's checkpoint once, and each would stay for ever. Past this size the
# entries that were used longest ago go. The graphs of the paper's model take 0.9 GB.
MOST_BYTES = 4 * 10**9


def place_of(key: str) -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(home, "wmt17_plugin", key)


def mark_as_used(entry: Path) -> None:
    with suppress(OSError):
        os.utime(entry)


def cached(key: str, write: Callable[[Path], object]) -> Path:
    """The entry for `key`. If there is none, `write` fills an empty folder, which becomes it.

    Where the cache is read-only or full, the result is a temporary folder instead.
    """
    entry = place_of(key)
    with suppress(OSError):
        if not entry.is_dir():
            entry.parent.mkdir(parents=True, exist_ok=True)
            partial = Path(mkdtemp(".partial", dir=entry.parent))
            try:
                write(partial)
                for file in partial.iterdir():  # or a power cut could leave names without content
                    with file.open("ab") as stream:
                        os.fsync(stream.fileno())
                partial.rename(entry)  # which fails if another process was quicker
            finally:
                shutil.rmtree(partial, ignore_errors=True)
            _trim(entry.parent)
    if not os.access(entry, os.R_OK):
        entry = Path(mkdtemp())
        atexit.register(shutil.rmtree, entry, ignore_errors=True)
        write(entry)
    mark_as_used(entry)
    return entry


def _trim(cache: Path) -> None:
    total = 0
    for rank, entry in enumerate(sorted(cache.iterdir(), key=os.path.getmtime, reverse=True)):
        total += sum(map(os.path.getsize, entry.iterdir()))
        if rank and total > MOST_BYTES:  # renamed first, so that no half of it is ever found
            shutil.rmtree(entry.rename(entry.with_suffix(".partial")))
