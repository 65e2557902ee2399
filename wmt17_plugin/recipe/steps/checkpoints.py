"""What becomes of a training's checkpoints: figures for each epoch, and a model folder."""

from pathlib import Path

from wmt17_plugin.io.storage import read_json, write_json
from wmt17_plugin.optim.save_dir import LAST
from wmt17_plugin.recipe.layout import EPOCHS_FILE, WORK_FORMAT_VERSION
from wmt17_plugin.translation.averaging import average_checkpoints, epoch_checkpoints
from wmt17_plugin.translation.checkpoint import epoch_history, read_checkpoint
from wmt17_plugin.translation.export import export_model
from wmt17_plugin.translation.manifest import Manifest


def record_epochs(save_dir: Path, data: str) -> None:
    """`data` labels each epoch, with its number in place of {epoch}."""
    path = save_dir / EPOCHS_FILE
    known = read_json(path, WORK_FORMAT_VERSION)["epochs"] if path.exists() else []
    history = epoch_history(save_dir, known)
    rows = [{**row, "data": data.format(epoch=row["epoch"])} for row in history]
    write_json(path, {"epochs": rows}, WORK_FORMAT_VERSION)


def export_last_epochs(
    save_dir: Path, average: int, text_model: Path, manifest: Manifest, out: Path
) -> None:
    if average > 1:
        state = average_checkpoints(epoch_checkpoints(save_dir)[-average:] or [save_dir / LAST])
    else:
        state = read_checkpoint(save_dir / LAST)
    export_model(state, text_model, text_model, manifest, out)
