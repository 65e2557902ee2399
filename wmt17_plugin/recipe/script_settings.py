"""A config's settings as the variables and flags that the scripts take."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict

from wmt17_plugin.recipe.config import Config


def common_settings(config: Config) -> dict[str, object]:
    """Those in no stage's record, which can change in mid-run."""
    training = config.training
    averaged = training.average if training.average > 1 else 0  # needed again if it trains on
    return {
        "save_interval_updates": training.save_interval_updates,
        "keep_checkpoints": max(training.keep_checkpoints, averaged),
        "scored_directions": " ".join(config.directions),
        # These change which pairs meet in a batch, but not its size.
        "processes": training.processes,
        "nodes": training.nodes,
        # A runaway translation is cut off by the longest source in its batch.
        "decoding_batch_size": config.decoding.batch_size,
    }


def training_settings(config: Config, member: int) -> dict[str, object]:
    """What all training shares. Each phase has its own schedule."""
    training = config.training
    options = {
        "clip_norm": training.clip_norm,
        "label_smoothing": training.label_smoothing,
        "weight_decay": training.weight_decay or None,
        "precision": training.precision,
        "seed": config.seed + member - 1,
    }
    return {
        "model_flags": flags(asdict(config.model)),
        "optimizer": training.optimizer,
        "training_flags": flags(options),
        "batch_size": training.batch_size,
    }


def search_flags(config: Config) -> list[str]:
    return _generation(config, beam=config.decoding.beam, lenpen=config.decoding.length_penalty)


def back_translation_flags(config: Config) -> list[str]:
    options = config.back_translation
    if options.sampling:
        return _generation(config, beam=1, sampling=True, sampling_topk=options.sampling_topk)
    return _generation(config, beam=options.beam)


def tuning_flags(config: Config) -> list[str]:
    """For `wmt17 tune`, or none if the search is not tuned."""
    decoding = config.decoding
    if not (decoding.tune_beam or decoding.tune_length_penalty):
        return []
    penalties = decoding.tune_length_penalty or [decoding.length_penalty]
    return [
        *(f"--beam={beam}" for beam in decoding.tune_beam or [decoding.beam]),
        *(f"--length-penalty={penalty}" for penalty in penalties),
        f"--precision={decoding.precision}",
    ]


def augmenting_flags(config: Config, **more: bool) -> list[str]:
    chosen = flags({"uppercase": config.text.uppercase or None, **more})
    return [*chosen, f"--seed={config.seed}"] if chosen else []


def _generation(config: Config, **options: object) -> list[str]:
    overrides = {"precision": config.decoding.precision}  # or the training's would be used
    return flags(options | {"model_overrides": overrides})


def seen_flags(digests: Iterable[str]) -> list[str]:
    return [f"--seen={digest}" for digest in digests]


def flags(options: Mapping[str, object]) -> list[str]:
    """Settings as the command-line flags of the same names."""
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in options.items()
        if value is not None and value is not False
    ]
