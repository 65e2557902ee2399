"""`wmt17 report`"""

from pathlib import Path

import click

from wmt17_plugin.cli import options
from wmt17_plugin.report.writing import REPORT


def report_on(work: Path, out: Path | None = None) -> None:
    from wmt17_plugin.report.writing import write_report

    out = out or work / REPORT
    text, advice = write_report(work, out)
    if text:
        click.echo(f"\n{text}\n")
    click.echo(f"Report: {out / 'report.html'}")
    if (work / "models").is_dir():
        click.echo(f"Models: {work / 'models'}")
    if advice:
        click.echo("\n".join(["", *advice]))


@click.command("report")
@click.argument("work", type=options.INPUT_FOLDER)
@click.argument("other", type=options.INPUT_FOLDER, required=False)
@click.option(
    "--out", type=options.OUTPUT_FOLDER, show_default="WORK/report", help="Where to write."
)
def command(work: Path, other: Path | None, out: Path | None) -> None:
    """Write the report of a run, finished or not. Given an OTHER run, set the two side by side."""
    if other is None:
        report_on(work, out)
        return

    from wmt17_plugin.report.writing import write_comparison

    out = out or work / REPORT
    if text := write_comparison([work, other], out):
        click.echo(f"{text}\n")
    click.echo(f"Comparison: {out / 'comparison.html'}")
