"""Byte pair encoding by subword-nmt: learnt on lowercased text, applied without regard to case."""

import heapq
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stderr, suppress
from functools import lru_cache
from itertools import accumulate, pairwise
from types import SimpleNamespace

from wmt17_plugin.io.streaming import progress_bar
from wmt17_plugin.text.case import lowercase
from wmt17_plugin.text.encoder import CONTINUATION

CODES_HEADER = "#version: 0.2"
_CODES_VERSION = (0, 2)
_END_OF_WORD = "</w>"
_CACHED_WORDS = 100_000
# subword-nmt goes through the whole word for each merge, both to learn and to apply it.
LONGEST_LEARNT_WORD = 1000  # characters: more than a sentence that is written without spaces
_LONG_WORD = 30

Merge = tuple[str, str]


def learn_merges(word_counts: Mapping[str, int], merges: int) -> list[Merge]:
    """Up to `merges` merges: fewer if no pair is left that occurs twice."""
    from subword_nmt.learn_bpe import learn_bpe

    codes: list[str] = []
    words = sorted(word for word in word_counts if len(word) <= LONGEST_LEARNT_WORD)
    entries = [f"{word} {word_counts[word]}" for word in words]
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
        from subword_nmt import apply_bpe  # so that the plugin loads without it

        self._encode = apply_bpe.encode
        self.merges = list(merges)
        self._ranks = {merge: rank for rank, merge in reversed(list(enumerate(merges)))}
        self._sources = {left + right: (left, right) for left, right in self._ranks}
        # `known` is not in the key, or two equal dictionaries would be compared at every hit.
        self._merged = lru_cache(_CACHED_WORDS)(self._merge)

    def split(self, word: str, known: frozenset[str] = frozenset()) -> list[str]:
        """The word's pieces, in its own case. Those outside `known`, if given, are split back."""
        lower = self._merged(lowercase(word))
        cuts = accumulate(map(len, lower), initial=0)
        pieces = [word[start:end] for start, end in pairwise(cuts)]
        pieces = [piece + CONTINUATION for piece in pieces[:-1]] + pieces[-1:]
        if not known or known.issuperset(pieces):
            return pieces
        return [part for piece in pieces for part in self._split_back(piece, known)]

    def _split_back(self, piece: str, known: frozenset[str]) -> Iterator[str]:
        """As subword-nmt does, but a dictionary may have one casing of a piece and lack another."""
        text = piece.removesuffix(CONTINUATION)
        merge = self._sources.get(lowercase(text) + (_END_OF_WORD if text == piece else ""))
        if piece in known or not merge:
            yield piece
        else:
            cut = len(merge[0])
            yield from self._split_back(piece[:cut] + CONTINUATION, known)
            yield from self._split_back(piece[cut:], known)

    def _merge(self, word: str) -> Sequence[str]:
        if len(word) >= _LONG_WORD:
            return self._merge_long_word(word)
        codes = (self._ranks, self._sources)
        return tuple(self._encode(word, *codes, None, CONTINUATION, _CODES_VERSION, {}))

    def _merge_long_word(self, word: str) -> list[str]:
        """Give subword-nmt's result without searching the whole word for each merge.

        The best merge is applied at all its places, from the left, and then the next best.
        """
        # A piece is at the place of its first character. An empty one stands at each end.
        pieces = ["", *word[:-1], word[-1] + _END_OF_WORD, ""]
        before, after = list(range(-1, len(pieces))), list(range(1, len(pieces) + 1))
        places_by_rank: dict[int, list[int]] = {}
        waiting: list[int] = []  # a heap of those ranks

        def note(place: int) -> None:
            rank = self._ranks.get((pieces[place], pieces[after[place]]))
            if rank in places_by_rank:
                places_by_rank[rank].append(place)
            elif rank is not None:
                places_by_rank[rank] = [place]
                heapq.heappush(waiting, rank)

        for place in range(1, len(word)):
            note(place)
        while waiting:
            rank = heapq.heappop(waiting)
            left, right = self.merges[rank]
            for place in sorted(places_by_rank.pop(rank)):
                second = after[place]
                if pieces[place] == left and pieces[second] == right:  # unless merged since
                    pieces[place], pieces[second] = left + right, ""
                    after[place], before[after[second]] = after[second], place
                    note(before[place])
                    note(place)
        *others, last = filter(None, pieces)
        return [*others, last.removesuffix(_END_OF_WORD)]
