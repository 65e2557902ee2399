"""Systems of several seeds each, against a baseline of as many."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from tabulate import tabulate

from wmt17_plugin.scoring.scorer import PairedBootstrap
from wmt17_plugin.scoring.significance import gain

_LEVEL = 0.05


@dataclass(frozen=True)
class Finding:
    setting: str
    system: str
    bleu: list[float]  # by seed
    gains: list[float]  # over the baseline's same seed; none for the baseline
    p: list[float]

    @property
    def verdict(self) -> str:
        """A difference counts if every seed shows it, and the test set's luck explains none."""
        if not self.gains:
            return ""
        if max(self.p) >= _LEVEL or min(self.gains) <= 0 <= max(self.gains):
            return "within the noise"
        return "better" if self.gains[0] > 0 else "worse"


def compare(
    setting: str,
    systems: Mapping[str, Sequence[Sequence[str]]],
    reference: Sequence[str],
    lang: str,
    lowercase: bool = False,
) -> Iterator[Finding]:
    """Each system has a translation for each seed. The first is the baseline."""
    bootstrap = PairedBootstrap(reference, lang, lowercase)
    resampled = {name: list(map(bootstrap.resampled, each)) for name, each in systems.items()}
    baseline = next(iter(resampled.values()))
    for system, scores in resampled.items():
        gains = [] if scores is baseline else list(map(gain, baseline, scores))
        bleu = [float(each[0]) for each in scores]
        yield Finding(setting, system, bleu, [g.bleu for g in gains], [g.p for g in gains])


def as_table(findings: Sequence[Finding]) -> str:
    rows = [
        [
            "" if each.gains else each.setting,
            each.system,
            f"{fmean(each.bleu):.2f}",
            f"{min(each.bleu):.2f} to {max(each.bleu):.2f}",
            f"{fmean(each.gains):+.2f}" if each.gains else "",
            ", ".join(f"{p:.3f}" for p in each.p),
            each.verdict,
        ]
        for each in findings
    ]
    headers = ("Setting", "System", "BLEU", "Spread", "Gain", "p, by seed", "Verdict")
    return str(tabulate(rows, headers, "github", disable_numparse=True))
