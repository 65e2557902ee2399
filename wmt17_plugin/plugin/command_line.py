"""Our part of fairseq's command lines: declaring flags, and listing them in `--help`."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import Field, field, fields
from typing import Any

from fairseq import utils
from fairseq.models import MODEL_DATACLASS_REGISTRY
from fairseq.registry import REGISTRIES
from fairseq.tasks import TASK_DATACLASS_REGISTRY

from wmt17_plugin.errors import UserError
from wmt17_plugin.model.options import flag_name

_PRECISION = (
    "A checkpoint decodes in the precision that it was trained in. Choose another, for any "
    "architecture, with --model-overrides \"{'precision': 'int8'}\": fp32, bf16, int8 or auto."
)


def flag(default: object, help: str, **limits: float) -> Any:
    """A field of a fairseq config, of which fairseq makes a flag.

    The help gets the default. Where that is None, the help may instead end by saying in brackets
    what this means. The `limits` are for `check_limits`.
    """
    if default is not None or not help.endswith(")"):
        help += f" (default: {'none' if default is None else default})"
    return field(default=default, metadata={"help": help, **limits})


def add_our_flags(parser: ArgumentParser, arguments: Sequence[str]) -> None:
    """The parser will only print its help. A model's defaults are those of the `--arch` given."""
    parts = {}
    if parser.get_default("max_epoch") is None:  # not a training command
        parser.add_argument_group("wmt17_plugin: precision", _PRECISION)
    else:
        named = {argument.rpartition("=")[2] for argument in arguments}
        models = _ours("arch", MODEL_DATACLASS_REGISTRY)
        chosen = next((each for each in models if each.split()[1] in named), "--arch systran_lstm")
        parts = {chosen: models[chosen]}
        for kind in ("criterion", "optimizer", "lr_scheduler"):
            parts |= _ours(kind, REGISTRIES[kind]["dataclass_registry"])
        parts |= _ours("task", TASK_DATACLASS_REGISTRY)
    parts |= _ours("bpe", REGISTRIES["bpe"]["dataclass_registry"])
    listed: set[str] = set()  # two schedulers share the warm-up's flags
    for title, config in parts.items():
        group = parser.add_argument_group(f"wmt17_plugin: {title}")
        for option in (each for each in own_options(config) if each.name not in listed):
            listed.add(option.name)
            action = "store_true" if option.type is bool else "store"
            group.add_argument(flag_name(option.name), action=action, help=option.metadata["help"])


def own_options(config: type) -> Iterator["Field[Any]"]:
    """The config's flags that we declare, without those that it inherits from fairseq."""
    declared = {name for kind in config.__mro__ if _is_ours(kind) for name in kind.__annotations__}
    return (each for each in fields(config) if each.name in declared and "help" in each.metadata)


def _ours(kind: str, registry: Mapping[str, type]) -> dict[str, type]:
    """Our configs in one of fairseq's registries, by the words that choose them."""
    return {f"{flag_name(kind)} {name}": each for name, each in registry.items() if _is_ours(each)}


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("wmt17_plugin.")


def honour_num_shards(parsed: Namespace) -> None:
    """Only for fairseq-generate. The other commands start as many processes as their world size."""
    is_generate = hasattr(parsed, "beam") and not hasattr(parsed, "buffer_size")  # interactive's
    if is_generate and hasattr(parsed, "num_shards"):
        count, shard = parsed.num_shards, parsed.shard_id
        if not 0 <= shard < count:
            raise UserError(f"--shard-id counts from 0, and must be below --num-shards ({count}).")
        if count > 1:
            parsed.distributed_world_size, parsed.distributed_rank = count, shard


def import_second_plugin() -> None:
    """fairseq's commands take only one `--user-dir`, so the recipe names a user's in a variable."""
    if folder := os.environ.get("WMT17_USER_DIR"):
        utils.import_user_module(Namespace(user_dir=folder))
