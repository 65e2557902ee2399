"""A model folder's shortlist, which is tied to its dictionaries."""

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
from wmt17_plugin.translation.folder import ModelFolder
from wmt17_plugin.translation.manifest import SHORTLIST, member_folders

FORMAT_VERSION = 1
_DAMAGE = (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)


class DamagedShortlist(UserError):
    pass


def shortlist_of(paths: Sequence[Path], first: ModelFolder) -> Shortlist | None:
    """For these models together, of which `first` is open. Each must have one, or its members."""
    parts = []
    for path in paths:
        for folder in [path] if (path / SHORTLIST).exists() else member_folders(path):
            if not (folder / SHORTLIST).exists() or not (part := _load(folder / SHORTLIST, first)):
                return None
            parts.append(part)
    return parts[0] if len(parts) == 1 else Shortlist.union(parts)


def save_shortlist(folder: Path, shortlist: Shortlist | None, first: ModelFolder) -> None:
    """None says that none would help."""
    tables = {k: v.astype(np.int32) for k, v in shortlist._asdict().items()} if shortlist else {}
    with staged(folder / SHORTLIST) as temporary, temporary.open("wb") as stream:
        np.savez_compressed(stream, format_version=FORMAT_VERSION, model=_traits(first), **tables)


def require_replaceable(folder: Path) -> None:
    path = folder / SHORTLIST
    if path.exists() and b"format_version" not in path.read_bytes()[:100]:  # the first array's name
        raise not_ours(path)


def _load(path: Path, first: ModelFolder) -> Shortlist | None:
    cure = "Remove it, or make it again with `wmt17 tune`."
    try:
        with path.open("rb") as stream, np.load(stream) as saved:
            require_known_format(str(path), int(saved["format_version"]), FORMAT_VERSION)
            if saved["model"].tolist() != _traits(first):
                raise DamagedShortlist(f"{path} is that of a model with other dictionaries. {cure}")
            if "common" not in saved:
                return None
            return Shortlist(*(saved[name].astype(np.int64) for name in Shortlist._fields))
    except _DAMAGE:
        raise DamagedShortlist(f"{path} is damaged. {cure}") from None


def _traits(folder: ModelFolder) -> list[int]:
    """All that the words' ids follow from."""
    checksums = (dictionary_checksum(each.symbols) for each in (folder.source, folder.target))
    return [*checksums, int(folder.has_case_factor)]
