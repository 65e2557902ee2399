"""Refusing lines that are not each other's translations, as judged by the model itself."""

from collections.abc import Sequence

import torch

from wmt17_plugin.adaptation.learner import Example, Learner, example_of
from wmt17_plugin.adaptation.request import Text
from wmt17_plugin.errors import UserError
from wmt17_plugin.translation.folder import ModelFolder

_WINDOW, _LONG_WINDOW, _MOST_WINDOWS = 40, 80, 10  # lines; and windows that the model looks at
_FEWEST_FOR_SWAP, _FEWEST_FOR_SHIFT, _FEWEST_FOR_ANY_ORDER = 3, 8, 20  # pairs
_PIECES = 40  # that are read of a line
# A target should fit its own source better than the one before and the one after. By chance a
# third of them do. Of a few pairs, only a clear fit with one neighbour shows anything.
_FEWEST_FITTING, _CLEARLY_SHIFTED = 0.55, 0.8
# A model that knows too little of the text cannot tell. Lengths can, unless it is sorted by them.
_LEAST_CORRELATION, _LEAST_LEAD = 0.7, 0.3
_SWAPPED_LEAD = 1.0  # in the loss of a piece

Row = tuple[int, Sequence[str]]  # a line's number, and its source and target


def require_paired(text: Text, folder: ModelFolder, learner: Learner) -> None:
    """The lengths of all lines are compared. The model judges the runs where they agree least."""
    rows = [(n, row) for n, row in enumerate(zip(*text.sides, strict=True), 1) if all(row)]
    if len(rows) < _FEWEST_FOR_SWAP:
        return
    encoders, most = folder.encoders(), int(min(_PIECES, learner.most_pieces))

    def encoded(pairs: Sequence[Sequence[str]]) -> list[Example]:
        pieces = ([e.encode(x)[:most] for e, x in zip(encoders, p, strict=True)] for p in pairs)
        return [example_of(folder, each) for each in pieces]

    source, target = text.paths
    spread = [row for _, row in rows[:: 1 + len(rows) // _WINDOW]]
    swapped = learner.mean_loss(encoded([row[::-1] for row in spread]))
    if swapped + _SWAPPED_LEAD < learner.mean_loss(encoded(spread)):
        raise UserError(
            f"The model translates {target} into {source} better than the other way round. "
            f"Swap the two, or check that {target} holds the translations."
        )
    for window in _doubtful_windows(rows) if len(rows) >= _FEWEST_FOR_SHIFT else ():
        numbers, pairs = zip(*window, strict=True)
        if not _model_agrees(encoded(pairs), learner):
            raise UserError(
                f"Lines {numbers[0]} to {numbers[-1]} of {target} are not the translations of "
                f"those of {source}. Look for a missing or added line there, or before."
            )


def _doubtful_windows(rows: Sequence[Row]) -> list[Sequence[Row]]:
    """A long text gets long ones, or some would fail by chance."""
    size = _WINDOW if len(rows) <= _WINDOW * _MOST_WINDOWS else _LONG_WINDOW
    last = max(0, len(rows) - size)
    windows = [rows[start : start + size] for start in (*range(0, last, size), last)]
    margins = [_margin_of_lengths([pair for _, pair in window]) for window in windows]
    worst = sorted(range(len(windows)), key=margins.__getitem__)[:_MOST_WINDOWS]
    return [windows[place] for place in sorted(worst) if margins[place] < 0]


def _model_agrees(examples: Sequence[Example], learner: Learner) -> bool:
    shifted = [
        (examples[(place + shift) % len(examples)][0], target)
        for shift in (0, 1, -1)
        for place, (_, target) in enumerate(examples)
    ]
    losses = learner.measured_losses(shifted).view(3, -1)
    losses[0] -= 1e-3  # a neighbour may have the same source
    own, *neighbours = (losses.argmin(0).bincount(minlength=3) / len(examples)).tolist()
    if len(examples) < _FEWEST_FOR_ANY_ORDER:
        return bool(max(neighbours) < _CLEARLY_SHIFTED)
    return bool(own >= _FEWEST_FITTING)


def _margin_of_lengths(pairs: Sequence[Sequence[str]]) -> float:
    """Above 0 if they show that the lines belong together."""
    sources, targets = torch.tensor([list(map(len, pair)) for pair in pairs]).T.log()
    shifted = [sources.roll(shift) for shift in (0, 1, -1)]
    own, *others = torch.stack([targets, *shifted]).corrcoef()[0, 1:].nan_to_num().tolist()
    return float(own - max(_LEAST_CORRELATION, max(others) + _LEAST_LEAD))
