"""python -m experiments.faithfulness.harm: how many right translations we spoil or drop."""

import math
import random
import re
from collections.abc import Iterator, Sequence
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from experiments.faithfulness import measures, replay
from wmt17_plugin.corpus.pairs import fault_of
from wmt17_plugin.io.lines import normalise, read_lines
from wmt17_plugin.protect.numbers import Numbers, have_other_numbers
from wmt17_plugin.protect.pipeline import Pipeline, Rules
from wmt17_plugin.text.learning import learn_text_model
from wmt17_plugin.text.model import TEXT_MODEL, TextModel
from wmt17_plugin.translation.translator import Translator

Pair = tuple[str, str]

MERGES = 4000
# The probabilities that a small model of everyday text gives its own subwords on tatoeba/valid:
# the 5th, 15th, … 95th percentiles. Their geometric mean is 0.5.
DECILES = (0.09, 0.21, 0.34, 0.48, 0.62, 0.74, 0.84, 0.9, 0.93, 0.96)
COLUMNS = ("lines", "altered, steady", "altered, uneven", "back-translation", "filter")


@click.group()
def main() -> None:
    pass


@main.command("replay")
@click.option("--data", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--skip", default=0, help="Leave out the first lines, on which rules were chosen.")
def replay_references(data: Path, skip: int) -> None:
    """NTREX's lines with digits, in each language to and from English."""
    files = {path.suffixes[0][1:]: path for path in sorted(data.glob("ntrex/news.*.gz"))}
    texts = {lang: list(map(normalise, read_lines(path))) for lang, path in files.items()}
    rows = []
    click.echo("\t".join(("", *COLUMNS)))
    for lang in sorted(texts.keys() - {"en"}):
        model = learn_text_model({each: texts[each] for each in ("en", lang)}, MERGES, [], True)
        for languages in (("en", lang), (lang, "en")):
            pairs = list(zip(*(texts[each][skip:] for each in languages), strict=True))
            rows.append(_harm(model, languages, [p for p in pairs if re.search(r"\d", "".join(p))]))
            _echo("-".join(languages), rows[-1])
    _echo("all", [sum(column) for column in zip(*rows, strict=True)])


def _echo(name: str, row: Sequence[int]) -> None:
    click.echo("\t".join([name, str(row[0]), *(f"{count / row[0]:.1%}" for count in row[1:])]))


def _harm(model: TextModel, languages: Pair, pairs: Sequence[Pair]) -> list[int]:
    """A line is left out if it is too long for one search, since its parts have no reference."""
    pipeline = Pipeline(model, languages, Rules(splits=False))
    read = {source: pipeline.prepare(source).sentences for source, _ in pairs}
    pairs = [(a, b) for a, b in dict(pairs).items() if len(read[a]) == 1 and read[a][0].variants]
    encoded = [[e.encode(x) for e, x in zip(pipeline.encoders, p, strict=True)] for p in pairs]
    draws, altered = random.Random(1), []
    steady = repeat(math.prod(DECILES) ** (1 / len(DECILES)))
    with TemporaryDirectory() as scratch:
        model.save(Path(scratch, TEXT_MODEL))
        replay.write_folder(Path(scratch, TEXT_MODEL), languages, Path(scratch, "model"))
        translator = Translator(Path(scratch, "model"), split=False, beam=1)
        for confidence in (steady, iter(lambda: draws.choice(DECILES), None)):
            for (source, _), (_, subwords) in zip(pairs, encoded, strict=True):
                script = list(zip([*subwords, "</s>"], confidence, strict=False))
                replay.SCRIPT[tuple(read[source][0].variants[0].subwords)] = script
            found = translator.translate(source for source, _ in pairs)
            altered.append(sum(a != b for a, (_, b) in zip(found, pairs, strict=True)))
    numbers = Numbers(*languages)
    dropped = sum(fault_of(b, a, languages[::-1]) == "other_numbers" for a, b in encoded)
    return [len(pairs), *altered, dropped, sum(have_other_numbers(*p, numbers) for p in pairs)]


@main.command("model")
@click.argument("model", type=click.Path(exists=True, path_type=Path))
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@click.argument("reference", type=click.Path(exists=True, path_type=Path))
def real_model(model: Path, source: Path, reference: Path) -> None:
    """A real model's lines with digits, with the checks of numbers and without."""
    pairs = zip(read_lines(source), read_lines(reference), strict=True)
    with_digits = [(normalise(a), normalise(b)) for a, b in pairs if re.search(r"\d", a + b)]
    for line in _compared(model, *zip(*with_digits, strict=True)):
        click.echo(line)


def _compared(model: Path, sources: Sequence[str], references: Sequence[str]) -> Iterator[str]:
    translator = Translator(model, split=False, exact=True)
    checked = translator.translate(sources)
    translator._pipeline._numbers = None
    own = translator.translate(sources)
    yield f"{len(sources)} lines, unchecked: {measures.scores(own, references)}"
    yield f"checked: {measures.scores(checked, references)}"
    for name, lines in (("unchecked", own), ("checked", checked)):
        count = sum(_digits(a) == _digits(b) for a, b in zip(lines, references, strict=True))
        yield f"{name}: {count} lines have the reference's digits"
    rows = zip(own, checked, references, strict=True)
    right = [(a, b) for a, b, reference in rows if _digits(a) == _digits(reference)]
    yield f"of those that had them unchecked, {sum(a != b for a, b in right)} are altered"


def _digits(line: str) -> list[int]:
    return sorted(map(int, re.findall(r"\d+", line)))


if __name__ == "__main__":
    main()
