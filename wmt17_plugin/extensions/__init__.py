"""What fairseq registers. Importing this package registers it all."""

from wmt17_plugin.compat import patches
from wmt17_plugin.extensions import bpe, criterion, model, optimizer, scheduler, task, watch

__all__ = ["bpe", "criterion", "model", "optimizer", "patches", "scheduler", "task", "watch"]
