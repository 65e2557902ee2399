"""`wmt17 install-fairseq`"""

import click

from wmt17_plugin.environment.installer import install_fairseq, is_needed


@click.command("install-fairseq")
def command() -> None:
    """Install fairseq into this environment, unless it is there."""
    if is_needed():
        install_fairseq()
    else:
        click.echo("fairseq is installed already.", err=True)
