"""`scripts/dev/ablate.sh`"""

from dataclasses import asdict
from pathlib import Path

import click

from experiments.ablations.experiments import EXPERIMENTS
from experiments.ablations.findings import as_table
from experiments.ablations.lab import CORPORA, Lab
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import write_json

FORMAT_VERSION = 1
_LISTED = "\n".join(f"{name}: {each.__doc__}" for name, each in EXPERIMENTS.items())


@click.command(epilog=f"\b\n{_LISTED}", context_settings={"show_default": True})
@click.argument("name", type=click.Choice(list(EXPERIMENTS)))
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    required=True,
    help="The real text, laid out as experiments/README.md says.",
)
@click.option(
    "--work",
    type=click.Path(file_okay=False, path_type=Path),
    default="work/ablations",
    help="The experiments share models through it.",
)
@click.option(
    "--corpus",
    "corpora",
    type=click.Choice(CORPORA),
    multiple=True,
    default=CORPORA,
    help="Run only this corpus's part.",
)
@click.option("--set", "overrides", metavar="KEY=VALUE", multiple=True, help="For every run.")
def main(
    name: str, data: Path, work: Path, corpora: tuple[str, ...], overrides: tuple[str, ...]
) -> None:
    """Run one experiment, print its table, and write its figures to WORK/NAME[-CORPUS].json."""
    try:
        findings = list(EXPERIMENTS[name](Lab(data, work, overrides, corpora)))
    except (UserError, OSError) as error:
        raise click.ClickException(str(error)) from None
    rows = [asdict(each) | {"verdict": each.verdict} for each in findings]
    stem = name if set(corpora) == set(CORPORA) else f"{name}-{corpora[0]}"
    write_json(work / f"{stem}.json", {"overrides": overrides, "findings": rows}, FORMAT_VERSION)
    click.echo(as_table(findings))


main(prog_name="scripts/dev/ablate.sh")
