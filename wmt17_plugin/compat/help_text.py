"""Our options, for the `--help` of fairseq's commands."""

from argparse import ArgumentParser
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import Field, fields
from typing import Any

from fairseq.models import MODEL_DATACLASS_REGISTRY
from fairseq.registry import REGISTRIES
from fairseq.tasks import TASK_DATACLASS_REGISTRY

_PRECISION = (
    "A systran_lstm checkpoint decodes in the precision that it was trained in. Choose another "
    "with --model-overrides \"{'precision': 'int8'}\": fp32, bf16, int8 or auto."
)


def add_our_options(parser: ArgumentParser, arguments: Sequence[str]) -> None:
    """To a parser that will only print its help. A model's defaults are those of its `--arch`."""
    parts = _ours("--bpe", REGISTRIES["bpe"]["dataclass_registry"])
    if parser.get_default("max_epoch") is None:
        parser.add_argument_group("wmt17_plugin: precision", _PRECISION)
    else:
        named = {argument.rpartition("=")[2] for argument in arguments}
        models = _ours("--arch", MODEL_DATACLASS_REGISTRY)
        chosen = [title for title in models if title.split()[1] in named] or list(models)
        parts = {
            **{title: models[title] for title in chosen[:1]},
            **_ours("--criterion", REGISTRIES["criterion"]["dataclass_registry"]),
            **_ours("--optimizer", REGISTRIES["optimizer"]["dataclass_registry"]),
            **_ours("--lr-scheduler", REGISTRIES["lr_scheduler"]["dataclass_registry"]),
            **_ours("--task", TASK_DATACLASS_REGISTRY),
            **parts,
        }
    for title, config in parts.items():
        group = parser.add_argument_group(f"wmt17_plugin: {title}")
        for option in own_options(config):
            action = "store_true" if option.type is bool else "store"
            flag = f"--{option.name.replace('_', '-')}"
            group.add_argument(flag, action=action, help=option.metadata["help"])


def own_options(config: type) -> Iterator["Field[Any]"]:
    """Those that we declare, without the ones that it inherits from fairseq or takes from there."""
    declared = {name for kind in config.__mro__ if _is_ours(kind) for name in kind.__annotations__}
    return (each for each in fields(config) if each.name in declared and "help" in each.metadata)


def _ours(flag: str, registry: Mapping[str, type]) -> dict[str, type]:
    return {f"{flag} {name}": config for name, config in registry.items() if _is_ours(config)}


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("wmt17_plugin.")
