"""python -m experiments.adaptation MODEL DOMAIN --data DATA: what `wmt17 adapt` gains and loses."""

import subprocess
import sys
import time
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click

from experiments.faithfulness.measures import scores
from wmt17_plugin import Translator
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.storage import write_lines
from wmt17_plugin.translation.manifest import Manifest


class Lines(NamedTuple):
    name: str
    start: int = 0
    stop: int | None = None
    step: int = 1


class Domain(NamedTuple):
    pairs: Lines
    unseen: Lines
    other: Lines  # of the domain that the model was trained on


_EVERYDAY, _CAPTIONS = "tatoeba/test", "multi30k/test_2016_flickr"
_NEWS = "news-commentary/train"
_SPREAD = 79  # tatoeba/train is sorted by length: this takes 2,000 lines from all over it
REPORTED = {
    "captions": Domain(
        Lines("multi30k/train"), Lines(_CAPTIONS, 0, 500), Lines(_EVERYDAY, 0, 1000)
    ),
    "news": Domain(Lines(_NEWS, 0, 8000), Lines(_NEWS, 15_000, 15_500), Lines(_EVERYDAY, 0, 1000)),
    "help": Domain(
        Lines("tagged/dev", 0, 700), Lines("tagged/dev", 700), Lines(_EVERYDAY, 0, 1000)
    ),
    "everyday": Domain(
        Lines("tatoeba/train", 0, None, _SPREAD), Lines(_EVERYDAY, 0, 500), Lines(_CAPTIONS)
    ),
}
TUNING = {
    "captions": Domain(
        Lines("multi30k/train", 20_000), Lines("multi30k/val", 0, 500), Lines("tatoeba/valid")
    ),
    "everyday": Domain(
        Lines("tatoeba/train", 40, None, _SPREAD),
        Lines("tatoeba/valid", 0, 500),
        Lines("multi30k/val"),
    ),
}


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("model", type=click.Path(exists=True, path_type=Path))
@click.argument("domain", type=click.Choice(list(REPORTED)))
@click.argument("adapt_options", nargs=-1, type=click.UNPROCESSED)
@click.option("--data", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--pairs", type=int, help="By default none: it adapts to the unseen source alone.")
@click.option("--tuning", is_flag=True, help="Take the sets on which choices may be made.")
def main(
    model: Path,
    domain: str,
    adapt_options: tuple[str, ...],
    data: Path,
    pairs: int | None,
    tuning: bool,
) -> None:
    if tuning and domain not in TUNING:
        raise click.UsageError(f"Only {' and '.join(TUNING)} have sets for tuning.")
    sets, manifest = (TUNING if tuning else REPORTED)[domain], Manifest.load(model)

    def sides(lines: Lines) -> list[list[str]]:
        languages = manifest.source_lang, manifest.target_lang
        files = (data / f"{lines.name}.{lang}.gz" for lang in languages)
        return [
            list(islice(read_lines(file), lines.start, lines.stop, lines.step)) for file in files
        ]

    given = [side[:pairs] for side in sides(sets.pairs)] if pairs else sides(sets.unseen)[:1]
    with TemporaryDirectory() as scratch:
        adapted, options = Path(scratch, "adapted"), list(adapt_options)
        for option, lines in zip(("source", "target"), given, strict=False):
            write_lines(Path(scratch, option), lines)
            options += [f"--{option}", str(Path(scratch, option))]
        command = [sys.executable, "-m", "wmt17_plugin", "adapt", model, "--out", adapted]
        started = time.monotonic()
        if subprocess.run([*map(str, command), *options], check=False).returncode:
            raise click.ClickException("wmt17 adapt failed, for the reason above.")
        click.echo(f"{len(given[0])} lines took {time.monotonic() - started:.0f} s")
        translators = Translator(model, exact=True), Translator(adapted, exact=True)
        for name, text in (("unseen", sets.unseen), ("other", sets.other)):
            sources, references = sides(text)
            before, after = (scores(each.translate(sources), references) for each in translators)
            click.echo(f"{name} ({text.name}): {before} → {after}")


if __name__ == "__main__":
    main()
