"""A picture of a sentence's attention."""

import warnings
from pathlib import Path

from matplotlib.figure import Figure

from wmt17_plugin.storage import staged
from wmt17_plugin.text.marks import JOINER
from wmt17_plugin.translation.translator import Attention

_INCHES_A_PIECE = 0.3


def plot_attention(attention: Attention, path: Path) -> None:
    """In the format that the suffix names."""
    # matplotlib's font lacks our joiner.
    source, target = ([p.replace(JOINER, "·") for p in side] for side in attention[:2])
    width, height = (3 + _INCHES_A_PIECE * len(side) for side in (source, target))
    figure = Figure(figsize=(width, height))
    axes = figure.subplots()
    image = axes.imshow(attention.weights, cmap="Blues", vmin=0, vmax=1)
    axes.xaxis.tick_top()
    axes.set_xticks(range(len(source)), source, rotation=60, ha="left", parse_math=False)
    axes.set_yticks(range(len(target)), target, parse_math=False)
    figure.colorbar(image, label="attention", shrink=0.6)
    with staged(path) as temporary, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a character that the font lacks is a box
        figure.savefig(temporary, format=path.suffix[1:].lower(), bbox_inches="tight")
