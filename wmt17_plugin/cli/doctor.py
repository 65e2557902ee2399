"""`wmt17 doctor`"""

import logging
import sys
import warnings

import click

from wmt17_plugin.environment.diagnosis import diagnose


@click.command("doctor")
def command() -> None:
    """Print the versions, the hardware, and any problem with its cure."""
    logging.disable(logging.INFO)  # importing fairseq sets up a log on stdout
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = diagnose()
    logging.disable(logging.NOTSET)
    width = max(map(len, found.facts))
    for name, fact in found.facts.items():
        click.echo(f"{name:{width}}  {fact}")
    click.echo()
    for note in found.notes:
        click.echo(f"Note: {note}")
    for problem in found.problems:
        click.echo(f"Problem: {problem}")
    if found.problems:
        sys.exit(1)
    click.echo("No problem found.")
