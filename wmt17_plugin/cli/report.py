"""`wmt17 report`"""

from pathlib import Path

import click

from wmt17_plugin.cli import options
from wmt17_plugin.recipe.report import summary, write_report


def report_on(work: Path) -> None:
    if text := summary(write_report(work)):
        click.echo(f"\n{text}\n")
    click.echo(f"Report: {work / 'report' / 'report.md'}")
    if (work / "models").is_dir():
        click.echo(f"Models: {work / 'models'}")


@click.command("report")
@click.argument("work", type=options.FOLDER)
def command(work: Path) -> None:
    """Write WORK/report from the stages that have finished."""
    report_on(work)
