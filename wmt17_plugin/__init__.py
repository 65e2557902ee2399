"""SYSTRAN's WMT17 system as a fairseq plugin.

The paper (Deng et al., 2017) is here:

    2      The network                  model/
    3.1    Corpora and subwords         text/, recipe/phases/prepare.py
    3.2.1  Training on parallel data    plugin/plateau_decay.py, recipe/phases/parallel.py
    3.2.2  Synthetic data, selection    recipe/phases/synthetic.py, selection/, plugin/tasks.py
    3.2.3  Hyper-specialisation         recipe/phases/specialise.py

Importing this package is cheap. The fairseq extensions register at once if fairseq is loaded, as
under `--user-dir`, and otherwise as soon as it is.
"""

import importlib
import sys
from typing import TYPE_CHECKING

from wmt17_plugin.compat.wmt17_startup import watch_fairseq_import
from wmt17_plugin.errors import UserError

if TYPE_CHECKING:
    from wmt17_plugin.translation.translator import Translation, Translator

__all__ = ["Translation", "Translator", "UserError", "register"]


def __getattr__(name: str) -> object:
    if name in ("Translation", "Translator"):  # they are slow to import
        return getattr(importlib.import_module("wmt17_plugin.translation.translator"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def register() -> None:
    """Import fairseq, and register the model and our other parts with it. Safe to repeat."""
    importlib.import_module("fairseq")
    importlib.import_module("wmt17_plugin.plugin")


if "fairseq" in sys.modules:
    register()
else:
    watch_fairseq_import(then=register)
