"""A shortlist's file, which is tied to its model's dictionaries."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.outputs import not_ours
from wmt17_plugin.io.storage import require_known_format, staged
from wmt17_plugin.nn.network import dictionary_checksum
from wmt17_plugin.nn.shortlist import Shortlist

FORMAT_VERSION = 1
_DAMAGE = (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)


class UnfitShortlist(UserError):
    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(f"{path} {fault}. Remove it, or make it again with `wmt17 tune`.")


def traits_of(source: Sequence[str], target: Sequence[str], has_case_factor: bool) -> list[int]:
    """All that the ids in a model's shortlist follow from."""
    return [dictionary_checksum(source), dictionary_checksum(target), int(has_case_factor)]


def load_shortlist(paths: Sequence[Path], traits: list[int]) -> Shortlist | None:
    """For the files' models together. There is none unless each of them has one."""
    parts = [part for path in paths if path.exists() and (part := _load(path, traits))]
    return Shortlist.union(parts) if parts and len(parts) == len(paths) else None


def save_shortlist(path: Path, shortlist: Shortlist | None, traits: list[int]) -> None:
    """None says that none would help."""
    arrays = {"format_version": np.array(FORMAT_VERSION), "model": np.array(traits)}
    arrays |= {k: v.astype(np.int32) for k, v in shortlist._asdict().items()} if shortlist else {}
    with staged(path) as temporary, temporary.open("wb") as stream:
        np.savez_compressed(stream, **arrays)  # type: ignore[arg-type]


def require_replaceable(path: Path) -> None:
    start = path.read_bytes()[:100] if path.exists() else b""
    if start and b"format_version" not in start:  # the first array's name
        raise not_ours(path)


def _load(path: Path, traits: list[int]) -> Shortlist | None:
    try:
        with path.open("rb") as stream, np.load(stream) as saved:
            require_known_format(str(path), int(saved["format_version"]), FORMAT_VERSION)
            if saved["model"].tolist() != traits:
                raise UnfitShortlist(path, "is that of a model with other dictionaries")
            if "common" not in saved:
                return None
            return Shortlist(*(saved[name].astype(np.int64) for name in Shortlist._fields))
    except _DAMAGE:
        raise UnfitShortlist(path, "is damaged") from None
