"""Reading and writing fairseq's checkpoints, without fairseq."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from wmt17_plugin.compat.safe_loading import allow_checkpoint_types
from wmt17_plugin.environment.requirements import require_recent_torch
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import require_known_format, require_whole_weights, staged
from wmt17_plugin.nn.network import FORMAT_VERSION
from wmt17_plugin.nn.options import ARCHITECTURES
from wmt17_plugin.optim.schedule import mean_rate
from wmt17_plugin.translation.evaluated_options import require_plain_options

_HALVES = ("encoder", "decoder")


def read_checkpoint(path: Path) -> dict[str, Any]:
    require_recent_torch()
    allow_checkpoint_types()
    require_whole_weights(path)
    try:
        can_be_mapped = zipfile.is_zipfile(path)  # as from torch 1.6 on
        state: dict[str, Any] = torch.load(path, "cpu", weights_only=True, mmap=can_be_mapped)
    except (FileNotFoundError, PermissionError):
        raise
    except Exception:  # a damaged archive or pickle can raise nearly anything
        raise UserError(
            f"{path} is damaged or cut short, or holds more than a checkpoint. Restore it."
        ) from None
    if isinstance(state, dict) and isinstance(state.get("extra_state"), dict):
        state["extra_state"].pop("train_meters", None)  # see compat/safe_loading.py
    return state


def read_translation_checkpoint(path: Path) -> dict[str, Any]:
    """Of any architecture."""
    state = read_checkpoint(path)
    try:
        architecture, _ = architecture_of(state), task_of(state)
        has_both = all(any(f"{x}." in name for name in state["model"]) for x in _HALVES)
        if is_ours(state):
            version, (_, _) = (state["model"][k] for k in ("format_version", "dictionary_versions"))
            require_known_format(str(path), int(version), FORMAT_VERSION)
    except (AttributeError, KeyError, TypeError, IndexError, ValueError):
        raise UserError(f"{path} is not a checkpoint of fairseq. Give one.") from None
    if not has_both:
        raise UserError(
            f"{path} is a checkpoint of {architecture}, which has no encoder and decoder. Give "
            "that of a translation model."
        )
    require_plain_options(state, path)
    return state


def architecture_of(state: dict[str, Any]) -> str:
    options = model_options(state)
    return str(options.get("_name") or options["arch"])


def task_of(state: dict[str, Any]) -> str:
    options = saved_options(state, "task")
    return str(options.get("task") or options.get("_name") or "translation")


def is_ours(state: dict[str, Any]) -> bool:
    """A plugin's architecture that builds on ours has code of its own, and is not."""
    return architecture_of(state) in ARCHITECTURES


def write_checkpoint(state: dict[str, Any], path: Path) -> None:
    """Every model that we make is written here, so none has weights that are not finite."""
    for name, weights in state["model"].items():
        # fairseq's sinusoidal embeddings save one uninitialised number, for its type alone.
        if not name.endswith("._float_tensor") and not weights.isfinite().all():
            raise UserError(
                f"The weights {name} are not finite, so no model is written. The training "
                "diverged: repeat it at a lower rate, or take an earlier checkpoint."
            )
    with staged(path) as temporary, temporary.open("wb") as stream:
        try:
            torch.save(state, stream)
        except RuntimeError as error:  # which is how torch reports a full disk
            raise error.__context__ or error from None


def model_options(state: dict[str, Any]) -> dict[str, Any]:
    return saved_options(state, "model")


def saved_options(state: dict[str, Any], section: str) -> dict[str, Any]:
    """A section of a checkpoint's config, which fairseq saves as a dict or as a Namespace."""
    options = state.get("args") or state["cfg"][section]  # up to 0.10, all were in one
    return options if isinstance(options, dict) else vars(options)


def epoch_history(save_dir: Path, known: Sequence[dict[str, Any]] = ()) -> list[dict[str, Any]]:
    """Each epoch's time, updates, rate and validation value, for a run that has ended.

    They come from the checkpoints, because a log can lose lines when a run is killed. `known` is
    the history from before the run was pruned and trained on. A figure in neither is None.
    """
    last = read_checkpoint(save_dir / "checkpoint_last.pt")
    epochs = last["extra_state"]["train_iterator"]["epoch"] - 1  # it names the next one
    # fairseq's clock runs on from the model that was fine-tuned.
    parent = last["cfg"]["checkpoint"]["finetune_from_model"]
    totals: tuple[float, int] | None = (
        _training_time(read_checkpoint(Path(parent))) if parent else 0.0,
        0,
    )
    rows = []
    for epoch in range(1, epochs + 1):
        row: dict[str, Any] = dict.fromkeys(("seconds", "updates", "lr", "ppl"))
        row["epoch"] = epoch
        before, totals = totals, None
        path = save_dir / f"checkpoint{epoch}.pt"
        if epoch <= len(known) and not _was_trained_again(path, known[epoch - 1]):
            row = known[epoch - 1]
            if before and row["updates"] is not None:
                totals = (before[0] + row["seconds"], before[1] + row["updates"])
        elif epoch == epochs or path.exists():
            state = last if epoch == epochs else read_checkpoint(path)
            totals = (_training_time(state), state["optimizer_history"][-1]["num_updates"])
            row["lr"] = state["last_optimizer_state"]["param_groups"][0]["lr"]
            row["ppl"] = float(state["extra_state"]["val_loss"])
            if before:
                row["seconds"], row["updates"] = totals[0] - before[0], totals[1] - before[1]
                schedule = saved_options(state, "lr_scheduler")
                row["lr"] = mean_rate(schedule, row["lr"], range(before[1], totals[1]))
        rows.append(row)
    return rows


def _was_trained_again(path: Path, row: dict[str, Any]) -> bool:
    """After a setback, an epoch's checkpoint may be newer than what is known of it."""
    return path.exists() and float(read_checkpoint(path)["extra_state"]["val_loss"]) != row["ppl"]


def _training_time(state: dict[str, Any]) -> float:
    return float(state["extra_state"].get("previous_training_time", 0))  # old fairseq has none
