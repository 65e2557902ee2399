"""Random draws from corpora too large for memory: held-out pairs, shards and samples of lines."""

import heapq
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from hashlib import blake2b
from pathlib import Path

from wmt17_plugin.corpus.cleaning import wording_of
from wmt17_plugin.corpus.pairs import COUNTS_FILE, COUNTS_VERSION, side
from wmt17_plugin.corpus.survey import Row
from wmt17_plugin.io.lines import count_lines, read_aligned, read_verbatim
from wmt17_plugin.io.storage import staged, write_json, write_lines, write_text
from wmt17_plugin.io.streaming import chunks, with_progress

SHARDS_AT_ONCE = 100  # each takes two open files, so more shards take another pass over the pairs


class Draw:
    """Draws pairs to hold out, in one pass and without knowing the corpus's size.

    It keeps the pairs whose sources have the lowest hashes, so a repeated one is no likelier.
    """

    def __init__(self, size: int, seed: int) -> None:
        self._size, self._salt = size, seed.to_bytes(8, "big")
        self._lowest: list[tuple[int, Row]] = []  # a heap of negated hashes
        self._hashes: set[int] = set()

    def offer(self, rows: Iterable[Row], reason_to_drop: Callable[[Row], str | None]) -> None:
        """`reason_to_drop` may be slow, since it is asked only of rows that would be drawn."""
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
        """How many distinct pairs were fit. A large number is estimated from the lowest hashes."""
        if len(self._lowest) < self._size:
            return len(self._lowest)
        return max(self._size, self._size * 2**64 // -self._lowest[0][0])

    def pairs(self) -> Iterator[Row]:
        """The drawn pairs, in random order. No two share a sentence."""
        taken: set[str] = set()
        for _, row in sorted(self._lowest, reverse=True):
            sides = set(map(wording_of, row))
            if taken.isdisjoint(sides):
                taken |= sides
                yield row


def write_shards(prefix: Path, /, languages: Sequence[str], out: Path, size: int, seed: int) -> int:
    """Split pairs at random into `out`/M1.LANG, M2.LANG, …; only the last may be short of `size`.

    Corpora often come sorted by source or by length, so cutting in order would give each epoch a
    different kind of text. Returns the number of shards.
    """
    files = [side(prefix, lang) for lang in languages]
    total = count_lines(files[0])
    sizes = [min(size, total - start) for start in range(0, total, size)]
    with staged(out) as folder:
        for group in chunks(range(len(sizes)), SHARDS_AT_ONCE):
            with ExitStack() as stack:
                names = {n: [folder / f"M{n + 1}.{lang}" for lang in languages] for n in group}
                streams = {n: [stack.enter_context(write_text(x)) for x in names[n]] for n in group}
                rows = with_progress(read_aligned(files), "sharding", total)
                for row, shard in zip(rows, _shard_of_each_pair(sizes, seed), strict=True):
                    for stream, line in zip(streams.get(shard, ()), row, strict=False):
                        print(line, file=stream)
    return len(sizes)


def _shard_of_each_pair(sizes: Sequence[int], seed: int) -> Iterator[int]:
    rng, room = random.Random(seed), list(sizes)
    for _ in range(sum(sizes)):
        (shard,) = rng.choices(range(len(room)), room)
        room[shard] -= 1
        yield shard


def sample_chunks(text: Path, /, out: Path, limit: int | None, chunk_size: int, seed: int) -> None:
    """Write a uniform sample of the lines, in corpus order, as the files `out`/NUMBER."""
    total = sum(1 for _ in read_verbatim(text))
    kept = min(total, limit or total)
    sample = sample_lines(with_progress(read_verbatim(text), "sampling", total), kept, total, seed)
    with staged(out) as folder:
        for number, lines in enumerate(chunks(sample, chunk_size), 1):
            write_lines(folder / f"{number:09d}", lines)
        counts = {"kept": kept, "not_drawn": total - kept}
        write_json(folder / COUNTS_FILE, counts, COUNTS_VERSION)


def sample_lines(lines: Iterable[str], wanted: int, total: int, seed: int) -> Iterator[str]:
    """Exactly `wanted` of the `total` lines, in order (Knuth's selection sampling)."""
    rng = random.Random(seed)
    for seen, line in enumerate(lines):
        if rng.randrange(total - seen) < wanted:
            wanted -= 1
            yield line
