"""Checkpoint averaging: the mean of several epochs' weights."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

import torch

from wmt17_plugin.errors import UserError
from wmt17_plugin.optim.save_dir import epoch_checkpoints
from wmt17_plugin.translation.checkpoint import Checkpoint, read_checkpoint, write_checkpoint

_FAIRSEQS_OWN = re.compile(r"checkpoint(_last|_best|[\d_]+)\.pt")
_LEAST_CORRELATION = 0.3  # weights from different starts have next to none


def checkpoints_named(paths: Sequence[Path], last: int | None) -> Sequence[Path]:
    """What a user means by `paths`: those files, or the `last` epochs of one --save-dir."""
    if not last and not any(map(Path.is_dir, paths)):
        return paths
    if len(paths) > 1 or not paths[0].is_dir():
        raise UserError("Give either one --save-dir, or checkpoint files without --last.")
    epochs = epoch_checkpoints(paths[0])
    if len(epochs) < (last or 2):
        raise UserError(
            f"{paths[0]} has {len(epochs)} epochs' checkpoints, not {last or 'several'}. Give the "
            "--save-dir of a training that kept more (--keep-last-epochs), or lower --last. To "
            "combine model folders, use `wmt17 ensemble`."
        )
    return epochs[-last:] if last else epochs


def write_average(paths: Sequence[Path], out: Path) -> None:
    if out.exists() and _FAIRSEQS_OWN.fullmatch(out.name):
        raise UserError(f"Training needs {out} to go on. Name another file, such as average.pt.")
    write_checkpoint(average_checkpoints(paths), out)


def average_checkpoints(paths: Sequence[Path]) -> dict[str, Any]:
    """The last one's state with the mean weights, and no optimiser. Any architecture will do."""
    *others, last = paths
    state = read_checkpoint(last)
    weights = state["model"]
    totals = {name: w.double().clone() for name, w in weights.items() if w.is_floating_point()}
    for path in others:
        other = read_checkpoint(path)
        found = other["model"]
        if _layout(found) != _layout(weights):
            raise UserError(
                f"{path} and {last} differ in their layers or dictionaries. Average checkpoints "
                "of one training run."
            )
        seeds = {Checkpoint(path, each).options.get("seed") for each in (state, other)}
        if len(seeds) > 1 and _correlation(found, weights) < _LEAST_CORRELATION:
            raise UserError(
                f"{path} and {last} were trained apart, with different seeds, so their mean would "
                "not translate. Export each, and combine them with `wmt17 ensemble`."
            )
        for name, total in totals.items():
            total += found[name]
    mean = {name: (total / len(paths)).to(weights[name].dtype) for name, total in totals.items()}
    places: dict[object, str] = {}  # tied weights stay one tensor in the file
    for name in mean:
        mean[name] = mean[places.setdefault((weights[name].data_ptr(), weights[name].shape), name)]
    state.pop("last_optimizer_state", None)
    return state | {"model": weights | mean}


def _correlation(first: dict[str, Any], second: dict[str, Any]) -> float:
    """The median over the matrices. Vectors are left out: they start alike under any seed."""
    found = [
        torch.cosine_similarity(w.flatten().float(), second[name].flatten().float(), 0).item()
        for name, w in first.items()
        if w.dim() == 2 and w.is_floating_point()
    ]
    return float(median(found or [1.0]))


def _layout(weights: dict[str, Any]) -> dict[str, object]:
    return {name: w.tolist() if "version" in name else w.shape for name, w in weights.items()}
