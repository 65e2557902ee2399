"""What a user asks `wmt17 adapt` for. The files are read and checked before torch is imported."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import text_digest
from wmt17_plugin.languages.identifier import could_be, identify
from wmt17_plugin.translation.manifest import Manifest, require_outside
from wmt17_plugin.translation.model_text import read_sides

_LINES_IDENTIFIED = 200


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
    sources: Sequence[Path]
    targets: Sequence[Path]  # with three sources and one target, the model translates the last two
    out: Path
    valid: Sequence[Path] | None
    rates: Sequence[float] = ()  # of plain SGD; with none, the guarded training finds its own
    epochs: int | None = None
    batch_size: int | None = None
    seed: int = 1
    precision: str = "fp32"
    device: str | None = None
    encoding: str = "utf-8"
    user_dir: Path | None = None

    def read(self) -> "Texts":
        manifest = Manifest.of_one_model(self.model)
        require_outside(self.out, [self.model])
        if len(self.targets) > len(self.sources):
            raise UserError("Each --target needs its --source. Give them in the same order.")
        if len(self.rates) > 1 and not self.valid:
            raise UserError("Choosing among several --lr needs --valid SOURCE REFERENCE.")

        def text(paths: Sequence[Path]) -> Text:
            return Text(paths, read_sides(paths, manifest, self.encoding))

        files = (list(filter(None, pair)) for pair in zip_longest(self.sources, self.targets))
        return Texts(list(map(text, files)), text(self.valid) if self.valid else None)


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

    def require_languages(self, manifest: Manifest) -> None:
        """Only a file in the model's other language is refused: a model may know a third one."""
        languages = manifest.source_lang, manifest.target_lang
        for text in self.all:
            for path, lines, (own, other) in zip(
                text.paths, text.sides, (languages, languages[::-1]), strict=False
            ):
                found = identify(lines[:: 1 + len(lines) // _LINES_IDENTIFIED])
                if found and not could_be(found, own) and could_be(found, other):
                    raise UserError(
                        f"{path} is in {found}, where {own} is needed: the model translates "
                        f"{' to '.join(languages)}. Are the source and its translation swapped?"
                    )
