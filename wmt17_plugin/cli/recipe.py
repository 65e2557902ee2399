"""The commands of the recipe: init, run and report."""

import shlex
from pathlib import Path
from typing import Any

import click

from wmt17_plugin.cli import options
from wmt17_plugin.recipe.init.run import first_settings, write_config
from wmt17_plugin.recipe.layout import PHASES
from wmt17_plugin.recipe.run import Run
from wmt17_plugin.report import writing


def _positive(_context: click.Context, _option: click.Parameter, hours: float) -> float:
    if not 0 < hours < 100_000:
        raise click.BadParameter("give a number above 0, such as 0.5 or 12.")
    return hours


@click.command("init")
@click.argument("corpora", metavar="CORPUS...", nargs=-1, required=True)
@click.option(
    "--languages", nargs=2, metavar="SRC TGT", required=True, help="The direction to translate."
)
@options.repeatable(
    "--monolingual",
    nargs=2,
    metavar="LANG FILE",
    help="Target text to back-translate, or source text for --student. Repeat for each file.",
)
@options.repeatable("--test", "tests", metavar="CORPUS", help="A test set to score on. Repeatable.")
@click.option("--hours", default=2.0, callback=_positive, help="How long the run may take.")
@options.flag("--student", help="In that time, also distil a fast student.")
@click.option(
    "--gpus",
    type=click.IntRange(min=1, max=64),
    show_default="this machine's",
    help="Plan for so many GPUs, such as a cluster's.",
)
@options.encoding_option
@options.flag("--skip-checks", help="Accept a corpus that looks broken.")
@click.option(
    "-o", "--output", type=options.OUTPUT_FILE, required=True, help="The config to write."
)
def init(hours: float, gpus: int | None, output: Path, **text_options: Any) -> None:
    """Write a config that suits a corpus, this machine and the time that you have.

    CORPUS is a name with {lang} in it, such as train.{lang}.gz, or one file that holds both
    languages, such as memory.tmx.
    """
    start = first_settings(**text_options)
    click.echo("\n".join(write_config(start, hours, gpus, output, options.command_files().reads)))
    click.echo(f"Next: wmt17 run {shlex.quote(str(output))}")


@click.command("report")
@click.argument("work", type=options.INPUT_FOLDER)
@click.argument("others", metavar="[OTHER]...", type=options.INPUT_FOLDER, nargs=-1)
@options.out_option(required=False, show_default="WORK/report", help="Where to write.")
def report(work: Path, others: tuple[Path, ...], out: Path | None) -> None:
    """Write the report of a run, finished or not. Given OTHER runs, compare them with it."""
    out = out or work / writing.REPORT
    if others:
        click.echo(writing.write_comparison([work, *others], out))
    else:
        click.echo(writing.write_report(work, out))


@click.command("run")
@click.argument("config")
@click.option(
    "--work", type=options.OUTPUT_FOLDER, show_default="work/NAME", help="The run's folder."
)
@click.option(
    "--data",
    type=options.EXISTING_FOLDER,
    help="The folder that the config's paths are relative to.",
)
@options.repeatable("--set", "overrides", metavar="KEY=VALUE", help="Change a setting.")
@click.option("--until", type=click.Choice(PHASES), default=PHASES[-1], help="Stop there.")
@options.repeatable(
    "--from",
    "forced",
    metavar="STAGE",
    help="Run this stage again, and all that needs it: parallel.en-de, or parallel for each.",
)
@options.flag("--dry-run", help="Check the config, and print the plan and its needs.")
@options.flag(
    "--skip-checks",
    help="Start even if disk or memory looks too small, or the model cannot run on this CPU.",
)
@options.flag("--detach", help="With engine=slurm: submit the jobs, and return.")
def run(config: str, dry_run: bool, skip_checks: bool, detach: bool, **settings: Any) -> None:
    """Run the recipe, from raw text to trained and scored models.

    CONFIG is a TOML file, or a bundled one: demo, multi30k, multi30k-best, multi30k-transformer,
    news-small, wmt17 or wmt17-best. A rerun goes on where the last one stopped.
    """
    run = Run(config, checks=not skip_checks, **settings)
    if dry_run:
        click.echo("\n".join(run.describe()))
        return
    out = run.work / writing.REPORT
    writing.report_folder(out).require_free(writing.RUN_FILES)  # now, and not after weeks
    run.execute(detach)
    if detach:
        folder = shlex.quote(str(run.work))
        click.echo(f"The last job writes the report. Until then: wmt17 report {folder}")
    else:
        click.echo(writing.write_report(run.work, out))
