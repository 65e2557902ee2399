"""`wmt17 step NAME …`: what the phase scripts call between their fairseq commands.

A step is a plain function, and its command line is its signature. The parameters before `/` are
arguments, the others are options, and what it returns is printed. The scripts start steps
hundreds of times, so only the module of the one that is called is imported.
"""

import inspect
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from types import NoneType
from typing import Any, get_args, get_origin

import click

_STEPS = {
    "copy-text-model": "recipe.user_models:copy_text_model",
    "drop-unseen-subwords": "text.learning:drop_unseen_subwords",
    "add-placeholders": "protect.placeholders:add_placeholders",
    "encode-pairs": "corpus.pairs:encode_pairs",
    "sample": "corpus.sampling:sample_chunks",
    "shard": "corpus.sampling:write_shards",
    "encode-source": "translation.generation:encode_source",
    "collect": "translation.generation:collect",
    "clean-pairs": "corpus.pairs:clean_pairs",
    "publish": "back_translation.out_folder:publish",
    "link-teacher": "recipe.phases.distill:link_teacher",
    "cores": "io.streaming:available_cores",
    "gpus": "workflow.machine:count_gpus",
    "repair": "optim.save_dir:repair_checkpoints",
    "prune": "optim.save_dir:prune",
    "epochs": "recipe.phases.trained:record_epochs",
    "export": "recipe.phases.trained:export_last_epochs",
    "adapt": "recipe.phases.trained:adapt_to_tests",
    "shortlist": "translation.shortlisting:add_shortlist_from_file",
    "search-flags": "translation.manifest:search_flags",
    "score": "recipe.phases.scoring:write_results",
    "job": "workflow.slurm.job:main",
}


class _Steps(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_STEPS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _STEPS:
            return None
        function = resolve_name(f"wmt17_plugin.{_STEPS[cmd_name]}")
        parameters = inspect.signature(function).parameters.values()

        def call(**given: Any) -> None:
            result = function(*(given[each.name] for each in parameters))
            for line in [result] if isinstance(result, str | int) else result or ():
                click.echo(line)

        options = [*map(_as_option, parameters)]
        return click.Command(cmd_name, params=options, callback=call, help=function.__doc__)


def _as_option(parameter: inspect.Parameter) -> click.Parameter:
    name, inner = parameter.name, get_args(parameter.annotation)
    kind = inner[0] if inner else parameter.annotation  # of a Sequence[…], or of … | None
    is_many = get_origin(parameter.annotation) is Sequence
    how: dict[str, Any] = {"type": click.Path(path_type=Path) if kind is Path else kind}
    if parameter.kind is parameter.POSITIONAL_ONLY:
        return click.Argument([name], nargs=-1 if is_many else 1, **how)
    if kind is bool:  # --name, or --name false
        how |= {"is_flag": False, "flag_value": True, "default": False}
    elif name == "languages":
        how |= {"nargs": 2, "required": True}
    elif parameter.default is not parameter.empty:
        how |= {"default": parameter.default, "multiple": is_many}
    else:
        how["required"] = NoneType not in inner
    return click.Option([f"--{name.replace('_', '-')}"], **how)


command = _Steps("step", help="Steps of the recipe's scripts.", hidden=True)
