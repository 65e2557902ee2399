"""interface.txt lists what users' programs may rely on. A line goes only with an upgrade step."""

import dataclasses
import inspect
from pathlib import Path

import click
from fairseq import models, registry, tasks
from support import lines_of, public_commands

import wmt17_plugin
from wmt17_plugin.plugin.command_line import own_options
from wmt17_plugin.recipe.config import Config, bundled_configs, by_key


def command_line():
    for path, command in public_commands():
        name = " ".join(("wmt17", *path))
        yield name
        for place, parameter in enumerate(command.params):
            default = parameter.to_info_dict()["default"]
            if isinstance(parameter, click.Argument):
                yield f"{name}: argument {place + 1}" + ", repeatable" * (parameter.nargs < 0)
                continue
            for flag in parameter.opts:
                has_default = isinstance(default, str | int | float | list | tuple)
                yield f"{name} {flag}" + f" = {default}" * has_default
                yield from (f"{name} {flag} {c}" for c in getattr(parameter.type, "choices", ()))
    yield from (f"wmt17 run {name}" for name in bundled_configs())


def fairseq_flags():
    wmt17_plugin.register()
    kinds = {kind: each["dataclass_registry"] for kind, each in registry.REGISTRIES.items()}
    kinds |= {"arch": models.MODEL_DATACLASS_REGISTRY, "task": tasks.TASK_DATACLASS_REGISTRY}
    for kind, configs in kinds.items():
        for name, config in configs.items():
            if config.__module__.startswith("wmt17_plugin"):
                for option in own_options(config):
                    kind_flag, flag = (each.replace("_", "-") for each in (kind, option.name))
                    yield f"fairseq --{kind_flag} {name} --{flag} = {option.default}"


def config_keys():
    for key, default in by_key(Config().model_dump()).items():
        yield f"config {key} = {default!r}"


def python_names():
    for name in wmt17_plugin.__all__:
        public = getattr(wmt17_plugin, name)
        yield f"python {name}"
        if dataclasses.is_dataclass(public):
            yield from (f"python {name}.{field.name}" for field in dataclasses.fields(public))
        for member, value in vars(public).items():
            if member == "__init__" and not dataclasses.is_dataclass(public):
                yield from parameters(name, value)
            elif not member.startswith("_"):
                yield f"python {name}.{member}"
                yield from parameters(f"{name}.{member}", value) if callable(value) else ()


def parameters(name, function):
    for place, each in enumerate(list(inspect.signature(function).parameters.values())[1:], 1):
        position = "by name" if each.kind == each.KEYWORD_ONLY else f"number {place}"
        default = "" if each.default is each.empty else f" = {each.default!r}"
        yield f"python {name}({each.name}{default}), {position}"


def interface():
    return {*command_line(), *fairseq_flags(), *config_keys(), *python_names()}


LISTED = set(lines_of(Path(__file__).with_name("interface.txt")))


def test_nothing_public_has_gone_or_changed_its_default():
    assert sorted(LISTED - interface()) == []


def test_everything_public_is_listed():
    assert sorted(interface() - LISTED) == []
