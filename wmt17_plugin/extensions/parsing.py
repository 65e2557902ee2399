"""fairseq's own parsers, asked what flags mean and which would give a checkpoint's options."""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, NoReturn

from fairseq import models, options, registry, tasks
from fairseq.dataclass.configs import OptimizationConfig

from wmt17_plugin.errors import UserError

_SHARED = (
    *(each.name for each in fields(OptimizationConfig)),
    *("max_tokens", "batch_size", "required_batch_size_multiple", "fp16", "amp"),
    *("patience", "skip_invalid_size_inputs_valid_test"),
    *("best_checkpoint_metric", "maximize_best_checkpoint_metric"),
)
_PARTS = ("criterion", "optimizer", "lr_scheduler")
# These belong to the direction or the data, and not to the way of training.
_OF_THE_DATA = ("_lang", "_path", "upsample_primary", "load_alignments")
_OUR_TASKS = ("moore_lewis", "translation_by_sentence")


def is_known_architecture(name: str) -> bool:
    return name in models.ARCH_MODEL_REGISTRY


def parse_generation_flags(flags: Sequence[str]) -> argparse.Namespace:
    return parse(options.get_generation_parser(), flags)


def unknown_parts(saved: Mapping[str, Any]) -> dict[str, str]:
    """The task, criterion, optimizer or scheduler that came from a plugin which is not loaded."""
    known = {kind: registry.REGISTRIES[kind]["registry"] for kind in _PARTS}
    known["task"] = {*tasks.TASK_REGISTRY, *_OUR_TASKS}
    return {kind: name for kind in known if (name := saved.get(kind)) and name not in known[kind]}


def training_flags(saved: Mapping[str, Any]) -> list[str]:
    """Those that train a model as the one with the `saved` options was, on any data."""
    if not _has_its_metric(saved):
        saved = {**saved, "best_checkpoint_metric": None, "maximize_best_checkpoint_metric": None}
    chosen = {"arch": saved["arch"]}
    if saved.get("task") in tasks.TASK_REGISTRY.keys() - {"translation", *_OUR_TASKS}:
        chosen["task"] = saved["task"]
    for kind in _PARTS:
        if saved.get(kind) in registry.REGISTRIES[kind]["registry"]:
            chosen[kind] = saved[kind]
    flags = {name: f"--{name.replace('_', '-')}={value}" for name, value in chosen.items()}
    general = {action.dest for action in options.get_training_parser()._actions} - {*_SHARED}
    while True:  # one flag may move another's default, as the encoder's width does the decoder's
        parser = options.get_training_parser()
        parsed = parse(parser, list(flags.values()))
        differing = {
            action.dest: _flag(action, value)
            for action in parser._actions
            if action.option_strings
            and action.dest not in {*general, *flags}
            and not action.dest.endswith(_OF_THE_DATA)
            and (value := saved.get(action.dest)) is not None
            and _text(value) != _text(getattr(parsed, action.dest, None))
            and (action.nargs != 0 or value == action.const)
        }
        if not differing:
            return list(flags.values())
        flags |= differing


def _has_its_metric(saved: Mapping[str, Any]) -> bool:
    """Whether validation still reports it, without the parts that are left out."""
    metric = saved.get("best_checkpoint_metric")
    is_stock = metric in ("loss", "ppl") or (metric == "bleu" and bool(saved.get("eval_bleu")))
    return is_stock or not unknown_parts(saved).keys() & {"task", "criterion"}


def _flag(action: argparse.Action, value: object) -> str:
    name = max(action.option_strings, key=lambda each: each[2:].replace("-", "_") == action.dest)
    return name if action.nargs == 0 else f"{name}={_text(value)}"


def _text(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def parse(parser: argparse.ArgumentParser, flags: Sequence[str]) -> argparse.Namespace:
    def refuse(message: str) -> NoReturn:
        raise UserError(message)

    parser.error = refuse  # type: ignore[method-assign]
    parsed: argparse.Namespace = options.parse_args_and_arch(parser, ["data-bin", *flags])
    return parsed
