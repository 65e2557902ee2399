"""The report's pictures."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from itertools import groupby

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from wmt17_plugin.recipe.results import Results
from wmt17_plugin.report.gains import is_main_line, model_of
from wmt17_plugin.report.page import Picture
from wmt17_plugin.report.pictures import attention_figure, save_figure

_COLOURS = ("#1a5fb4", "#c64600")
_PALE = "#b9c2cf"
_CURVES = {"ppl": "validation perplexity", "bleu": "BLEU, earlier tests", "lr": "rate"}


def curves(name: str, runs: Mapping[str, Results]) -> list[Picture]:
    """A column for each direction, and a line for each of one or two runs."""
    lines = {label: _main_line(results) for label, results in runs.items()}
    epochs = [row for rows in lines.values() for row in rows]
    directions = list(dict.fromkeys(row["direction"] for row in epochs))
    keys = [key for key in _CURVES if any(row[key] is not None for row in epochs)]
    if not keys:
        return []
    figure = Figure(figsize=(5 * len(directions), 1.9 * len(keys) + 0.8), layout="constrained")
    grid = figure.subplots(len(keys), len(directions), sharex="col", sharey="row", squeeze=False)
    for column, direction in zip(grid.T, directions, strict=True):
        column[0].set_title(direction.replace("-", " → "))
        column[-1].set_xlabel("epoch, over all phases")
        column[-1].xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        for colour, (label, rows) in zip(_COLOURS, lines.items(), strict=False):
            rows = [row for row in rows if row["direction"] == direction]
            for axes, key in zip(column, keys, strict=True):
                points = {n: row[key] for n, row in enumerate(rows, 1) if row[key] is not None}
                x, y = list(points), list(points.values())
                axes.plot(x, y, "o-", color=colour, markersize=3, label=label)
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
    return [_picture(name, "Perplexity, BLEU and rate in each epoch", figure)]


def histograms(direction: str, selections: Sequence[Results]) -> Picture:
    figure = Figure(figsize=(5 * len(selections), 2.4), layout="constrained")
    (row,) = figure.subplots(1, len(selections), squeeze=False)
    for axes, each in zip(row, selections, strict=True):
        edges, threshold = each["edges"], each["threshold"]
        colours = [_COLOURS[0] if edge <= threshold else _PALE for edge in edges[:-1]]
        axes.bar(edges[:-1], each["counts"], edges[1] - edges[0], align="edge", color=colours)
        axes.set_title(f"{each['data']}: {each['kept']:,} kept of {each['lines']:,}", fontsize=11)
        axes.set(xlabel="score in bits a piece; lower is closer to the domain", ylabel="pairs")
        axes.spines[["top", "right"]].set_visible(False)
    return _picture(f"selection-{direction}", f"The scores of {direction}'s training pairs", figure)


def attention(row: Results) -> Picture:
    figure = attention_figure(row["source"], row["target"], row["weights"])
    description = f"The attention of {row['direction']}'s {row['phase']} model"
    return _picture(f"attention-{row['direction']}", description, figure)


def _main_line(results: Results) -> list[Results]:
    """The main line's epochs, each with the `label` of its band in the picture."""
    # BLEU on references that a model was trained on means nothing, and would flatten the rest.
    seen = [model_of(s, results) for s in results["scores"] if s["seen_in_training"] == "reference"]
    rows = []
    for row in (*results["epochs"], *results["epochs_under_way"]):
        if is_main_line(row, results):
            model = model_of(row, results)
            label = f"round {model['round']}" if model["round"] else model["phase"]
            rows.append(row | {"label": label, "bleu": None if model in seen else row["bleu"]})
    return rows


def _mark_phases(axes: Axes, rows: Sequence[Results], colour: str | None, named: bool) -> None:
    """Shade every other phase. With two runs, draw lines between phases in the run's `colour`."""
    start = 0.5
    for number, (label, epochs) in enumerate(groupby(row["label"] for row in rows)):
        end = start + len(list(epochs))
        if colour and number:
            axes.axvline(start, color=colour, linewidth=0.6, linestyle=":")
        if not colour and number % 2:
            axes.axvspan(start, end, color=_PALE, alpha=0.3, linewidth=0)
        if named and not colour:
            is_narrow = end - start < len(rows) / 6
            axes.text(
                (start + end) / 2,
                0.98,
                label,
                transform=axes.get_xaxis_transform(),
                rotation=90 if is_narrow else 0,
                fontsize=9,
                ha="center",
                va="top",
            )
        start = end


def _logarithmic(axes: Axes) -> None:
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    steps = (1,) if high > 300 * low else (1, 2, 5) if high > 8 * low else (1, 2, 3, 5, 7)
    axes.yaxis.set_major_locator(LogLocator(subs=steps))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())


def _picture(name: str, description: str, figure: Figure) -> Picture:
    save_figure(figure, stream := BytesIO(), "svg")
    return Picture(name, description, stream.getvalue())
