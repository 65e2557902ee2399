"""Byte pair encoding by subword-nmt: learnt on lowercased text, applied without regard to case."""

import io
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import redirect_stderr, suppress
from functools import lru_cache
from itertools import accumulate, pairwise
from types import SimpleNamespace

from wmt17_plugin.io.streaming import progress_bar
from wmt17_plugin.text.case import lowercase
from wmt17_plugin.text.encoder import CONTINUATION

HEADER, OLD_HEADER = "#version: 0.2", "#version: 0.1"  # codes without a header are the old ones
END_OF_WORD = "</w>"
_CACHED_WORDS = 100_000
# subword-nmt goes through the whole word for each merge, both to learn and to apply it.
LONGEST_LEARNT_WORD = 1000  # characters: more than a sentence that is written without spaces
_LONG_WORD = 30

Merge = tuple[str, str]


def learn_codes(word_counts: Mapping[str, int], merges: int) -> bytes:
    """A codes file with up to `merges` merges: fewer if no pair is left that occurs twice."""
    from subword_nmt.learn_bpe import learn_bpe

    codes: list[str] = []
    words = sorted(word for word in word_counts if len(word) <= LONGEST_LEARNT_WORD)
    entries = [f"{word} {word_counts[word]}" for word in words]
    with progress_bar("learning merges", merges, "merges") as bar:

        def write(line: str) -> None:
            codes.append(line)
            bar.update(len(codes) > 1)  # the first is the header

        # subword-nmt takes max() of nothing when every word is one symbol already.
        with suppress(ValueError), redirect_stderr(io.StringIO()):
            learn_bpe(entries, SimpleNamespace(write=write), merges, is_dict=True)
    return "".join(codes).encode()


def parse_merges(codes: bytes) -> list[Merge]:
    rows = (line.split(" ") for line in codes.decode().split("\n")[1:-1])
    return [(left, right) for left, right in rows]


def merged_subwords(merges: Sequence[Merge]) -> list[str]:
    """The subword that each merge makes, with its mark."""
    marked = (left + right + CONTINUATION for left, right in merges)
    return [each.removesuffix(END_OF_WORD + CONTINUATION) for each in marked]


class BytePairEncoder:
    def __init__(self, merges: Sequence[Merge]) -> None:
        from subword_nmt import apply_bpe  # so that the plugin loads without it

        self.merges, self._encode = merges, apply_bpe.encode
        self._ranks = {merge: rank for rank, merge in reversed(list(enumerate(merges)))}
        self._sources = {left + right: (left, right) for left, right in self._ranks}
        # `known` is not in the key, or two equal dictionaries would be compared at every hit.
        self._merged = lru_cache(_CACHED_WORDS)(self._merge)

    def by_subword_nmt(
        self, word: str, known: Collection[str] = (), version: tuple[int, int] = (0, 2)
    ) -> Sequence[str]:
        """subword-nmt's own result, which heeds case and has no marks."""
        codes = self._ranks, self._sources
        return tuple(self._encode(word, *codes, known, CONTINUATION, version, {}))

    def split(self, word: str, known: frozenset[str] = frozenset()) -> list[str]:
        """The word's subwords, in its own case. Those that are not `known` are split back."""
        lower = self._merged(lowercase(word))
        cuts = accumulate(map(len, lower), initial=0)
        subwords = [word[start:end] for start, end in pairwise(cuts)]
        subwords = [subword + CONTINUATION for subword in subwords[:-1]] + subwords[-1:]
        if not known or known.issuperset(subwords):
            return subwords
        return [part for subword in subwords for part in self._split_back(subword, known)]

    def _split_back(self, subword: str, known: frozenset[str]) -> Iterator[str]:
        """As subword-nmt does, but a dictionary may have a subword in only some casings."""
        text = subword.removesuffix(CONTINUATION)
        merge = self._sources.get(lowercase(text) + (END_OF_WORD if text == subword else ""))
        if subword in known or not merge:
            yield subword
        else:
            cut = len(merge[0])
            yield from self._split_back(subword[:cut] + CONTINUATION, known)
            yield from self._split_back(subword[cut:], known)

    def _merge(self, word: str) -> Sequence[str]:
        """For a long word, give subword-nmt's result without searching all of it for each merge.

        The best merge is applied at all its places, from the left, and then the next best. The
        subwords form a linked list, and we note the places at which each merge may apply.
        """
        if len(word) < _LONG_WORD:
            return self.by_subword_nmt(word)
        # A subword is at the place of its first character. An empty one stands at each end.
        subwords = ["", *word[:-1], word[-1] + END_OF_WORD, ""]
        before, after = list(range(-1, len(subwords))), list(range(1, len(subwords) + 1))
        places_by_rank = defaultdict[int, list[int]](list)

        def note(place: int) -> None:
            if (rank := self._ranks.get((subwords[place], subwords[after[place]]))) is not None:
                places_by_rank[rank].append(place)

        for place in range(1, len(word)):
            note(place)
        while places_by_rank:
            rank = min(places_by_rank)
            left, right = self.merges[rank]
            for place in sorted(places_by_rank.pop(rank)):
                second = after[place]
                if subwords[place] == left and subwords[second] == right:  # unless merged since
                    subwords[place], subwords[second] = left + right, ""
                    after[place], before[after[second]] = after[second], place
                    note(before[place])
                    note(place)
        *others, last = filter(None, subwords)
        return [*others, last.removesuffix(END_OF_WORD)]
