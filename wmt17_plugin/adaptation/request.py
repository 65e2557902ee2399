"""What a user asks `wmt17 adapt` for, and what came of it. Needs no torch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.outputs import require_writable
from wmt17_plugin.translation.manifest import Manifest, Search, require_outside
from wmt17_plugin.translation.user_files import read_sides

_LEAST_TELLING_BLEU = 10


@dataclass(frozen=True)
class Request:
    model: Path
    out: Path
    # The files for `read_texts`. The recipe reads its own.
    sources: Sequence[Path] = ()
    targets: Sequence[Path] = ()
    valid: Sequence[Path] | None = None
    encoding: str = "utf-8"
    learning_rates: Sequence[float] = ()  # of plain SGD. The guarded training finds its own
    epochs: int | None = None
    batch_size: int | None = None
    seed: int = 1
    precision: str = "fp32"
    device: str | None = None
    user_dir: Path | None = None
    search: Search | None = None  # by default the model's own, which the new one then inherits


class Text(NamedTuple):
    """A source, or a source and its translation."""

    paths: Sequence[Path]
    sides: Sequence[Sequence[str]]

    def rows(self) -> list[Sequence[str]]:
        return list(zip(*self.sides, strict=True))


class Texts(NamedTuple):
    training: Sequence[Text]
    valid: Text | None


def read_texts(request: Request) -> Texts:
    """With three sources and one target, the last two sources have no references."""
    manifest = Manifest.of_one_model(request.model)
    require_outside(request.out, [request.model])
    require_writable(next(filter(Path.exists, request.out.resolve().parents)))
    if len(request.targets) > len(request.sources):
        raise UserError("Each --target needs its --source. Give them in the same order.")
    if len(request.learning_rates) > 1 and not request.valid:
        raise UserError("Choosing among several --lr needs --valid SOURCE REFERENCE.")

    def read(paths: Sequence[Path]) -> Text:
        return Text(paths, read_sides(paths, manifest, request.encoding))

    training = [read([*filter(None, x)]) for x in zip_longest(request.sources, request.targets)]
    return Texts(training, read(request.valid) if request.valid else None)


class Quality(NamedTuple):
    bleu: float
    chrf: float

    def beats(self, other: "Quality") -> bool:
        """Whether it is better: the one rule by which a model or a learning rate is chosen.

        A low BLEU rests on a few 4-grams, and right translations of short strings have none. So
        there chrF counts too.
        """
        if min(self.bleu, other.bleu) < _LEAST_TELLING_BLEU:
            return sum(self) > sum(other)
        return self.bleu > other.bleu


@dataclass(frozen=True)
class Outcome:
    is_changed: bool
    drift: float  # the fraction of its first choices, on replay data, that have changed
    before: Quality | None  # if there are references to measure it by
    after: Quality | None  # of the trained model, even where the old one was kept
    measured_on: str
    # If it chose among learning rates: each one's quality, or None where the training diverged.
    tried: Mapping[float, Quality | None] = field(default_factory=dict)

    def lines(self) -> Iterator[str]:
        for lr, found in self.tried.items():
            figures = f"{found.bleu:.2f} (chrF {found.chrf:.2f})" if found else "diverged"
            yield f"BLEU at --lr {lr:g}: {figures}"
        if self.before:
            kept = self.after if self.after and self.is_changed else self.before
            yield f"Measured on {self.measured_on}"
            yield f"BLEU before: {self.before.bleu:.2f}\nBLEU after:  {kept.bleu:.2f}"
            yield f"chrF before: {self.before.chrf:.2f}\nchrF after:  {kept.chrf:.2f}"
        else:
            yield "With no held-out references, it is not known whether the model gained."
        if self.is_changed:
            yield f"Moved on other text: {self.drift:.1%} of its choices differ"
            return
        why = "every training diverged" if self.tried else "no epoch lowered its perplexity"
        if self.after:
            why = f"training gave {self.after.bleu:.2f} BLEU and {self.after.chrf:.2f} chrF"
        yield f"Nothing beat the model ({why}), so the new folder holds the old weights."
