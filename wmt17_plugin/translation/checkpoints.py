"""Reading fairseq checkpoints, and making a model folder of one."""

import pickle
import shutil
from pathlib import Path
from typing import Any

import torch

from wmt17_plugin.compat.safe_loading import allow_checkpoint_types
from wmt17_plugin.errors import UserError
from wmt17_plugin.storage import staged
from wmt17_plugin.translation.manifest import CHECKPOINT, TEXT_MODEL, Manifest


def read_checkpoint(path: Path) -> dict[str, Any]:
    allow_checkpoint_types()
    try:
        state: dict[str, Any] = torch.load(path, "cpu", weights_only=True, mmap=True)
    except (RuntimeError, pickle.UnpicklingError):
        raise UserError(f"{path} is damaged, or is not a checkpoint. Train it again.") from None
    return state


def export_model(checkpoint: Path, text_model: Path, manifest: Manifest, folder: Path) -> None:
    """Write a folder that translates by itself, wherever it is copied."""
    state = read_checkpoint(checkpoint)
    state.pop("last_optimizer_state", None)
    with staged(folder) as temporary:
        shutil.copytree(text_model, temporary / TEXT_MODEL)
        for lang in (manifest.source_lang, manifest.target_lang):
            shutil.copy(text_model / f"dict.{lang}.txt", temporary)
        torch.save(state, temporary / CHECKPOINT)
        manifest.save(temporary)


def epoch_history(save_dir: Path) -> list[dict[str, float]]:
    """Each epoch's time, updates, rate and validation value.

    They come from the checkpoints, because a log can lose lines when a run is killed.
    """
    rows: list[dict[str, float]] = []
    elapsed, updates = None, 0
    while (path := save_dir / f"checkpoint{len(rows) + 1}.pt").exists():
        state = read_checkpoint(path)
        if elapsed is None:  # fairseq's clock runs on from the model that was fine-tuned
            parent = state["cfg"]["checkpoint"]["finetune_from_model"]
            elapsed = _training_time(read_checkpoint(Path(parent))) if parent else 0.0
        total_updates = state["optimizer_history"][-1]["num_updates"]
        rows.append(
            {
                "seconds": _training_time(state) - elapsed,
                "updates": total_updates - updates,
                "lr": state["last_optimizer_state"]["param_groups"][0]["lr"],
                "ppl": float(state["extra_state"]["val_loss"]),
            }
        )
        elapsed, updates = _training_time(state), total_updates
    return rows


def _training_time(state: dict[str, Any]) -> float:
    return float(state["extra_state"]["previous_training_time"])
