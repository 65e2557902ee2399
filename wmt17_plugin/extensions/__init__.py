"""What fairseq registers. Importing this package registers it all."""

from wmt17_plugin.compat.patches import apply_patches
from wmt17_plugin.extensions import criterion, model, scheduler, task

__all__ = ["criterion", "model", "scheduler", "task"]

apply_patches()
