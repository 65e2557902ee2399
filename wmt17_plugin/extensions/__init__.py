"""What fairseq registers, and the hooks that those parts need. Importing it sets all that up."""

from wmt17_plugin.compat import patches  # noqa: F401
from wmt17_plugin.extensions import (
    bpe,
    criterion,
    model,
    optimizer,
    precision,
    scheduler,
    search,
    sharding,
    shortcuts,
    task,
    user_plugin,
    watch,
)

__all__ = [
    "bpe",
    "criterion",
    "model",
    "optimizer",
    "precision",
    "scheduler",
    "search",
    "sharding",
    "shortcuts",
    "task",
    "watch",
]

user_plugin.import_from_environment()  # last, since it may build on our parts
