"""Compound splitting by corpus counts (Koehn and Knight, 2003), with Moses' thresholds."""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise

from wmt17_plugin.text.case import lowercase

MIN_COUNT = 5  # a word seen this often is never split, and a part must be seen this often
MIN_PART_BYTES = 4
FILLERS = ("", "s", "es")
MAX_WORD_LENGTH = 100  # the search is cubic, and longer strings are not words


class CompoundSplitter:
    def __init__(self, counts: Mapping[str, int]) -> None:
        """`counts` are of lowercased words. With none, nothing is split."""
        self.counts = {word: n for word, n in counts.items() if n >= MIN_COUNT and word.isalpha()}

    def split(self, word: str) -> list[str]:
        """The split whose parts have the highest geometric mean count.

        The parts are exact substrings, and a filler stays on the part before it.
        """
        lower = lowercase(word)
        if not self.counts or lower in self.counts or len(word) > MAX_WORD_LENGTH:
            return [word]
        # best[end][n]: the highest sum of log counts over n parts up to `end`, and their ends
        best: dict[int, dict[int, tuple[float, tuple[int, ...]]]] = {0: {0: (0.0, (0,))}}
        for start in range(len(lower)):
            for end, log_count in self._parts_from(lower, start) if start in best else ():
                at_end = best.setdefault(end, {})
                for parts, (total, cuts) in best[start].items():
                    candidate = (total + log_count, (*cuts, end))
                    at_end[parts + 1] = max(at_end.get(parts + 1, candidate), candidate)
        if not lower or len(lower) not in best:
            return [word]
        splits = best[len(lower)]
        _, cuts = splits[max(sorted(splits), key=lambda parts: splits[parts][0] / parts)]
        return [word[start:end] for start, end in pairwise(cuts)]

    def _parts_from(self, word: str, start: int) -> Iterator[tuple[int, float]]:
        """Where each known part that begins at `start` ends, filler included, and its log count."""
        for end in range(start + 1, len(word) + 1):
            part = word[start:end]
            if part in self.counts and len(part.encode()) >= MIN_PART_BYTES:
                for filler in FILLERS:
                    is_last = end + len(filler) == len(word)
                    if word.startswith(filler, end) and not (filler and is_last):
                        yield end + len(filler), math.log(self.counts[part])
