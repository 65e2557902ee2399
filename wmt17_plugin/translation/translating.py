"""Translating a file or a pipe, on every core, while its lines are still being read.

On a CPU there is a process for each core. A runtime's own threads would share only the larger
matrix products, and none of the work on text.
"""

import gc
import json
import multiprocessing
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import closing, nullcontext
from itertools import repeat
from pathlib import Path

from wmt17_plugin.corpus.segments import read_segments
from wmt17_plugin.documents.files import DocumentFile
from wmt17_plugin.environment.machine import total_memory
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import TextFile, lines_of, normalise
from wmt17_plugin.io.storage import write_text
from wmt17_plugin.io.streaming import chunks, follow_parent, progress_bar, thread_count
from wmt17_plugin.protect.placing import Translation
from wmt17_plugin.translation.manifest import LINES_AT_ONCE
from wmt17_plugin.translation.translator import Translator
from wmt17_plugin.translation.user_files import sides_of

FEWEST_LINES_EACH = 64  # for a process; fewer would make small batches
# What a process needs beside the shared model. Together they take half the memory at most.
_BYTES_EACH = 10**9
_FIRST_WINDOW = 8  # lines; windows then grow, so that the first answer comes soon
_CHARACTERS_AT_ONCE = 1_000_000
_SEGMENTS_AT_ONCE = 1000  # of a document, for a process

_translator: Translator  # a worker's


def translate_file(
    translator: Translator,
    source: Path | None,
    encoding: str,
    output: Path | None,
    nbest: int | None,
    form: str,
    plot_line: int | None,
    is_plain: bool = False,
) -> str:
    """Translate the lines of `source` as `form`, text or jsonl, and count their flags on stderr.

    Lines wait in a window, to be batched by length. The window is translated when it is full, or
    when the source has no more lines yet. Returns line `plot_line`, or the first that is not blank.
    """
    gc.freeze()  # or the collector goes through all modules again every few hundred lines
    waiting: dict[int, str] = {}  # by line number
    window = LINES_AT_ONCE if output else _FIRST_WINDOW  # a file appears only when it is whole
    characters, plotted, flagged = 0, "", Counter[str]()

    def flush() -> None:
        nonlocal characters
        beams = workers.nbest(list(waiting.values()), nbest or 1)
        for (number, line), found in zip(waiting.items(), beams, strict=True):
            stream.writelines(f"{row}\n" for row in _rows(number, line, found, nbest, form))
            flagged.update(found[0].flags)
        stream.flush()
        bar.update(len(waiting))
        waiting.clear()
        characters = 0

    def read(before_waiting: Callable[[], None] | None = None) -> Iterator[str]:
        if is_plain:  # whatever its name or its first line suggests
            return lines_of(TextFile(source, encoding, before_waiting=before_waiting))
        return read_segments(source, side, encoding, before_waiting=before_waiting)

    opened = write_text(output) if output else nullcontext(sys.stdout)
    is_watched = (sys.stdout.isatty() and not output) or (sys.stdin.isatty() and not source)
    side, _ = sides_of(translator.source_lang, translator.target_lang)
    # Counting a file's lines also finds a bad one before any is translated.
    total = sum(1 for _ in read()) if source and source.is_file() else None
    bar = progress_bar("translating", total, hidden=is_watched)
    with closing(Workers(translator)) as workers, opened as stream, bar:
        for number, line in enumerate(read(flush), 1):
            if not plotted.strip() and plot_line in (None, number):
                plotted = line
            waiting[number] = line
            characters += len(line)
            if len(waiting) >= window or characters >= _CHARACTERS_AT_ONCE * workers.count:
                window = min(4 * window, LINES_AT_ONCE * workers.count)
                flush()
        flush()
    if counts := ", ".join(f"{count:,} {flag}" for flag, count in flagged.most_common()):
        print(f"Flagged lines: {counts}. --format jsonl shows which.", file=sys.stderr)
    return plotted


def translate_document(translator: Translator, document: DocumentFile, output: Path | None) -> None:
    """Nothing is written until all is translated."""

    def translate(lines: list[str]) -> Iterator[str]:
        with progress_bar("translating", len(lines), "segments") as bar:
            for window in chunks(lines, _SEGMENTS_AT_ONCE * workers.count):
                yield from (best.text for (best,) in workers.nbest(window, 1))
                bar.update(len(window))

    gc.freeze()
    opened = write_text(output) if output else nullcontext(sys.stdout)
    with closing(Workers(translator)) as workers, opened as stream:
        stream.buffer.write(document.translated(translate))


def _rows(
    number: int, source: str, found: Sequence[Translation], nbest: int | None, form: str
) -> list[str]:
    """What is written for one line."""
    if form == "jsonl":
        row = {"line": number, "source": normalise(source), **_entry(found[0])}
        row |= {"nbest": list(map(_entry, found))} if nbest else {}
        return [json.dumps(row, ensure_ascii=False)]
    if nbest:
        return [f"{number}\t{each.score:.6f}\t{normalise(each.text)}" for each in found]
    return [found[0].text]


def _entry(found: Translation) -> dict[str, object]:
    entry = {"translation": found.text, "score": round(found.score, 6)}
    return entry | {"alignment": found.alignment, "flags": found.flags}


class Workers:
    """As many processes as there are cores, or as OMP_NUM_THREADS says, each with one thread.

    They are forked when they are first needed. By then the model's weights are packed, so all
    processes share one copy. Only CTranslate2 loads one in each.
    """

    def __init__(self, translator: Translator) -> None:
        room = max(1, total_memory() // _BYTES_EACH // 2)
        self.count = min(thread_count(), room) if translator.device == "cpu" else 1
        self._translator, self._others = translator, set(multiprocessing.active_children())
        self._pool: ProcessPoolExecutor | None = None

    def nbest(self, lines: Sequence[str], count: int) -> Iterator[list[Translation]]:
        parts = min(self.count, len(lines) // FEWEST_LINES_EACH)
        if parts < 2:
            return self._translator.nbest(lines, count)
        if not self._pool:
            os.environ["OMP_NUM_THREADS"] = "1"
            list(self._translator.nbest(lines[:2], count))  # which packs them for one thread
            context = multiprocessing.get_context("fork")
            self._pool = ProcessPoolExecutor(self.count, context, _start, (self._translator,))
        dealt = [lines[n::parts] for n in range(parts)]  # in turn, so each gets every length
        try:
            found = list(self._pool.map(_nbest, dealt, repeat(count)))
        except BrokenExecutor:
            raise UserError(
                "A translating process was killed, perhaps for lack of memory. Use fewer, as with "
                "OMP_NUM_THREADS=1."
            ) from None
        return (found[place % parts][place // parts] for place in range(len(lines)))

    def close(self) -> None:
        if self._pool:
            for process in set(multiprocessing.active_children()) - self._others:
                process.kill()  # after Ctrl-C, its lines could take minutes
            self._pool.shutdown()


def _start(translator: Translator) -> None:
    global _translator
    _translator = translator
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    follow_parent()


def _nbest(lines: Sequence[str], count: int) -> list[list[Translation]]:
    return list(_translator.nbest(lines, count))
