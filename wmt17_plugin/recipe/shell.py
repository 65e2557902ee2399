"""Settings as the variables and flags that the scripts take."""

import shlex
from collections.abc import Mapping


def flags(options: Mapping[str, object]) -> list[str]:
    """The command-line flags of the same names. None and False give no flag."""
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in options.items()
        if value is not None and value is not False
    ]


def generation_flags(precision: str, **options: object) -> list[str]:
    """For fairseq-generate, which would otherwise keep the precision of the training."""
    return flags(options | {"model_overrides": {"precision": precision}})


def augmenting_flags(uppercase: float, seed: int, **more: bool) -> list[str]:
    """For `wmt17 step encode-pairs`."""
    chosen = flags({"uppercase": uppercase or None, **more})
    return [*chosen, f"--seed={seed}"] if chosen else []


def variables(settings: Mapping[str, object]) -> str:
    """Bash assignments, quoted so that no value can run."""
    return "".join(f"{name}={_quoted(value)}\n" for name, value in settings.items())


def _quoted(value: object) -> str:
    if isinstance(value, bool):  # the commands of these names, for `if $setting`
        return str(value).lower()
    if isinstance(value, list | tuple):
        return f"({' '.join(map(_quoted, value))})"
    return shlex.quote("" if value is None else str(value))
