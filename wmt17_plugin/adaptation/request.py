"""What a user asks `wmt17 adapt` for. The files are read and checked before torch is imported."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.outputs import require_writable
from wmt17_plugin.io.storage import text_digest
from wmt17_plugin.languages.identifier import could_be, identify, is_close
from wmt17_plugin.translation.manifest import Manifest, Search, require_outside
from wmt17_plugin.translation.user_files import read_sides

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


# What came of adapting a model, in figures and in words. Needs no torch.


_LEAST_TELLING_BLEU = 10


class Quality(NamedTuple):
    bleu: float
    chrf: float

    def beats(self, other: "Quality") -> bool:
        """A low BLEU rests on a few 4-grams, and right translations of short strings have none."""
        if min(self.bleu, other.bleu) < _LEAST_TELLING_BLEU:
            return sum(self) > sum(other)
        return self.bleu > other.bleu


@dataclass(frozen=True)
class Outcome:
    is_changed: bool
    drift: float  # see `other_text.Drift`
    before: Quality | None = None  # if there are references to measure it by
    after: Quality | None = None  # of the trained model, even where the old one was kept
    measured_on: str = ""
    by_rate: Mapping[float, Quality | None] = field(default_factory=dict)  # None if it diverged

    def lines(self) -> Iterator[str]:
        for lr, found in self.by_rate.items():
            figures = f"{found.bleu:.2f} (chrF {found.chrf:.2f})" if found else "diverged"
            yield f"BLEU at --lr {lr:g}: {figures}"
        if self.before:
            kept = self.after if self.after and self.is_changed else self.before
            yield f"Measured on {self.measured_on}"
            yield f"BLEU before: {self.before.bleu:.2f}"
            yield f"BLEU after:  {kept.bleu:.2f}"
            yield f"chrF before: {self.before.chrf:.2f}"
            yield f"chrF after:  {kept.chrf:.2f}"
        else:
            yield "With no held-out references, it is not known whether the model gained."
        if self.is_changed:
            yield f"Moved on other text: {self.drift:.1%} of its choices differ"
            return
        why = "no epoch lowered its perplexity"
        if self.after:
            why = f"training gave {self.after.bleu:.2f} BLEU and {self.after.chrf:.2f} chrF"
        yield f"Nothing beat the model ({why}), so the new folder holds the old weights."
