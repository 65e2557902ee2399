"""What the search's shortcuts save and cost, for one model folder and one text."""

import time
from pathlib import Path

import click
import torch
from tabulate import tabulate

from wmt17_plugin import Translator
from wmt17_plugin.scoring.scorer import Scorer
from wmt17_plugin.translation.manifest import Manifest
from wmt17_plugin.translation.user_files import read_sides

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_LINES_A_TURN = 500  # the machine's speed drifts, so the two searches take turns


@click.command()
@click.argument("model", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("source", type=_FILE)
@click.argument("reference", type=_FILE)
@click.option("--first", type=click.IntRange(1), help="Only so many lines.")
def main(model: Path, source: Path, reference: Path, first: int | None) -> None:
    """Translate SOURCE with and without --exact, on one thread and with --precision auto."""
    torch.set_num_threads(1)
    manifest = Manifest.load(model)
    lines, references = (x[:first] for x in read_sides([source, reference], manifest, "utf-8"))
    searches = {"exact": True, "default": False}
    translators = {k: Translator(model, precision="auto", exact=v) for k, v in searches.items()}
    found: dict[str, list[str]] = {name: [] for name in searches}
    seconds = dict.fromkeys(searches, 0.0)
    for translator in translators.values():
        translator.translate(lines[:8])  # which packs the weights
    for start in range(0, len(lines), _LINES_A_TURN):
        for name, translator in translators.items():
            began = time.process_time()
            found[name] += translator.translate(lines[start : start + _LINES_A_TURN])
            seconds[name] += time.process_time() - began
    scorer = Scorer(references, manifest.target_lang)
    rows = [
        [
            name,
            scorer.bleu(found[name]),
            len(lines) / seconds[name],
            seconds["exact"] / seconds[name],
            sum(a != b for a, b in zip(found[name], found["exact"], strict=True)),
        ]
        for name in searches
    ]
    headers = ["Search", "BLEU", "Lines a second", "Times as fast", "Lines that differ"]
    click.echo(tabulate(rows, headers, floatfmt=".2f"))


if __name__ == "__main__":
    main()
