"""Drawing monolingual text for back-translation, and dealing synthetic pairs into shards."""

import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from wmt17_plugin.corpus.pairs import COUNTS_FILE, COUNTS_VERSION, side
from wmt17_plugin.io.lines import count_lines, read_aligned, read_lines
from wmt17_plugin.io.storage import staged, write_json, write_lines, write_text
from wmt17_plugin.io.streaming import chunks, with_progress

SHARDS_AT_ONCE = 100  # each takes two open files


def draw_chunks(text: Path, out: Path, limit: int | None, chunk_size: int, seed: int) -> None:
    """Write a uniform sample of the lines, in corpus order, as the files `out`/NUMBER."""
    total = count_lines(text)
    kept = min(total, limit or total)

    def drawn() -> Iterator[str]:
        draws, wanted = random.Random(seed), kept
        for passed, line in enumerate(with_progress(read_lines(text), "drawing", total)):
            if draws.randrange(total - passed) < wanted:
                wanted -= 1
                yield line

    with staged(out) as folder:
        for number, lines in enumerate(chunks(drawn(), chunk_size), 1):
            write_lines(folder / f"{number:09d}", lines)
        counts = {"kept": kept, "not_drawn": total - kept}
        write_json(folder / COUNTS_FILE, counts, COUNTS_VERSION)


def deal_shards(prefix: Path, languages: Sequence[str], out: Path, size: int, seed: int) -> int:
    """Deal pairs at random into `out`/M1.LANG, M2.LANG, …; only the last may be short of `size`.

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
                rows = with_progress(read_aligned(files), "dealing", total)
                for row, shard in zip(rows, _deal(sizes, seed), strict=True):
                    for stream, line in zip(streams.get(shard, ()), row, strict=False):
                        print(line, file=stream)
    return len(sizes)


def _deal(sizes: Sequence[int], seed: int) -> Iterator[int]:
    draws, room = random.Random(seed), list(sizes)
    for _ in range(sum(sizes)):
        (shard,) = draws.choices(range(len(room)), room)
        room[shard] -= 1
        yield shard
