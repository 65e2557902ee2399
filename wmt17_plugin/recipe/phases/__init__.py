"""The recipe's phases. Each is a module here, beside its script in scripts/phases.

A module has one function that makes its `Stage`. That gets just what its parameters name: sections
or keys of the config, and what `Plan` adds, such as `run` and `corpora`. The function is called

- `fine_tune`, if the phase trains the model `start` further. These run in the list's order;
- `evaluate`, if it does something with every finished model, `subject`;
- `plan`, if `Plan` itself puts the phase in its place.

A class `Settings` becomes the config's section of the module's name, and a function `check` may
refuse a config. docs/development.md has an example.
"""

from importlib import import_module

_NAMES = (
    "prepare",
    "statistics",
    "prepare_tests",
    "parallel",
    "sample",
    "back_translate",
    "prepare_synthetic",
    "shards",
    "synthetic",
    "polish",
    "specialise",
    "ensemble",
    "tune",
    "score",
    "shortlist",
)
MODULES = {name: import_module(f"{__name__}.{name}") for name in _NAMES}
