"""One job's timings, as a table of medians, spreads and ratios."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from tabulate import tabulate

PEERS = ("fairseq lstm", "OpenNMT-py", "Marian")
UNFACTORED = "ours, fp32, no case factor"


def with_spread(values: Sequence[float], form: str) -> str:
    return f"{median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def ratios(numerators: Sequence[float], denominators: Sequence[float]) -> list[float]:
    """Within each repeat, where both met the machine in much the same state."""
    return [a / b for a, b in zip(numerators, denominators, strict=True)]


class Comparison:
    def __init__(self, title: str, tokens: int, operations: int, note: str) -> None:
        self._heading = f"{title}: {note}"
        self._tokens, self._operations = tokens, operations
        self._seconds: dict[str, list[float]] = defaultdict(list)
        self._matrix_rates: dict[str, float] = defaultdict(float)
        self._figures: dict[str, dict[str, float]] = {}

    def add(self, name: str, seconds: float, figures: dict[str, float], matrix_rate: float) -> None:
        self._seconds[name].append(seconds)
        self._matrix_rates[name] = max(self._matrix_rates[name], matrix_rate)
        self._figures[name] = figures

    def __str__(self) -> str:
        peer = min(self._seconds.keys() & PEERS, key=lambda name: median(self._seconds[name]))
        rows = []
        for name, seconds in self._seconds.items():
            figures, best = self._figures[name], self._matrix_rates[name]
            share = f"{self._operations / median(seconds) / best:.0%} of {best / 1e9:.0f}"
            ceiling = median(self._seconds[peer]) * best / self._operations
            rows.append(
                [
                    name,
                    f"{figures['parameters'] / 1e6:.1f}",
                    with_spread([self._tokens / each for each in seconds], ",.0f"),
                    with_spread(ratios(self._seconds[peer], seconds), ".2f"),
                    *((share, f"{ceiling:.2f}") if name.startswith("ours") else ("", "")),
                    f"{figures['peak'] / 1e6:,.0f} ({figures['working_peak'] / 1e6:,.0f})",
                ]
            )
        headers = ["System", "Weights, M", "Target tokens/s", f"Against {peer}"]
        headers += ["Share of best GFLOP/s", "Ratio at 100%", "Peak MB (after start-up)"]
        cost = [r - 1 for r in ratios(self._seconds["ours, fp32"], self._seconds[UNFACTORED])]
        table = tabulate(rows, headers, "github", disable_numparse=True)
        return (
            f"## {self._heading}\n\n{table}\n\nThe case factor costs {with_spread(cost, '.1%')}.\n"
        )
