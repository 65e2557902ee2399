"""What the report shows of a Moore-Lewis selection: its scores' spread, and both ends."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wmt17_plugin.corpus.pairs import TAG
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.selection.moore_lewis import choose
from wmt17_plugin.text.encoder import join_pieces

_BINS, _LINES_AT_EACH_END = 50, 3
_SHOWN_PERCENTILES = (0.1, 99.9)  # the rest go into the outermost bins


def summarise_selection(scores_file: Path, encoded: Path, top: float) -> dict[str, Any]:
    """`scores_file` has a score for each line of `encoded`."""
    scores = np.fromiter(map(float, read_lines(scores_file)), np.float32)
    chosen = choose(scores, top)
    low, high = np.percentile(scores, _SHOWN_PERCENTILES)
    counts, edges = np.histogram(scores.clip(low, high), _BINS)
    ends = {"best": _lowest_rows(scores), "worst": _lowest_rows(-scores)}
    lines: dict[str, list[dict[str, Any]]] = {end: [] for end in ends}
    wanted = ends["best"] | ends["worst"]
    for row, line in enumerate(read_lines(encoded)):
        if row in wanted:
            text = join_pieces(piece for piece in line.split() if piece != TAG)
            for end in (end for end, rows in ends.items() if row in rows):
                lines[end].append({"score": float(scores[row]), "text": text})
    return {
        "lines": len(scores),
        "kept": int(chosen.sum()),
        "threshold": float(scores[chosen].max()),
        "edges": edges.tolist(),
        "counts": counts.tolist(),
        **{end: sorted(found, key=lambda each: each["score"]) for end, found in lines.items()},
    }


def _lowest_rows(scores: NDArray[np.float32]) -> set[int]:
    """One for each score, since a corpus's oddest line is often there many times."""
    rows, remaining = set(), scores.copy()
    for _ in range(_LINES_AT_EACH_END):
        row = int(remaining.argmin())
        if remaining[row] < np.inf:
            rows.add(row)
        remaining[remaining == remaining[row]] = np.inf
    return rows
