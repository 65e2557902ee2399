"""`wmt17 select`"""

from pathlib import Path
from typing import Any

import click

from wmt17_plugin.cli import options
from wmt17_plugin.selection.files import select_lines
from wmt17_plugin.selection.moore_lewis import DEFAULT_ORDER, Domain


@click.command("select")
@options.files_argument
@options.input_file("--in-domain", help="Text like what you want to select.")
@click.option("--top", type=float, required=True, help="A count of lines, or a fraction below 1.")
@options.out_option(help="Folder for the chosen lines.")
@click.option("--scores", type=options.OUTPUT_FILE, help="Keep the scores here, and reuse them.")
@click.option(
    "--text-model", type=options.INPUT_FOLDER, help="Rank raw text by this model's subwords."
)
@options.repeatable(
    "--lang",
    "langs",
    help="The first file's language. Repeat for the next files', if they hold several.",
)
@options.input_file("--in-domain-lm", help="Your own ARPA or binary model.")
@options.input_file("--general-lm", help="Your own ARPA or binary model.")
@click.option("--order", default=DEFAULT_ORDER, help="Order of the n-gram models.")
@click.option("--seed", default=1, help="Seed of the general model's sample.")
@options.encoding_option
@options.workers_option
def command(out: Path, langs: tuple[str, ...], in_domain: Path | None, **settings: Any) -> None:
    """Choose the lines closest to a domain (Moore-Lewis).

    Ranks by the first of the line-aligned FILES, and writes each one's chosen lines into --out.
    """
    names = ("in_domain_lm", "general_lm", "order", "seed", "encoding")
    ranking = {name: settings.pop(name) for name in names}
    domain = Domain(in_domain, lang=langs[0] if langs else None, **ranking)
    writes = options.command_files().writes
    chosen, total = select_lines(langs=langs, domain=domain, out=out, on_output=writes, **settings)
    click.echo(f"{out}: {chosen} of {total} lines", err=True)
