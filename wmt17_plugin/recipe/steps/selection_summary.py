"""What the report shows of a Moore-Lewis selection: a histogram of its scores, and both ends."""

from pathlib import Path
from typing import Any

import numpy as np

from wmt17_plugin.corpus.pairs import TAG
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.selection.moore_lewis import choose
from wmt17_plugin.text.encoder import join_pieces


def summarise_selection(scores_file: Path, encoded: Path, top: float) -> dict[str, Any]:
    """`scores_file` has a score for each line of `encoded`."""
    scores = np.fromiter(map(float, read_lines(scores_file)), np.float32)
    chosen = choose(scores, top)
    low, high = np.percentile(scores, (0.1, 99.9))  # the rest go into the outermost bins
    counts, edges = np.histogram(scores.clip(low, high), bins=50)
    distinct = np.unique(scores)  # a corpus's oddest line is often there many times
    best, worst = ([(scores == x).argmax() for x in end] for end in (distinct[:3], distinct[-3:]))
    shown, wanted = {}, set(map(int, best + worst))
    for row, line in enumerate(read_lines(encoded)):
        if row in wanted:
            text = join_pieces(subword for subword in line.split() if subword != TAG)
            shown[row] = {"score": float(scores[row]), "text": text}
    return {
        "lines": len(scores),
        "kept": int(chosen.sum()),
        "threshold": float(scores[chosen].max()),
        "edges": edges.tolist(),
        "counts": counts.tolist(),
        "best": [shown[row] for row in best],
        "worst": [shown[row] for row in worst],
    }
