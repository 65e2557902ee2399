"""From fairseq-generate's output to raw translations, line for line."""

import re
import sys
from collections.abc import Iterable, Sequence

from wmt17_plugin.errors import UserError
from wmt17_plugin.streaming import with_progress
from wmt17_plugin.text.marks import join_pieces

_RESULT = re.compile(r"([STHDP])-(\d+)\t")


def collect_translations(output: Iterable[str], sources: Sequence[str]) -> list[str]:
    """fairseq prints by length, drops what it skips and translates an empty line into words.

    This restores the order, accounts for every line and keeps empty lines empty. fairseq's log
    lines go on to stderr.
    """

    def hypotheses() -> Iterable[tuple[int, str]]:
        for line in output:
            result = _RESULT.match(line)
            if result is None:
                print(line, file=sys.stderr)
            elif result[1] == "H":
                yield int(result[2]), line.split("\t", 2)[2]

    best: dict[int, str] = {}
    for index, pieces in with_progress(hypotheses(), "translating", len(sources)):
        best.setdefault(index, pieces)
    if best.keys() != set(range(len(sources))):
        raise UserError(f"fairseq-generate translated {len(best)} lines of {len(sources)}.")
    return [join_pieces(best[i].split()) if source else "" for i, source in enumerate(sources)]
