"""`wmt17 run`"""

import shlex
from pathlib import Path

import click

from wmt17_plugin.cli import options
from wmt17_plugin.cli.report import report_on
from wmt17_plugin.recipe.layout import PHASES
from wmt17_plugin.recipe.run import Run
from wmt17_plugin.report.writing import REPORT, RUN_FILES, report_folder


@click.command("run")
@click.argument("config")
@click.option(
    "--work", type=options.OUTPUT_FOLDER, show_default="work/NAME", help="The run's folder."
)
@click.option(
    "--data",
    type=options.Input(exists=True, file_okay=False),
    help="The folder that the config's paths are relative to.",
)
@click.option("--set", "overrides", metavar="KEY=VALUE", multiple=True, help="Change a setting.")
@click.option("--until", type=click.Choice(PHASES), default=PHASES[-1], help="Stop there.")
@click.option(
    "--from",
    "forced",
    metavar="STAGE",
    multiple=True,
    help="Run this stage again, and all that needs it: parallel.en-de, or parallel for each.",
)
@click.option("--dry-run", is_flag=True, help="Check the config, and print the plan and its needs.")
@click.option(
    "--skip-checks",
    is_flag=True,
    help="Start even if disk or memory looks too small, or the model cannot run on this CPU.",
)
@click.option("--detach", is_flag=True, help="With engine=slurm: submit the jobs, and return.")
def command(
    config: str,
    work: Path | None,
    data: Path | None,
    overrides: tuple[str, ...],
    until: str,
    forced: tuple[str, ...],
    dry_run: bool,
    skip_checks: bool,
    detach: bool,
) -> None:
    """Run the recipe, from raw text to trained and scored models.

    CONFIG is a TOML file, or a bundled one: demo, multi30k, multi30k-best, multi30k-transformer,
    news-small, wmt17 or wmt17-best. A rerun goes on where the last one stopped.
    """
    run = Run(config, overrides, work, data, until, forced, not skip_checks)
    if dry_run:
        click.echo("\n".join(run.describe()))
        return
    report_folder(run.work / REPORT).require_free(RUN_FILES)  # now, and not after weeks
    run.execute(detach)
    if detach:
        folder = shlex.quote(str(run.work))
        click.echo(f"The last job writes the report. Until then: wmt17 report {folder}")
    else:
        report_on(run.work)
