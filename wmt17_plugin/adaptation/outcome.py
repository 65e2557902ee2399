"""What came of adapting a model, in figures and in words. Needs no torch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Outcome:
    is_changed: bool
    drift: float  # see `other_text.Drift`
    before: float | None = None  # BLEU, if there are references to measure it by
    after: float | None = None  # of the trained model, even where the old one was kept
    measured_on: str = ""
    by_rate: Mapping[float, float | None] = field(default_factory=dict)  # None if it diverged

    def lines(self) -> Iterator[str]:
        for lr, bleu in self.by_rate.items():
            yield f"BLEU at --lr {lr:g}: " + ("diverged" if bleu is None else f"{bleu:.2f}")
        if self.before is None or self.after is None:
            yield "With no held-out references, it is not known whether the model gained."
        else:
            yield f"Measured on {self.measured_on}"
            yield f"BLEU before: {self.before:.2f}"
            yield f"BLEU after:  {self.after if self.is_changed else self.before:.2f}"
        if self.is_changed:
            yield f"Moved on other text: {self.drift:.1%} of its choices differ"
        else:
            yield (
                f"Nothing beat the model (training gave {self.after:.2f} BLEU), so the new folder "
                "holds the old weights."
            )
