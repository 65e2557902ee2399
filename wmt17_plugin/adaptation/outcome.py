"""What came of adapting a model, in figures and in words. Needs no torch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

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
