"""Drawing random pairs to hold out, in one pass and without knowing the corpus's size."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2b

from wmt17_plugin.corpus.cleaning import wording_of
from wmt17_plugin.corpus.survey import Row


class Draw:
    """Keeps the pairs whose first sides have the lowest hashes, so a repeat adds no chance."""

    def __init__(self, size: int, seed: int) -> None:
        self._size, self._salt = size, seed.to_bytes(8, "big")
        self._lowest: list[tuple[int, Row]] = []  # a heap of negated hashes
        self._hashes: set[int] = set()

    def offer(self, rows: Iterable[Row], reason_to_drop: Callable[[Row], str | None]) -> None:
        """`reason_to_drop` may be slow: it is asked of few."""
        for row in rows:
            digest = blake2b(wording_of(row[0]).encode(), digest_size=8, salt=self._salt).digest()
            key, is_full = -int.from_bytes(digest, "big"), len(self._lowest) == self._size
            if (is_full and key < self._lowest[0][0]) or key in self._hashes or reason_to_drop(row):
                continue
            self._hashes.add(key)
            heapq.heappush(self._lowest, (key, row))
            if is_full:
                self._hashes.remove(heapq.heappop(self._lowest)[0])

    @property
    def population(self) -> int:
        """The distinct fit pairs. If they are many, it is judged by how low the hashes are."""
        if len(self._lowest) < self._size:
            return len(self._lowest)
        return max(self._size, self._size * 2**64 // -self._lowest[0][0])

    def pairs(self) -> Iterator[Row]:
        """In random order. No two share a sentence."""
        taken: set[str] = set()
        for _, row in sorted(self._lowest, reverse=True):
            sides = set(map(wording_of, row))
            if taken.isdisjoint(sides):
                taken |= sides
                yield row
