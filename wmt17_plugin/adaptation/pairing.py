"""Refusing lines that are not each other's translations, as judged by the model itself."""

from collections.abc import Sequence

import torch

from wmt17_plugin.adaptation.learner import Example, Learner, example_of
from wmt17_plugin.adaptation.request import Text
from wmt17_plugin.errors import UserError
from wmt17_plugin.translation.folder import ModelFolder

_WINDOW, _MOST_WINDOWS, _FEWEST_PAIRS = 40, 8, 20
_PIECES = 40  # that are read of a line
# A target should fit its own source better than the one before and the one after. By chance a
# third of them do.
_FEWEST_FITTING = 0.55
# A model that knows too little of the text cannot tell. Lengths can, unless it is sorted by them.
_LEAST_CORRELATION, _LEAST_LEAD = 0.7, 0.3
_SWAPPED_LEAD = 1.0  # in the loss of a piece


def require_paired(text: Text, folder: ModelFolder, learner: Learner) -> None:
    """It looks at a few runs of lines, from the first to the last."""
    rows = [(n, row) for n, row in enumerate(zip(*text.sides, strict=True), 1) if all(row)]
    if len(rows) < _FEWEST_PAIRS:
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
            "Swap the source and its translation."
        )
    count, last = min(_MOST_WINDOWS, -(-len(rows) // _WINDOW)), max(0, len(rows) - _WINDOW)
    for start in (n * last // max(1, count - 1) for n in range(count)):
        numbers, pairs = zip(*rows[start : start + _WINDOW], strict=True)
        if not (_lengths_agree(pairs) or _model_agrees(encoded(pairs), learner)):
            raise UserError(
                f"Lines {numbers[0]} to {numbers[-1]} of {target} are not the translations of "
                f"those of {source}. Look for a missing or added line there, or before."
            )


def _model_agrees(examples: Sequence[Example], learner: Learner) -> bool:
    shifted = [
        (examples[(place + shift) % len(examples)][0], target)
        for shift in (0, 1, -1)
        for place, (_, target) in enumerate(examples)
    ]
    own, *others = learner.measured_losses(shifted).view(3, -1)
    fits = own <= torch.minimum(*others) + 1e-3  # a neighbour may have the same source
    return float(fits.float().mean()) >= _FEWEST_FITTING


def _lengths_agree(pairs: Sequence[Sequence[str]]) -> bool:
    sources, targets = torch.tensor([list(map(len, pair)) for pair in pairs]).T.log()
    shifted = [sources.roll(shift) for shift in (0, 1, -1)]
    own, *others = torch.stack([targets, *shifted]).corrcoef()[0, 1:].tolist()
    return bool(own >= max(_LEAST_CORRELATION, max(others) + _LEAST_LEAD))
