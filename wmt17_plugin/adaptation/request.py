"""What a user asks `wmt17 adapt` for. The files are read and checked before torch is imported."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.outputs import require_writable
from wmt17_plugin.io.storage import text_digest
from wmt17_plugin.languages.identifier import could_be, identify, is_close
from wmt17_plugin.translation.manifest import Manifest, require_outside
from wmt17_plugin.translation.model_text import read_sides
from wmt17_plugin.translation.search_file import Search

_LINES_IDENTIFIED = 200
_RUN, _IDENTIFIED_OF_A_RUN = 100, 25  # lines, as a memory may be joined from both directions


class Text(NamedTuple):
    """A source, or a source and its translation."""

    paths: Sequence[Path]
    sides: Sequence[Sequence[str]]

    @property
    def has_references(self) -> bool:
        return len(self.sides) == 2


@dataclass(frozen=True)
class Request:
    model: Path
    out: Path
    rates: Sequence[float] = ()  # of plain SGD; with none, the guarded training finds its own
    epochs: int | None = None
    batch_size: int | None = None
    seed: int = 1
    precision: str = "fp32"
    device: str | None = None
    user_dir: Path | None = None
    search: Search | None = None  # by default the model's own, which the new one then inherits


@dataclass(frozen=True)
class Texts:
    training: Sequence[Text]
    valid: Text | None

    @property
    def all(self) -> list[Text]:
        return [*self.training, self.valid] if self.valid else [*self.training]

    @property
    def digests(self) -> set[str]:
        """Of what is trained on."""
        return set(map(text_digest, chain(*(text.sides for text in self.training))))


def read_texts(
    request: Request,
    sources: Sequence[Path],
    targets: Sequence[Path],
    valid: Sequence[Path] | None,
    encoding: str,
) -> Texts:
    """With three sources and one target, the last two sources have no references."""
    manifest = Manifest.of_one_model(request.model)
    require_outside(request.out, [request.model])
    require_writable(next(filter(Path.exists, request.out.resolve().parents)))
    if len(targets) > len(sources):
        raise UserError("Each --target needs its --source. Give them in the same order.")
    if len(request.rates) > 1 and not valid:
        raise UserError("Choosing among several --lr needs --valid SOURCE REFERENCE.")

    def read(paths: Sequence[Path]) -> Text:
        text = Text(paths, read_sides(paths, manifest, encoding))
        _require_languages(text, (manifest.source_lang, manifest.target_lang))
        return text

    files = (list(filter(None, pair)) for pair in zip_longest(sources, targets))
    return Texts(list(map(read, files)), read(valid) if valid else None)


def _require_languages(text: Text, languages: Sequence[str]) -> None:
    """Only a file in the model's other language is refused: a model may know a third one."""
    for path, lines, own, other in zip(
        text.paths, text.sides, languages, languages[::-1], strict=False
    ):
        if _is_in_other_language(lines[:: 1 + len(lines) // _LINES_IDENTIFIED], own, other):
            raise UserError(
                f"{path} is in {other}, where {own} is needed: the model translates "
                f"{' to '.join(languages)}. Swap the source and its translation, or give another "
                "file."
            )
    for start in range(0, len(text.sides[0]), _RUN) if text.has_references else ():
        runs = (side[start : start + _RUN : _RUN // _IDENTIFIED_OF_A_RUN] for side in text.sides)
        if all(map(_is_in_other_language, runs, languages, languages[::-1])):
            raise UserError(
                f"From about line {start + 1}, {text.paths[0]} is in {languages[1]} and "
                f"{text.paths[1]} in {languages[0]}. Swap those lines."
            )


def _is_in_other_language(lines: Sequence[str], own: str, other: str) -> bool:
    found = identify(lines)
    return bool(found and is_close(found, other) and not could_be(found, own))
