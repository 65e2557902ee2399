"""`wmt17 report`"""

from pathlib import Path

import click

from wmt17_plugin.cli import options
from wmt17_plugin.report.writing import REPORT, write_comparison, write_report


def report_on(work: Path) -> None:
    click.echo("\n".join(write_report(work, work / REPORT)))


@click.command("report")
@click.argument("work", type=options.INPUT_FOLDER)
@click.argument("other", type=options.INPUT_FOLDER, required=False)
@click.option(
    "--out", type=options.OUTPUT_FOLDER, show_default="WORK/report", help="Where to write."
)
def command(work: Path, other: Path | None, out: Path | None) -> None:
    """Write the report of a run, finished or not. Given an OTHER run, set the two side by side."""
    out = out or work / REPORT
    click.echo(
        "\n".join(write_comparison([work, other], out) if other else write_report(work, out))
    )
