"""SYSTRAN's WMT17 system as a fairseq plugin.

Importing this package is cheap. The fairseq extensions register at once if fairseq is loaded, as
under `--user-dir`, and otherwise as soon as it is.
"""

import importlib
import sys

from wmt17_plugin.compat.wmt17_startup import watch_fairseq_import

__all__ = ["register"]


def register() -> None:
    """Import fairseq, and register the model, criterion, scheduler and task. Safe to repeat."""
    importlib.import_module("fairseq")
    importlib.import_module("wmt17_plugin.extensions")


if "fairseq" in sys.modules:
    register()
else:
    watch_fairseq_import(then=register)
