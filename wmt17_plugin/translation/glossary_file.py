"""A user's glossary and patterns, as `Translator` and `wmt17 translate` take them."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.files import TextFile
from wmt17_plugin.io.formats.names import Format
from wmt17_plugin.io.lines import zip_aligned
from wmt17_plugin.io.segments import format_of, locate, read_segments
from wmt17_plugin.text.faithful.glossary import Glossary
from wmt17_plugin.translation.manifest import Manifest
from wmt17_plugin.translation.model_text import sides_of

Terms = str | os.PathLike[str] | Mapping[str, str] | Iterable[tuple[str, str]]


def glossary_of(terms: Terms, manifest: Manifest) -> Glossary:
    """`terms` is a file with both languages, or the pairs themselves."""
    if isinstance(terms, str | os.PathLike):
        return Glossary(read_glossary(Path(terms), manifest, "utf-8", None))
    return Glossary(terms.items() if isinstance(terms, Mapping) else terms)


def read_glossary(
    path: Path, manifest: Manifest, encoding: str, option: str | None = "--glossary-encoding"
) -> list[tuple[str, str]]:
    """`option` is what names the encoding, for an error."""
    sides = sides_of(manifest)
    if format_of(locate(TextFile(path, encoding, option), sides[0]), sides[0]) is Format.PLAIN:
        raise UserError(
            f"{path} is not a glossary. Give a .tsv or .csv file with a term and its translation "
            "in each row."
        )
    rows = zip_aligned([(path, read_segments(path, side, encoding, option)) for side in sides])
    pairs = [(term, translation) for term, translation in rows if term or translation]
    for term, translation in pairs:
        if not (term.strip() and translation.strip()):
            raise UserError(f"{path}: {term or translation!r} is alone in its row. Complete it.")
    if not pairs:
        raise UserError(f"{path} has no terms. Give a term and its translation in each row.")
    return pairs


def patterns_of(
    protect: str | re.Pattern[str] | Iterable[str | re.Pattern[str]],
) -> list[re.Pattern[str]]:
    patterns = [protect] if isinstance(protect, str | re.Pattern) else protect
    try:
        return [re.compile(each) if isinstance(each, str) else each for each in patterns]
    except re.error as error:
        raise UserError(
            f"{error.pattern!r} is not a regular expression: {error}. Put \\ before a bracket or "
            "another sign that stands for itself."
        ) from None
