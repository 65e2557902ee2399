"""The sizes of corpora that have not been read, or not yet downloaded."""

import zipfile
from contextlib import suppress
from pathlib import Path

from wmt17_plugin.io.files import TextFile, decompressed, open_unnamed
from wmt17_plugin.io.segments import unzipped
from wmt17_plugin.recipe.sources.locating import Source, Sources
from wmt17_plugin.recipe.sources.parts import Corpora, Part

_SAMPLE_BYTES = 2_000_000
_LINE_BYTES: dict[str | None, int] = {"demo": 55, "multi30k": 65}  # before there is a file to see


def expected_corpora(sources: Sources, fetched: str | None) -> tuple[Corpora, float]:
    """Parts whose digests are their names, and the mean bytes in a line of the parallel text."""
    corpora = {
        role: [Part(s.name, {}, _lines(s), dict.fromkeys(s.files, s.name)) for s in found]
        for role, found in sources.items()
    }
    sides = [(source, lang) for source in sources["parallel"] for lang in source.files]
    lengths = [length for source, lang in sides if (length := _sample(source, lang)[1])]
    return Corpora(corpora), sum(lengths) / len(lengths) if lengths else _LINE_BYTES.get(
        fetched, 135
    )


def _lines(source: Source) -> int:
    """A file's start can mislead, as when it is sorted by length, but not by a factor of two."""
    lines, length = _sample(source, next(iter(source.files)))
    stated = source.lines or 0
    is_a_guess = lines * length > _SAMPLE_BYTES
    if not lines or (is_a_guess and lines / 2 < stated < lines * 2):
        lines = stated
    return min(lines, source.first or lines)


def _sample(source: Source, lang: str) -> tuple[int, float]:
    """A file's lines and their mean length, judged by its start. A fault shows when it is read."""
    with suppress(Exception):  # each decompressor has errors of its own
        path = source.files[lang]
        text, share = _start_of(path, unzipped(TextFile(path), source.side(lang)).member)
        if lines := text.count(b"\n") or text.count(b"\r"):
            return round(lines / share), len(text) / lines
    return 0, 0


def _start_of(path: Path, member: str | None) -> tuple[bytes, float]:
    """And the share of the file that it is."""
    if member:
        with zipfile.ZipFile(path) as archive, archive.open(member) as stream:
            text = stream.read(_SAMPLE_BYTES)
            return text, len(text) / archive.getinfo(member).file_size
    with open_unnamed(path) as raw:
        stream = decompressed(raw)
        text = stream.read(_SAMPLE_BYTES)
        return text, raw.tell() / path.stat().st_size if len(text) == _SAMPLE_BYTES else 1
