"""Our part of fairseq's commands: our flags in their `--help`, and our errors as one line."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import Field, field, fields
from typing import Any

from fairseq import options, utils
from fairseq.models import MODEL_DATACLASS_REGISTRY
from fairseq.registry import REGISTRIES
from fairseq.tasks import TASK_DATACLASS_REGISTRY

from wmt17_plugin.compat.patching import replaces
from wmt17_plugin.errors import UserError

_PRECISION = (
    "A checkpoint decodes in the precision that it was trained in. Choose another, for any "
    "architecture, with --model-overrides \"{'precision': 'int8'}\": fp32, bf16, int8 or auto."
)


if "fairseq_cli.hydra_train" in sys.modules:  # or hydra would print our errors itself
    os.environ.setdefault("HYDRA_FULL_ERROR", "1")


def flag(default: object, help: str) -> Any:
    """A field of a fairseq config, of which fairseq makes a flag."""
    return field(default=default, metadata={"help": help})


@replaces(sys, "excepthook")
def _print_without_traceback(stock: Any, kind: type, error: BaseException, trace: Any) -> None:
    """fairseq's commands catch nothing, and its trainer wraps any error met in a checkpoint."""
    ours = next((e for e in (error, error.__context__) if isinstance(e, UserError)), None)
    if ours is None:
        stock(kind, error, trace)
    else:
        print(f"Error: {ours}", file=sys.stderr)


@replaces(options, "parse_args_and_arch")
def _list_our_flags(stock: Any, parser: Any, input_args: Any = None, *args: Any, **kw: Any) -> Any:
    """fairseq prints its help before it has added the options of any model, task or scheduler."""
    arguments = sys.argv[1:] if input_args is None else input_args
    if parser.add_help and {"-h", "--help"} & set(arguments):
        _add_our_flags(parser, arguments)
    return stock(parser, input_args, *args, **kw)


def _add_our_flags(parser: ArgumentParser, arguments: Sequence[str]) -> None:
    """The parser will only print its help. A model's defaults are those of the `--arch` given."""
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
    listed: set[str] = set()  # two schedulers share the warm-up's flags
    for title, config in parts.items():
        group = parser.add_argument_group(f"wmt17_plugin: {title}")
        for option in (each for each in own_options(config) if each.name not in listed):
            listed.add(option.name)
            action = "store_true" if option.type is bool else "store"
            name = f"--{option.name.replace('_', '-')}"
            group.add_argument(name, action=action, help=option.metadata["help"])


def own_options(config: type) -> Iterator["Field[Any]"]:
    """The config's flags that we declare, without those that it inherits from fairseq."""
    declared = {name for kind in config.__mro__ if _is_ours(kind) for name in kind.__annotations__}
    return (each for each in fields(config) if each.name in declared and "help" in each.metadata)


def _ours(selector: str, registry: Mapping[str, type]) -> dict[str, type]:
    return {f"{selector} {name}": config for name, config in registry.items() if _is_ours(config)}


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("wmt17_plugin.")


# A second plugin beside ours, since fairseq's commands take only one `--user-dir`.
#
# The recipe names its `model.user_dir` in WMT17_USER_DIR, which reaches every process of a stage.


VARIABLE = "WMT17_USER_DIR"


def import_from_environment() -> None:
    if folder := os.environ.get(VARIABLE):
        utils.import_user_module(Namespace(user_dir=folder))
