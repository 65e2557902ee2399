"""python -m experiments.faithfulness MODEL --data DATA: for a model between English and German."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from string import capwords

import click

from experiments.faithfulness import measures
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.streaming import chunks
from wmt17_plugin.translation.translator import Translator

PARTS = ("sentences", "typography", "news", "numbers", "tags", "terms")


class Measuring:
    def __init__(self, model: Path, data: Path, count: int | None, is_tuning: bool) -> None:
        self._model, self._data, self._count, self._is_tuning = model, data, count, is_tuning
        self._translator = Translator(model, exact=True)

    def sentences(self) -> Iterator[str]:
        sources, references = self._pair("tatoeba/valid" if self._is_tuning else "tatoeba/test")
        alone = self._translator.translate(sources)
        yield f"one by one: {measures.scores(alone, references)}"
        sources, alone, references = (
            list(map(" ".join, chunks(lines, 5))) for lines in (sources, alone, references)
        )
        yield f"the same, joined by fives: {measures.scores(alone, references)}"
        yield f"five to a line: {measures.scores(self._translator.translate(sources), references)}"

    def news(self) -> Iterator[str]:
        sources, references = self._pair(f"newstest/newstest{2016 if self._is_tuning else 2017}")
        lines = self._translator.translate(sources)
        yield measures.scores(lines, references)
        yield measures.numbers(sources, lines)
        yield measures.loops(sources, lines)

    def numbers(self) -> Iterator[str]:
        """Only the lines with digits, but of several years, since few have a sign or a unit."""
        years = (
            (2008, 2010, 2012, 2016) if self._is_tuning else (2009, 2011, 2013, 2014, 2015, 2017)
        )
        rows = (
            row
            for year in years
            for row in zip(*self._pair(f"newstest/newstest{year}"), strict=True)
        )
        sources, references = zip(
            *(row for row in rows if any(map(str.isdigit, row[0]))), strict=True
        )
        lines = Translator(self._model).translate(sources)
        yield f"{len(lines)} lines: {measures.scores(lines, references)}"
        yield measures.numbers(sources, lines)
        yield measures.expressions(sources, lines)

    def typography(self) -> Iterator[str]:
        sources, references = self._pair("tatoeba/valid" if self._is_tuning else "tatoeba/test")
        plain = self._translator.translate(sources)
        pairs = [
            (a.replace("'", "’"), b) for a, b in zip(sources, plain, strict=True) if "n't" in a
        ]
        curly = self._translator.translate(a for a, _ in pairs)
        same = sum(found == b for found, (_, b) in zip(curly, pairs, strict=True))
        yield f"{same} of {len(pairs)} lines with n’t are translated as with n't"
        yield f"plain: {measures.scores(plain, references)}"
        titles = self._translator.translate(map(capwords, sources))
        yield f"Title Case: {measures.scores(titles, references)}"
        capitals = self._translator.translate(map(str.upper, sources))
        for name, lines in (("plain", map(str.upper, plain)), ("capitals", capitals)):
            wanted = [line.upper() for line in references]
            yield f"{name}, scored in capitals: {measures.scores(list(lines), wanted)}"

    def tags(self) -> Iterator[str]:
        rows = zip(*self._pair("tagged/dev"), strict=True)
        sources, references = zip(
            *(row for row in rows if measures.TAG.search(row[0])), strict=True
        )
        lines = self._translator.translate(sources)
        yield measures.tags(sources, lines, references)
        bare, stripped, wanted = (
            [measures.TAG.sub("", line) for line in side] for side in (sources, lines, references)
        )
        yield f"their words: {measures.scores(stripped, wanted)}"
        yield f"given without tags: {measures.scores(self._translator.translate(bare), wanted)}"

    def terms(self) -> Iterator[str]:
        sources, references = self._pair("terminology/iate")
        rows = (
            line.split("\t") for line in read_lines(self._data / "terminology/iate.terms.tsv.gz")
        )
        pairs = [(en, de) if self._translator.source_lang == "en" else (de, en) for en, de in rows]
        for name, translator in (
            ("without the glossary", self._translator),
            ("with it", Translator(self._model, glossary=pairs, exact=True)),
        ):
            lines = translator.translate(sources)
            used = measures.terms(pairs, sources, lines, references)
            yield f"{name}: {used}; {measures.scores(lines, references)}"

    def _pair(self, name: str) -> list[list[str]]:
        languages = self._translator.source_lang, self._translator.target_lang
        files = (self._data / f"{name}.{lang}.gz" for lang in languages)
        return [list(islice(read_lines(file), self._count)) for file in files]


@click.command()
@click.argument("model", type=click.Path(exists=True, path_type=Path))
@click.option("--data", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--only", type=click.Choice(PARTS), multiple=True)
@click.option("--first", type=int, help="Take only so many lines of each set.")
@click.option("--tuning", is_flag=True, help="Take the sets on which choices may be made.")
def main(model: Path, data: Path, only: tuple[str, ...], first: int | None, tuning: bool) -> None:
    measuring = Measuring(model, data, first, tuning)
    for part in only or PARTS:
        for line in getattr(measuring, part)():
            click.echo(f"{part}: {line}")


if __name__ == "__main__":
    main()
