"""Translating on every core, by a process for each.

torch's own threads would share only the larger products, and none of the work on text.
"""

import multiprocessing
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from itertools import repeat

import torch

from wmt17_plugin.environment.machine import total_memory
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.streaming import follow_parent
from wmt17_plugin.translation.translator import Translation, Translator

FEWEST_LINES_EACH = 64  # fewer would make small batches
_BYTES_EACH = 10**9  # beside the model, which they share. Together they take half at most

_translator: Translator  # a worker's


class Workers:
    """They are forked when first needed. By then the model's weights are packed, and so shared."""

    def __init__(self, translator: Translator, count: int) -> None:
        self._translator, self.count = translator, count
        self.pool: ProcessPoolExecutor | None = None

    def nbest(self, lines: Sequence[str], count: int) -> Iterable[list[Translation]]:
        parts = min(self.count, len(lines) // FEWEST_LINES_EACH)
        if parts < 2:
            return self._translator.nbest(lines, count)
        self.pool = self.pool or ProcessPoolExecutor(
            self.count, multiprocessing.get_context("fork"), _start, (self._translator,)
        )
        shares = (lines[first::parts] for first in range(parts))
        try:
            found = list(self.pool.map(_nbest, shares, repeat(count)))
        except BrokenProcessPool:
            raise UserError(
                "A translating process was killed, perhaps for lack of memory. Use fewer, as with "
                "OMP_NUM_THREADS=1."
            ) from None
        return (found[place % parts][place // parts] for place in range(len(lines)))


@contextmanager
def workers_for(translator: Translator) -> Iterator[Workers]:
    """As many as torch has threads, which follows OMP_NUM_THREADS."""
    room = max(1, total_memory() // _BYTES_EACH // 2)
    count = min(torch.get_num_threads(), room) if translator.device.type == "cpu" else 1
    workers = Workers(translator, count)
    others = set(multiprocessing.active_children())
    try:
        yield workers
    finally:
        if workers.pool:
            for process in set(multiprocessing.active_children()) - others:
                process.kill()  # after Ctrl-C, its share could take minutes
            workers.pool.shutdown()


def _start(translator: Translator) -> None:
    global _translator
    _translator = translator
    torch.set_num_threads(1)
    follow_parent()


def _nbest(lines: Sequence[str], count: int) -> list[list[Translation]]:
    return list(_translator.nbest(lines, count))
