"""The shortlist: a search scores only the words that a sentence may need.

Those are the common words, and a few more for each of its source words. Each sentence has a list of
its own, so that its translation does not depend on its batch.

A shortlist is stored beside its model, with checksums of that model's dictionaries.
"""

import zipfile
import zlib
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import require_known_format, staged
from wmt17_plugin.search.beams import Indices
from wmt17_plugin.text.encoder import dictionary_checksum

FORMAT_VERSION = 1  # of the file
NO_WORD = 0  # fills a list up. It is reserved, and so among the common words
_DAMAGE = (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)


class Shortlist(NamedTuple):
    common: Indices  # [F] in order, so the reserved words come first and keep their ids
    row_of: Indices  # [V] each source entry's row in `table`, which its casings share
    table: Indices  # [rows, K] the other words that it may bring

    @classmethod
    def union(cls, parts: Sequence["Shortlist"]) -> "Shortlist":
        """For an ensemble, whose members have the same dictionaries."""
        common = reduce(np.union1d, (part.common for part in parts))
        table = np.concatenate([part.table for part in parts], 1)
        return cls(common, parts[0].row_of, np.where(np.isin(table, common), NO_WORD, table))

    def sentence_words(self, sources: Indices) -> Indices:
        """The entries [B, S] of a batch -> each sentence's words beside the common ones [B, C]."""
        words = np.sort(self.table[self.row_of[sources]].reshape(len(sources), -1))
        words[:, 1:][words[:, 1:] == words[:, :-1]] = NO_WORD
        longest = max(1, int((words != NO_WORD).sum(1).max()))
        return np.sort(words)[:, -longest:]

    def columns(self, sentence_words: Indices) -> Indices:
        """[B, F + C] the word in each column of a sentence's scores."""
        return np.concatenate([np.tile(self.common, (len(sentence_words), 1)), sentence_words], 1)


class UnfitShortlist(UserError):
    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(f"{path} {fault}. Remove it, or make it again with `wmt17 tune`.")


def traits_of(source: Sequence[str], target: Sequence[str], has_case_factor: bool) -> list[int]:
    """All that the ids in a model's shortlist follow from."""
    return [dictionary_checksum(source), dictionary_checksum(target), int(has_case_factor)]


def load_shortlist(paths: Sequence[Path], traits: list[int]) -> Shortlist | None:
    """The union of the files' shortlists, or None unless every one of them has one."""
    parts = [part for path in paths if path.exists() and (part := _load(path, traits))]
    return Shortlist.union(parts) if parts and len(parts) == len(paths) else None


def save_shortlist(path: Path, shortlist: Shortlist | None, traits: list[int]) -> None:
    """A file with the shortlist None records that none would help this model."""
    arrays = {"format_version": np.array(FORMAT_VERSION), "model": np.array(traits)}
    arrays |= {k: v.astype(np.int32) for k, v in shortlist._asdict().items()} if shortlist else {}
    with staged(path) as temporary, temporary.open("wb") as stream:
        np.savez_compressed(stream, **arrays)  # type: ignore[arg-type]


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
