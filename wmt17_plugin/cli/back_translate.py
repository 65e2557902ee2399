"""`wmt17 back-translate`, and `wmt17 forward-translate`, which has the same options."""

from copy import copy
from pathlib import Path
from typing import Any

import click

from wmt17_plugin.back_translation.request import Request
from wmt17_plugin.cli import options
from wmt17_plugin.environment.installer import require_environment
from wmt17_plugin.recipe.settings import BackTranslation, Decoding, Slurm
from wmt17_plugin.translation.user_plugin import import_fairseq

_FILE_OR_STDIN = options.Input(exists=True, dir_okay=False, allow_dash=True)


class _WithFairseqFlags(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """click would take the words after -- for more files."""
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["flags"] = tuple(args[end + 1 :])
        return super().parse_args(ctx, args[:end])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- FAIRSEQ-GENERATE FLAGS]"]


def _key(name: str, **how: Any) -> Any:
    """The option for a key of the recipe's [back_translation]."""
    key = BackTranslation.model_fields[name]
    kind = options.flag if key.annotation is bool else options.count
    return kind(f"--{name.replace('_', '-')}", help=f"{key.description}.", **how)


def _checkpoints(context: click.Context, option: click.Parameter, paths: str | None) -> Any:
    names = paths.split(":") if paths else ()
    return tuple(options.INPUT_FILE.convert(name, option, context) for name in names)


@click.command("back-translate", cls=_WithFairseqFlags)
@click.argument("files", metavar="FILE...", type=_FILE_OR_STDIN, nargs=-1, required=True)
@click.option("--model", type=options.MODEL, help="A model folder. The files are raw text.")
@click.option(
    "--path",
    "checkpoints",
    metavar="CHECKPOINT",
    callback=_checkpoints,
    help="Or a checkpoint; a.pt:b.pt is an ensemble. The files are in the data-bin's subwords.",
)
@click.option(
    "--data-bin", type=options.EXISTING_FOLDER, help="Yours, from which OUT/data-bin is made."
)
@click.option("-s", "--source-lang", metavar="LANG", help="The language of the files.")
@click.option("-t", "--target-lang", metavar="LANG", help="The language that the model writes.")
@options.out_option(help="The folder for results.")
@options.user_dir_option
@options.encoding_option
@_key("beam", show_default=str(BackTranslation().beam))
@_key("sampling")
@_key("sampling_topk")
@options.exact_option
@options.count("--batch-size", show_default=str(Decoding().batch_size), help="Lines.")
@options.decoding_precision_option(default="auto")
@options.seed_option(help="For sampling and noise.")
@_key("noise")
@_key("tag")
@click.option(
    "--tag-text",
    show_default="<s>, or in raw text one like <BT>",
    help="The tag, which is also noise's blank.",
)
@options.count("--max-length", default=250, help="Leave out pairs with more subwords.")
@options.flag("--known-only", help="Leave out pairs with an unknown subword.")
@options.flag("--keep-all", help="Keep every pair that can be trained on.")
@_key("chunk_size", default=BackTranslation().chunk_size)
@_key("shards")
@_key("shard_size", show_default="the data-bin's size")
@options.count(
    "--jobs",
    show_default=f"one for each GPU or else core; {Slurm().array_size} on Slurm",
    help="Chunks translated at once; the result is the same.",
)
@click.option("--engine", type=click.Choice(["local", "slurm"]), default="local", help="Where.")
@options.count("--slurm-cores", default=Slurm().cores, help="CPUs for each job.")
@options.repeatable("--slurm-option", "slurm_options", help="An sbatch option for every job.")
@options.repeatable(
    "--slurm-decoding-option",
    "slurm_decoding_options",
    help="One for the job array alone, such as --gres=gpu:1.",
)
@options.flag("--detach", help="Submit the jobs to Slurm, and return.")
@click.pass_context
def command(context: click.Context, /, files: tuple[Path, ...], **given: Any) -> None:
    """Turn monolingual text into training pairs, with any fairseq model.

    The text becomes the pairs' target, and its translation their source. They are written to
    OUT/synthetic.LANG. A FILE of - is stdin. A rerun goes on where the last one stopped.
    """
    paths = tuple(None if str(path) == "-" else path for path in files)
    is_forward = context.command is forward
    request = Request(paths, flags=context.meta["flags"], is_forward=is_forward, **given)
    require_environment()
    import_fairseq()
    from wmt17_plugin.back_translation import plan, run  # only now, since they load fairseq

    planned = plan.Plan(request)
    if not run.run(planned):
        click.echo(f"The last job writes {request.out}. Then run this again, to sum up.", err=True)
        return
    click.echo("\n".join(run.summary(planned)), err=True)
    if line := run.training_line(planned):
        pairs = "a student on the new" if is_forward else "on the real and the new"
        click.echo(f"To train {pairs} pairs, as the model was trained:", err=True)
        click.echo(line)


forward = copy(command)
forward.name = "forward-translate"
forward.help = """Distil a model: turn source text into pairs for a student to train on.

The text becomes the pairs' source, and its translation their target. All else is as in
back-translate, but OUT/data-bin trains on the new pairs alone.
"""
