"""The sizes of corpora that have not been read, or not yet downloaded."""

import math
import re
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import StatisticsError, fmean

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.files import TextFile, decompressed, open_unnamed
from wmt17_plugin.io.names import BILINGUAL, Format, format_by_name
from wmt17_plugin.io.segments import unzipped
from wmt17_plugin.recipe.corpora.held_out import NAMES, held_out_sizes
from wmt17_plugin.recipe.corpora.locating import Source, Sources
from wmt17_plugin.recipe.corpora.parts import Corpora, Part
from wmt17_plugin.recipe.settings import Data

_SAMPLE_BYTES, _SAMPLE_LINES = 2_000_000, 5000
_LINE_BYTES: dict[str | None, int] = {"demo": 55, "multi30k": 65}  # before there is a file to see


def expected_corpora(sources: Sources, data: Data, fetched: str | None) -> tuple[Corpora, float]:
    """Parts whose digests are their names, and the mean bytes in a line of the parallel text."""
    corpora = corpora_of_sizes(sources, data, _lines)
    sides = [(source, lang) for source in sources["parallel"] for lang in source.files]
    lengths = [length for source, lang in sides if (length := _length(source, lang, data))]
    return corpora, fmean(lengths) if lengths else _LINE_BYTES.get(fetched, 135)


def corpora_of_sizes(sources: Sources, data: Data, lines_of: Callable[[Source], int]) -> Corpora:
    def part(name: str, lines: float, languages: Iterable[str]) -> Part:
        return Part(name, {}, math.ceil(lines), dict.fromkeys(languages, name))

    corpora = Corpora(
        (role, [part(each.name, lines_of(each) * each.share, each.files) for each in found])
        for role, found in sources.items()
    )
    pairs = corpora.lines("parallel")
    for role, size in held_out_sizes(data, pairs).items():
        corpora[role] = [part(NAMES[role], size, sources["parallel"][0].files)]
    left = max(0, 1 - sum(held_out_sizes(data, pairs).values()) / max(1, pairs))
    corpora["parallel"] = [replace(x, lines=round(x.lines * left)) for x in corpora["parallel"]]
    return corpora


def _lines(source: Source) -> int:
    """A file's start can mislead, as when it is sorted by length, but not by a factor of two."""
    lines, length = _sample(source, next(iter(source.files)))
    stated = source.lines or 0
    is_a_guess = lines * length > _SAMPLE_BYTES
    if not lines or (stated and _is_xml(source)) or (is_a_guess and lines / 2 < stated < lines * 2):
        lines = stated
    return min(lines, source.first or lines)


def _length(source: Source, lang: str, data: Data) -> float:
    """A line of a table or of XML holds more than one segment."""
    if format_by_name(source.files[lang].name) not in BILINGUAL:
        return _sample(source, lang)[1]
    with suppress(UserError, OSError, StatisticsError):  # a fault shows when it is read
        lines = islice(source.read(lang, data.encoding), _SAMPLE_LINES)
        return fmean(len(line.encode()) + 1 for line in lines)
    return 0


def _is_xml(source: Source) -> bool:
    return format_by_name(next(iter(source.files.values())).name) is Format.XML


def _sample(source: Source, lang: str) -> tuple[int, float]:
    """A file's lines and their mean length, judged by its start. A fault shows when it is read."""
    with suppress(Exception):  # each decompressor has errors of its own
        path = source.files[lang]
        text, share = _start_of(path, unzipped(TextFile(path), source.side(lang)).member)
        lines = text.count(b"\n") or text.count(b"\r")
        if _is_xml(source):
            lines = len(re.findall(rb"<tu[\s>]", text.replace(b"\0", b""))) or lines
        if lines:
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
