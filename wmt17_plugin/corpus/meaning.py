"""Do a pair's sides mean the same? The corpus itself teaches which words translate which.

IBM model 1 (Brown et al., 1993) is trained in both directions on the stems of a sample, and gives
each stem its *partners* in the other language. A stem is *covered* in a pair if the other side has
a partner of it, or the stem itself. Some nearly always are, like "dog", and others seldom, like
"get". So each is weighted by how much more often it is covered in real pairs than by chance.

A pair's score is how far its coverage falls short of the usual: about 0 for a translation, and
towards 1 for an unrelated line. Where the corpus has taught little, all weights are small, and so
is the score.
"""

import heapq
import random
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from wmt17_plugin.io.streaming import chunks, with_progress
from wmt17_plugin.text.tokeniser import LETTER

Stems = list[str]
Array = NDArray[Any]

_STEM = regex.compile(rf"({LETTER}{{1,5}}){LETTER}*|([^\W_])")  # or a character of Chinese
_MOST_PAIRS, _MOST_LINKS = 150_000, 15_000_000  # in the sample, which bound the memory
_FEWEST_PAIRS = 500  # from fewer it would learn only that some words are copied
_PAIRS_AT_ONCE, _ITERATIONS = 5000, 5
# A partner has translated the stem over once, in a fiftieth of either's pairs, and the two meet
# twice as often as by chance. So a wrong pair does not teach its own rare words.
_LEAST_COUNT, _LEAST_FRACTION, _LEAST_LIFT = 1.2, 0.02, 2
_PRIOR_PAIRS = 3  # a rare stem is taken to be like those that come once
# Added to a pair's weight, so that a short idiom such as "Got it!" cannot score high: a constant,
# and the square of a number over the pair's stems.
_DOUBT, _IDIOM = 0.5, 10
MOST_SHORTFALL = 0.5  # at which clean corpora lose up to 1% more of their pairs


def _stems(line: str) -> Stems:
    return list(dict.fromkeys(map("".join, _STEM.findall(line.lower()))))


class _Word(NamedTuple):
    partners: frozenset[str]
    covered: float  # the fraction of its pairs in which it is
    weight: float


class Lexicon:
    def __init__(self, pairs: Iterable[Sequence[str]]) -> None:
        sample = _sample(pairs)
        self._words: list[dict[str, _Word]] = [{}, {}]
        self._unseen = [_Word(frozenset(), 0, 0)] * 2
        for side, partners in enumerate(_partners(sample) if len(sample) >= _FEWEST_PAIRS else ()):
            self._weigh(side, partners, sample)

    def shortfall(self, pair: Sequence[str]) -> float:
        sides = list(map(_stems, pair))
        missing, total = 0.0, _DOUBT + (_IDIOM / (1 + sum(map(len, sides)))) ** 2
        for side, (own, other) in enumerate(zip(sides, map(set, sides[::-1]), strict=True)):
            for stem in own:
                partners, covered, weight = self._words[side].get(stem, self._unseen[side])
                missing += weight * (covered - (stem in other or not other.isdisjoint(partners)))
                total += weight**2
        return missing / total

    def _weigh(
        self, side: int, partners: dict[str, set[str]], sample: Sequence[tuple[Stems, ...]]
    ) -> None:
        """Chance is measured on the next pair's other side, as the sample is in random order."""
        counts = defaultdict[str, list[int]](lambda: [0, 0, 0])
        others = (set(pair[1 - side]) for pair in (*sample, sample[0]))
        for pair, (real, unrelated) in zip(sample, pairwise(others), strict=True):
            for stem in pair[side]:
                own, known = counts[stem], partners.get(stem, ())
                own[0] += 1
                own[1] += stem in real or not real.isdisjoint(known)
                own[2] += stem in unrelated or not unrelated.isdisjoint(known)
        prior = float(np.mean([hits for times, hits, _ in counts.values() if times == 1] or [0]))
        self._unseen[side] = _Word(frozenset(), prior, prior)
        for stem, (times, hits, by_chance) in counts.items():
            covered = (max(0, hits - 1) + _PRIOR_PAIRS * prior) / (times + _PRIOR_PAIRS)
            weight = max(0, covered - by_chance / (times + 1))
            self._words[side][stem] = _Word(frozenset(partners.get(stem, ())), covered, weight)


