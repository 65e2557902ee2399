"""Reading a user's small source file, or a source and its translation, for a model."""

from collections.abc import Sequence
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import normalise, require_same_length
from wmt17_plugin.io.segments import Side, read_segments
from wmt17_plugin.translation.manifest import Manifest


def sides_of(manifest: Manifest) -> tuple[Side, Side]:
    """Where a file that holds both languages, such as a table, has the source and the target."""
    source, target = manifest.source_lang, manifest.target_lang
    return Side(source, column=0, other_lang=target), Side(target, column=1, other_lang=source)


def read_sides(paths: Sequence[Path], manifest: Manifest, encoding: str) -> list[list[str]]:
    texts = [
        list(map(normalise, read_segments(path, side, encoding)))
        for path, side in zip(paths, sides_of(manifest), strict=False)
    ]
    for path, text in zip(paths, texts, strict=True):
        if not any(text):
            raise UserError(f"{path} holds no text. Give a sentence a line.")
    require_same_length(list(zip(paths, map(len, texts), strict=True)))
    if len(texts) == 2 and texts[0] == texts[1]:
        raise UserError(f"{paths[1]} is the same text as its source. Give the translation.")
    return texts
