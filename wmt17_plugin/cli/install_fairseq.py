"""`wmt17 install-fairseq`"""

import click

from wmt17_plugin.environment.installer import install_fairseq


@click.command("install-fairseq")
def command() -> None:
    """Install fairseq into this environment, unless it is there."""
    if not install_fairseq():
        click.echo("fairseq is installed already.", err=True)
