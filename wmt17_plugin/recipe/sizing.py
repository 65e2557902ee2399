"""The sizes of corpora that have not been read, or not yet downloaded."""

import bz2
import gzip
import lzma
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from wmt17_plugin.recipe.corpora import Corpora, Part
from wmt17_plugin.recipe.sources import Source, Sources

_SAMPLE_BYTES = 2_000_000
_LINE_BYTES: dict[str | None, int] = {"demo": 55, "multi30k": 65}  # before there is a file to see
_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"\xfd7": lzma.open, b"BZ": bz2.open}


def expected_corpora(sources: Sources, fetched: str | None) -> tuple[Corpora, float]:
    """Parts whose digests are their names, and the mean bytes in a line of the parallel text."""
    corpora = {
        role: [Part(s.name, {}, _lines(s), dict.fromkeys(s.files, s.name)) for s in found]
        for role, found in sources.items()
    }
    files = [path for source in sources["parallel"] for path in source.files.values()]
    lengths = [length for path in files if (length := _sample(path)[1])]
    return corpora, sum(lengths) / len(lengths) if lengths else _LINE_BYTES.get(fetched, 135)


def _lines(source: Source) -> int:
    """A file's start can mislead, as when it is sorted by length, but not by a factor of two."""
    lines, length = _sample(next(iter(source.files.values())))
    stated = source.lines or 0
    is_a_guess = lines * length > _SAMPLE_BYTES
    if not lines or (is_a_guess and lines / 2 < stated < lines * 2):
        lines = stated
    return min(lines, source.first or lines)


def _sample(path: Path) -> tuple[int, float]:
    """A file's lines and their mean length, judged by its start. A fault shows when it is read."""
    with suppress(OSError, EOFError, lzma.LZMAError, zlib.error), path.open("rb") as raw:
        opener = _OPENERS.get(raw.peek(2)[:2])
        stream = opener(raw) if opener else raw
        text = stream.read(_SAMPLE_BYTES)
        if lines := text.count(b"\n") or text.count(b"\r"):
            share = raw.tell() / path.stat().st_size if len(text) == _SAMPLE_BYTES else 1
            return round(lines / share), len(text) / lines
    return 0, 0
