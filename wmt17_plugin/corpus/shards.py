"""Splitting synthetic pairs into shards, each of which is trained on for an epoch."""

import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from wmt17_plugin.corpus.pairs import side
from wmt17_plugin.io.lines import count_lines, read_aligned
from wmt17_plugin.io.storage import staged, write_text
from wmt17_plugin.io.streaming import chunks, with_progress

SHARDS_AT_ONCE = 100  # each takes two open files, so more shards take another pass over the pairs


def write_shards(prefix: Path, languages: Sequence[str], out: Path, size: int, seed: int) -> int:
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
                streams = {
                    shard: [
                        stack.enter_context(write_text(folder / f"M{shard + 1}.{lang}"))
                        for lang in languages
                    ]
                    for shard in group
                }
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
