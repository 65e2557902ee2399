"""Byte pair encoding by subword-nmt: learnt on lowercased text, applied without regard to case."""

import io
from collections.abc import Mapping, Sequence
from contextlib import redirect_stderr, suppress
from functools import lru_cache
from itertools import accumulate, pairwise
from types import SimpleNamespace

from wmt17_plugin.streaming import progress_bar
from wmt17_plugin.text.case import lowercase
from wmt17_plugin.text.marks import CONTINUATION

CODES_HEADER = "#version: 0.2"
_CODES_VERSION = (0, 2)
_CACHED_WORDS = 100_000

Merge = tuple[str, str]


def learn_merges(word_counts: Mapping[str, int], merges: int) -> list[Merge]:
    """Up to `merges` merges: fewer if no pair is left that occurs twice."""
    from subword_nmt.learn_bpe import learn_bpe

    codes: list[str] = []
    entries = [f"{word} {count}" for word, count in sorted(word_counts.items())]
    with progress_bar("learning merges", merges, "merges") as bar:

        def write(line: str) -> None:
            codes.append(line.removesuffix("\n"))
            bar.update(len(codes) > 1)  # the first is the header

        # subword-nmt takes max() of nothing when every word is one symbol already.
        with suppress(ValueError), redirect_stderr(io.StringIO()):
            learn_bpe(entries, SimpleNamespace(write=write), merges, is_dict=True)
    return parse_merges(codes[1:])


def parse_merges(lines: Sequence[str]) -> list[Merge]:
    return [(left, right) for left, right in (line.split(" ") for line in lines)]


class BytePairEncoder:
    def __init__(self, merges: Sequence[Merge]) -> None:
        from subword_nmt.apply_bpe import encode  # so that the plugin loads without it

        self._encode = encode
        self.merges = list(merges)
        self._ranks = {merge: rank for rank, merge in reversed(list(enumerate(merges)))}
        self._sources = {left + right: (left, right) for left, right in self._ranks}
        self._cuts = lru_cache(_CACHED_WORDS)(self._find_cuts)

    def split(self, word: str, known: frozenset[str] = frozenset()) -> list[str]:
        """The word's pieces, in its own case. Those outside `known`, if given, are split back."""
        pieces = [word[start:end] for start, end in pairwise(self._cuts(lowercase(word), known))]
        return [piece + CONTINUATION for piece in pieces[:-1]] + pieces[-1:]

    def _find_cuts(self, word: str, known: frozenset[str]) -> tuple[int, ...]:
        codes = (self._ranks, self._sources)
        pieces = self._encode(word, *codes, known, CONTINUATION, _CODES_VERSION, {})
        return tuple(accumulate(map(len, pieces), initial=0))
