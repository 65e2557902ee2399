"""Sampling monolingual text for back-translation."""

import random
from collections.abc import Iterable, Iterator
from pathlib import Path

from wmt17_plugin.corpus.pairs import COUNTS_FILE, COUNTS_VERSION
from wmt17_plugin.io.lines import read_verbatim
from wmt17_plugin.io.storage import staged, write_json, write_lines
from wmt17_plugin.io.streaming import chunks, with_progress


def sample_chunks(text: Path, out: Path, limit: int | None, chunk_size: int, seed: int) -> None:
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
    rng = random.Random(seed)
    for seen, line in enumerate(lines):
        if rng.randrange(total - seen) < wanted:
            wanted -= 1
            yield line
