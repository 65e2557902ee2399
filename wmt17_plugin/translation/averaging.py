"""Checkpoint averaging: the mean of several epochs' weights."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wmt17_plugin.errors import UserError
from wmt17_plugin.translation.checkpoints import read_checkpoint

logger = logging.getLogger(__name__)

_OF_AN_EPOCH = re.compile(r"checkpoint(\d+)\.pt")


def epoch_checkpoints(save_dir: Path) -> list[Path]:
    """Oldest first."""
    names = {path: _OF_AN_EPOCH.fullmatch(path.name) for path in save_dir.iterdir()}
    epochs = {path: int(name[1]) for path, name in names.items() if name}
    return sorted(epochs, key=epochs.__getitem__)


def average_checkpoints(paths: Sequence[Path]) -> dict[str, Any]:
    """The last one's state with the mean weights, and no optimiser. Any architecture will do."""
    *others, last = paths
    state = _read(last)
    weights = state["model"]
    totals = {name: w.double().clone() for name, w in weights.items() if w.is_floating_point()}
    for path in others:
        other = _read(path)
        found = other["model"]
        if _layout(found) != _layout(weights):
            raise UserError(
                f"{path} and {last} differ in their layers or dictionaries. Average checkpoints "
                "of one training run."
            )
        if _seed(other) != _seed(state):
            logger.warning(
                "%s and %s were trained with different seeds. Unless they began from one model, "
                "their mean will translate badly: make an ensemble of them.",
                *(path, last),
            )
        for name, total in totals.items():
            total += found[name]
    mean = {name: (total / len(paths)).to(weights[name].dtype) for name, total in totals.items()}
    places: dict[object, str] = {}  # tied weights stay one tensor in the file
    for name in mean:
        tensor = weights[name]
        mean[name] = mean[places.setdefault((tensor.data_ptr(), tensor.shape), name)]
    state.pop("last_optimizer_state", None)
    return state | {"model": weights | mean}


def _read(path: Path) -> dict[str, Any]:
    state = read_checkpoint(path)
    if not (isinstance(state, dict) and isinstance(state.get("model"), dict)):
        raise UserError(f"{path} is not a checkpoint of fairseq. Give one.")
    return state


def _seed(state: dict[str, Any]) -> object:
    return (state.get("cfg") or {}).get("common", {}).get("seed")


def _layout(weights: dict[str, Any]) -> dict[str, object]:
    return {name: w.tolist() if "version" in name else w.shape for name, w in weights.items()}
