"""The picture of attention, which `wmt17 translate` and the report both draw."""

import warnings
from collections.abc import Sequence
from typing import IO, Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from wmt17_plugin.text.encoder import JOINER

_INCHES_A_PIECE = 0.3


def attention_figure(
    source: Sequence[str], target: Sequence[str], weights: Sequence[Sequence[float]]
) -> Figure:
    # matplotlib's font lacks our joiner.
    source, target = ([p.replace(JOINER, "·") for p in side] for side in (source, target))
    width, height = (3 + _INCHES_A_PIECE * len(side) for side in (source, target))
    figure = Figure(figsize=(width, height))
    axes = figure.subplots()
    image = axes.imshow(weights, cmap="Blues", vmin=0, vmax=1)
    axes.xaxis.tick_top()
    axes.set_xticks(range(len(source)), source, rotation=60, ha="left", parse_math=False)
    axes.set_yticks(range(len(target)), target, parse_math=False)
    figure.colorbar(image, label="attention", shrink=0.6)
    return figure


def save_figure(figure: Figure, stream: IO[bytes], kind: str) -> None:
    """The same figure gives the same SVG."""
    undated: dict[str, Any] = {"metadata": {"Date": None, "Creator": None}} if kind == "svg" else {}
    with warnings.catch_warnings(), rc_context({"svg.hashsalt": "wmt17"}):
        warnings.filterwarnings("ignore", "Glyph")  # a character that the font lacks is a box
        figure.savefig(stream, format=kind, bbox_inches="tight", **undated)
