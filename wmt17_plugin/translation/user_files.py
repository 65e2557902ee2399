"""What a user gives a model beside its input: a small parallel text, a glossary, and patterns."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from wmt17_plugin.corpus.segments import BILINGUAL, Side, format_of, locate, read_segments
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import TextFile, normalise, require_same_length, zip_aligned
from wmt17_plugin.protect.glossary import Glossary
from wmt17_plugin.translation.manifest import Manifest

Terms = str | os.PathLike[str] | Mapping[str, str] | Iterable[tuple[str, str]]
Patterns = str | re.Pattern[str] | Iterable[str | re.Pattern[str]]


def sides_of(source: str, target: str) -> tuple[Side, Side]:
    """Where a file that holds both languages, such as a table, has the source and the target."""
    return Side(source, column=0, other_lang=target), Side(target, column=1, other_lang=source)


def read_sides(paths: Sequence[Path], manifest: Manifest, encoding: str) -> list[list[str]]:
    """The normalised lines of a source file, or of a source and its translation."""
    texts = [
        list(map(normalise, read_segments(path, side, encoding)))
        for path, side in zip(paths, sides_of(*manifest.languages), strict=False)
    ]
    for path, text in zip(paths, texts, strict=True):
        if not any(text):
            raise UserError(f"{path} holds no text. Give a sentence a line.")
    require_same_length(list(zip(paths, map(len, texts), strict=True)))
    if len(texts) == 2 and texts[0] == texts[1]:
        raise UserError(f"{paths[1]} is the same text as its source. Give the translation.")
    return texts


def glossary_of(terms: Terms, manifest: Manifest) -> Glossary:
    """`terms` is a file with both languages, or the pairs themselves."""
    if isinstance(terms, str | os.PathLike):
        return Glossary(read_glossary(Path(terms), sides_of(*manifest.languages), "utf-8", None))
    return Glossary(terms.items() if isinstance(terms, Mapping) else terms)


def glossaries_for(
    path: Path | None, manifests: Sequence[Manifest], encoding: str
) -> list[list[tuple[str, str]]]:
    """Each model's terms. Columns that name no language are the first model's source and target."""
    if not path:
        return [[] for _ in manifests]
    first, found = manifests[0].languages, []
    for languages in (manifest.languages for manifest in manifests):
        places = [first.index(lang) if lang in first else None for lang in languages]
        sides = [x._replace(column=n) for x, n in zip(sides_of(*languages), places, strict=True)]
        found.append(read_glossary(path, sides, encoding, "--glossary-encoding"))
    return found


def read_glossary(
    path: Path, sides: Sequence[Side], encoding: str, option: str | None
) -> list[tuple[str, str]]:
    """`option` is what names the encoding, for an error."""
    if format_of(locate(TextFile(path, encoding, option), sides[0]), sides[0]) not in BILINGUAL:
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


def patterns_of(protect: Patterns) -> list[re.Pattern[str]]:
    patterns = [protect] if isinstance(protect, str | re.Pattern) else protect
    try:
        return [re.compile(each) for each in patterns]
    except re.error as error:
        raise UserError(
            f"{error.pattern!r} is not a regular expression: {error}. Put \\ before a bracket or "
            "another sign that stands for itself."
        ) from None
