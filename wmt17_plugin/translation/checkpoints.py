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


def epoch_history(save_dir: Path) -> list[dict[str, float | None]]:
    """Each epoch's time, updates, rate and validation value, for a run that has ended.

    They come from the checkpoints, because a log can lose lines when a run is killed. What a
    deleted checkpoint would have told is None.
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
        row: dict[str, float | None] = {"epoch": epoch} | dict.fromkeys(
            ("seconds", "updates", "lr", "ppl")
        )
        before, totals = totals, None
        path = save_dir / f"checkpoint{epoch}.pt"
        if epoch == epochs or path.exists():
            state = last if epoch == epochs else read_checkpoint(path)
            totals = (_training_time(state), state["optimizer_history"][-1]["num_updates"])
            row["lr"] = state["last_optimizer_state"]["param_groups"][0]["lr"]
            row["ppl"] = float(state["extra_state"]["val_loss"])
            if before:
                row["seconds"], row["updates"] = totals[0] - before[0], totals[1] - before[1]
        rows.append(row)
    return rows


def _training_time(state: dict[str, Any]) -> float:
    return float(state["extra_state"]["previous_training_time"])
