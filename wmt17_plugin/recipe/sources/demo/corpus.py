"""Writing the demo's files. No sentence is in two of them."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from wmt17_plugin.io.storage import staged, write_lines
from wmt17_plugin.recipe.sources.demo.grammar import Grammar, Pair

SEED = 2017
PARALLEL_SIZES = {"train": 8000, "valid": 200, "earlier-test": 200, "final-test": 200}
MONOLINGUAL_SIZE = 4000


def write_demo_corpus(folder: Path) -> None:
    """Make `folder`, unless it is there."""
    if folder.is_dir():
        return
    pairs = _distinct_pairs()
    sets = [(name, size, list(Pair._fields)) for name, size in PARALLEL_SIZES.items()]
    sets += [("mono", MONOLINGUAL_SIZE, [lang]) for lang in Pair._fields]
    with staged(folder) as temporary:
        for name, size, languages in sets:
            rows = list(islice(pairs, size))
            for lang in languages:
                write_lines(temporary / f"{name}.{lang}", (getattr(pair, lang) for pair in rows))


def _distinct_pairs() -> Iterator[Pair]:
    grammar, seen = Grammar(SEED), set()
    while True:
        pair = grammar.sentence()
        if pair.en.lower() not in seen:
            seen.add(pair.en.lower())
            yield pair