def _sample(pairs: Iterable[Sequence[str]]) -> list[tuple[Stems, ...]]:
    """Distinct pairs from all along the corpus, in random order."""
    rng, sample, links = random.Random(1), [], 0
    drawn = heapq.nsmallest(_MOST_PAIRS, with_progress(pairs, "sampling"), lambda _: rng.random())
    for pair in dict.fromkeys(map(tuple, drawn)):
        stems = tuple([*map(sys.intern, _stems(line))] for line in pair)
        if (links := links + len(stems[0]) * len(stems[1])) > _MOST_LINKS:
            break
        sample += [stems] * all(stems)
    return sample


def _partners(sample: Sequence[tuple[Stems, ...]]) -> Iterator[dict[str, set[str]]]:
    """For each side. A *link* is a stem of a pair's first side with one of its second."""
    names = [sorted({stem for pair in sample for stem in pair[side]}) for side in (0, 1)]
    ids, width = [{stem: n for n, stem in enumerate(each)} for each in names], len(names[1])
    parts = [_Links.of(part, ids) for part in chunks(sample, _PAIRS_AT_ONCE)]
    keys = np.sort(np.concatenate([part.keys(width) for part in parts]))
    keys = np.unique(keys[1:][keys[1:] == keys[:-1]])  # of the stems that meet more than once
    ends, parts = np.divmod(keys, width), [part.among(keys, width) for part in parts]
    times = [np.bincount(np.concatenate([x.stems[side] for x in parts])) for side in (0, 1)]
    met = sum(np.bincount(part.kinds, minlength=len(keys)) for part in parts)
    is_likely, is_real = np.zeros(len(keys), bool), np.zeros(len(keys), bool)
    for side in (0, 1):  # whose stems are explained by the other's
        given, counts = times[1 - side][ends[1 - side]], met / 10
        for _ in range(_ITERATIONS):
            table, unexplained = counts / (given + 2), times[side] / times[side].sum() / 2 + 1e-4
            counts = sum(part.expected(side, table, unexplained) for part in parts)
        is_likely |= counts >= _LEAST_FRACTION * times[side][ends[side]]
        is_real |= counts >= _LEAST_COUNT
    is_real &= is_likely & (met * len(sample) > _LEAST_LIFT * times[0][ends[0]] * times[1][ends[1]])
    for side in (0, 1):
        partners = defaultdict(set)
        for own, other in zip(ends[side][is_real], ends[1 - side][is_real], strict=True):
            partners[names[side][own]].add(names[1 - side][other])
        yield partners


class _Links(NamedTuple):
    """Those of some pairs."""

    stems: list[Array]  # each side's, pair after pair
    places: list[Array]  # of each link's two ends among them
    kinds: Array = np.zeros(0)  # each link's place in the table of probabilities

    @classmethod
    def of(cls, pairs: Sequence[tuple[Stems, ...]], ids: Sequence[dict[str, int]]) -> "_Links":
        stems = [np.array([ids[n][stem] for pair in pairs for stem in pair[n]]) for n in (0, 1)]
        first, second = np.array([list(map(len, pair)) for pair in pairs]).T
        widths, starts = second.repeat(first), (second.cumsum() - second).repeat(first)
        rows = np.arange(len(widths), dtype=np.int32).repeat(widths)
        columns = np.arange(len(rows)) + (starts + widths - widths.cumsum())[rows]
        return cls(stems, [rows, columns.astype(np.int32)])

    def keys(self, width: int) -> Array:
        keys: Array = self.stems[0][self.places[0]] * width + self.stems[1][self.places[1]]
        return keys

    def among(self, keys: Array, width: int) -> "_Links":
        own = self.keys(width)
        is_kept = np.append(keys, -1)[kinds := keys.searchsorted(own)] == own
        places = [each[is_kept] for each in self.places]
        return _Links(self.stems, places, kinds[is_kept].astype(np.int32))

    def expected(self, side: int, table: Array, unexplained: Array) -> Array:
        """Model 1's E step: how often each kind of link explains a stem of that side."""
        shares, places, stems = table[self.kinds], self.places[side], self.stems[side]
        shares /= (np.bincount(places, shares, len(stems)) + unexplained[stems])[places]
        return np.bincount(self.kinds, shares, len(table))
