"""The recipe's phases: a module for each section of the paper, and one for evaluation.

Each function here makes the `Stage` that runs the script of its name, in scripts/phases. `Plan`
calls most of them by name. A module that is listed below may also have

- `fine_tune(setup, start)`, which trains the model `start` further. These run in the list's order;
- `evaluate(setup, subject)`, which does something with every finished model;
- a class `Settings`, which becomes the config's section of the module's name;
- `check(config)`, which may refuse a config.

docs/development.md has an example.
"""

from importlib import import_module
from typing import Any

_NAMES = ("prepare", "parallel", "synthetic", "polish", "distill", "specialise", "evaluation")
MODULES = {name: import_module(f"{__name__}.{name}") for name in _NAMES}


def hooks(name: str) -> dict[str, Any]:
    """What the modules have of this name, by the module's name."""
    return {key: getattr(module, name) for key, module in MODULES.items() if hasattr(module, name)}
