"""From fairseq-generate's output to raw translations, line for line."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.streaming import with_progress
from wmt17_plugin.text.source import Token, needs_translating, text_of
from wmt17_plugin.text.target import render, restore

_RESULT = re.compile(r"([STHDPA])-(\d+)\t")


def collect_translations(output: Iterable[str], sources: Sequence[Sequence[Token]]) -> list[str]:
    """fairseq prints by length, drops what it skips and translates an empty line into words.

    This restores the order, accounts for every line, keeps empty lines empty, and copies what the
    model cannot translate by the alignments. fairseq's log lines go on to stderr.
    """
    best: dict[int, str] = {}
    for index, pieces, attended in with_progress(_hypotheses(output), "translating", len(sources)):
        source = sources[index]
        if needs_translating(source):
            best.setdefault(index, render([restore(source, pieces, attended)])[0])
        else:
            best[index] = text_of(source)
    if len(best) != len(sources):
        raise UserError(f"fairseq-generate translated {len(best)} lines of {len(sources)}.")
    return [best[index] for index in range(len(sources))]


def _hypotheses(output: Iterable[str]) -> Iterator[tuple[int, list[str], list[int]]]:
    pieces: list[str] = []
    for line in output:
        result = _RESULT.match(line)
        if result is None:
            print(line, file=sys.stderr)
        elif result[1] == "H":
            pieces = line.split("\t", 2)[2].split()
        elif result[1] == "A":
            attended = [int(link.partition("-")[0]) for link in line[result.end() :].split()]
            # fairseq aligns a <s> that a poor model wrote, but does not print it.
            yield int(result[2]), pieces, attended[: len(pieces)]
