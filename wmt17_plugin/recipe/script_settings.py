"""A config's settings as the variables and flags that the scripts take."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict

from wmt17_plugin.recipe.config import Config


def common_settings(config: Config) -> dict[str, object]:
    """Those in no stage's record, which can change in mid-run."""
    training = config.training
    return {
        "save_interval_updates": training.save_interval_updates,
        "keep_checkpoints": training.keep_checkpoints,
        # These change which pairs meet in a batch, but not its size.
        "processes": training.processes,
        "nodes": training.nodes,
        # A runaway translation is cut off by the longest source in its batch.
        "decoding_batch_size": config.decoding.batch_size,
    }


def training_settings(config: Config) -> dict[str, object]:
    """What all training shares. Each phase has its own schedule."""
    training = config.training
    options = {
        "clip_norm": training.clip_norm,
        "label_smoothing": training.label_smoothing,
        "precision": training.precision,
        "seed": config.seed,
    }
    return {
        "model_flags": flags(asdict(config.model)),
        "training_flags": flags(options),
        "batch_size": training.batch_size,
    }


def search_flags(config: Config, beam: int | None = None) -> list[str]:
    overrides = {"precision": config.decoding.precision}  # or the training's would be used
    return flags({"beam": beam or config.decoding.beam, "model_overrides": overrides})


def seen_flags(digests: Iterable[str]) -> list[str]:
    return [f"--seen={digest}" for digest in digests]


def flags(options: Mapping[str, object]) -> list[str]:
    """Settings as the command-line flags of the same names."""
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in options.items()
        if value is not None and value is not False
    ]
