"""The report's pictures. `wmt17 translate --plot-attention` draws one of them too."""

import warnings
from collections.abc import Mapping, Sequence
from io import BytesIO
from itertools import cycle, groupby, product
from typing import IO, Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from wmt17_plugin.report.page import Picture
from wmt17_plugin.text.encoder import JOINER

Rows = Sequence[Mapping[str, Any]]

_COLOURS = ("#1a5fb4", "#c64600", "#26a269", "#813d9c", "#865e3c", "#e5a50a", "#3d3846")
_PALE = "#b9c2cf"
_CURVES = {"ppl": "validation perplexity", "bleu": "BLEU, earlier tests", "lr": "learning rate"}


def curves(runs: Mapping[str, Rows]) -> Figure:
    """The epochs of the runs: a column for each direction and a row for each measure."""
    epochs = [row for rows in runs.values() for row in rows]
    directions = list(dict.fromkeys(row["direction"] for row in epochs))
    keys = [key for key in _CURVES if any(row[key] is not None for row in epochs)]
    figure = Figure(figsize=(5 * len(directions), 1.9 * len(keys) + 0.8), layout="constrained")
    grid = figure.subplots(len(keys), len(directions), sharex="col", sharey="row", squeeze=False)
    for column, direction in zip(grid.T, directions, strict=True):
        column[0].set_title(direction.replace("-", " → "))
        column[-1].set_xlabel("epoch, over all phases")
        column[-1].xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        styles = cycle(product("os^D", _COLOURS))
        for (marker, colour), (label, rows) in zip(styles, runs.items(), strict=False):
            rows = [row for row in rows if row["direction"] == direction]
            for axes, key in zip(column, keys, strict=True):
                points = {n: row[key] for n, row in enumerate(rows, 1) if row[key] is not None}
                x, y = list(points), list(points.values())
                axes.plot(x, y, f"{marker}-", color=colour, markersize=3, label=label)
                _mark_phases(axes, rows, colour if len(runs) > 1 else None, axes is column[0])
    for row, key in zip(grid, keys, strict=True):
        row[0].set_ylabel(_CURVES[key])
        if key != "bleu":
            _logarithmic(row[0])
        for axes in row:
            axes.grid(axis="y", color=_PALE, linewidth=0.4)
            axes.spines[["top", "right"]].set_visible(False)
    if len(runs) > 1:
        for text in grid[0, 0].legend().get_texts():
            text.set_parse_math(False)
    return figure


def _mark_phases(axes: Axes, rows: Rows, colour: str | None, named: bool) -> None:
    """Shade every other phase. With several runs, draw lines between them in the run's `colour`."""
    start, across = 0.5, axes.get_xaxis_transform()
    for number, (label, epochs) in enumerate(groupby(row["label"] for row in rows)):
        end = start + len(list(epochs))
        if colour and number:
            axes.axvline(start, color=colour, linewidth=0.6, linestyle=":")
        if not colour and number % 2:
            axes.axvspan(start, end, color=_PALE, alpha=0.3, linewidth=0)
        if named and not colour:
            text = axes.text((start + end) / 2, 0.98, label, ha="center", va="top", fontsize=9)
            text.set(transform=across, rotation=90 if end - start < len(rows) / 6 else 0)
        start = end


def _logarithmic(axes: Axes) -> None:
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    steps = (1,) if high > 300 * low else (1, 2, 5) if high > 8 * low else (1, 2, 3, 5, 7)
    axes.yaxis.set_major_locator(LogLocator(subs=steps))
    axes.yaxis.set_major_formatter(lambda value, _: f"{value:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())


def histograms(selections: Rows) -> Figure:
    """The Moore-Lewis scores of each kind of pairs. The bars of those that were kept are dark."""
    figure = Figure(figsize=(5 * len(selections), 2.4), layout="constrained")
    (row,) = figure.subplots(1, len(selections), squeeze=False)
    for axes, each in zip(row, selections, strict=True):
        edges, threshold = each["edges"], each["threshold"]
        colours = [_COLOURS[0] if edge <= threshold else _PALE for edge in edges[:-1]]
        axes.bar(edges[:-1], each["counts"], edges[1] - edges[0], align="edge", color=colours)
        axes.set_title(f"{each['data']}: {each['kept']:,} kept of {each['lines']:,}", fontsize=11)
        axes.set(xlabel="bits per subword; lower is closer to the domain", ylabel="pairs")
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def attention_figure(
    source: Sequence[str], target: Sequence[str], weights: Sequence[Sequence[float]]
) -> Figure:
    # matplotlib's font lacks our joiner.
    source, target = ([p.replace(JOINER, "·") for p in side] for side in (source, target))
    width, height = (3 + 0.3 * len(side) for side in (source, target))  # inches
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


def picture(name: str, description: str, figure: Figure) -> Picture:
    save_figure(figure, stream := BytesIO(), "svg")
    return Picture(name, description, stream.getvalue())
