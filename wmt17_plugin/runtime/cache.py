"""The user's cache, for what is made from a model and can be made again.

An entry is a folder named by a digest of all that it was made from, so it is never stale.
"""

import atexit
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import TypeVar

Loaded = TypeVar("Loaded")

# A recipe scores every epoch's checkpoint once, and each would stay for ever. Past this size the
# entries that were used longest ago go. The graphs of the paper's model take 0.9 GB.
MOST_BYTES = 4 * 10**9


def _place_of(key: str) -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(home, "wmt17_plugin", key).absolute()


def found(key: str, load: Callable[[Path], Loaded | None]) -> Loaded | None:
    """What `load` makes of the entry for `key`. If that is None, it is damaged, and goes."""
    entry, loaded = _place_of(key), None
    with suppress(OSError):
        if entry.is_dir():
            if (loaded := load(entry)) is None:
                _remove(entry)
            os.utime(entry)
    return loaded


def made(key: str, write: Callable[[Path], object], load: Callable[[Path], Loaded]) -> Loaded:
    """`write` fills an empty folder, which becomes the entry for `key`.

    Where the cache is read-only or full, a temporary folder serves instead.
    """
    entry, loaded = _place_of(key), None
    with suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(".partial", dir=entry.parent) as name:
            write(Path(name))
            for file in Path(name).iterdir():  # or a power cut could leave names without content
                with file.open("ab") as stream:
                    os.fsync(stream.fileno())
            with suppress(OSError):  # if another process was quicker
                Path(name).rename(entry)
        loaded = load(entry)
        _trim(entry.parent)
    if loaded is None:
        atexit.register(shutil.rmtree, entry := Path(mkdtemp()), ignore_errors=True)
        write(entry)
        return load(entry)
    return loaded


def _trim(cache: Path) -> None:
    entries, total = sorted(filter(Path.is_dir, cache.iterdir()), key=os.path.getmtime), 0
    for rank, entry in enumerate(reversed(entries)):
        total += sum(map(os.path.getsize, entry.iterdir()))
        if rank and total > MOST_BYTES:
            _remove(entry)


def _remove(entry: Path) -> None:
    """It is renamed first, so that no half of it is ever found."""
    shutil.rmtree(entry.rename(entry.with_suffix(".partial")))
