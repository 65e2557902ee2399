"""What fairseq registers. Importing this package registers it all."""

from wmt17_plugin.compat import patches
from wmt17_plugin.extensions import (
    bpe,
    criterion,
    model,
    optimizer,
    scheduler,
    sentence_task,
    task,
    watch,
)

__all__ = [
    "bpe",
    "criterion",
    "model",
    "optimizer",
    "patches",
    "scheduler",
    "sentence_task",
    "task",
    "watch",
]
