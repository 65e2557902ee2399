"""Translating a file or a pipe: translations are written while the source is still being read."""

import gc
import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.files import name_of
from wmt17_plugin.io.lines import normalise
from wmt17_plugin.io.segments import read_segments
from wmt17_plugin.io.storage import write_text
from wmt17_plugin.io.streaming import progress_bar
from wmt17_plugin.translation.manifest import LINES_AT_ONCE, Manifest, Search
from wmt17_plugin.translation.user_files import patterns_of, read_glossary, sides_of

if TYPE_CHECKING:
    from wmt17_plugin.translation.translator import Attention, Translation

_FIRST_WINDOW = 8  # lines; windows then grow, so that the first answer comes soon
_CHARACTERS_AT_ONCE = 1_000_000


def translate_file(
    models: Sequence[Path],
    source: Path | None,
    output: Path | None,
    encoding: str,
    beam: int | None,
    nbest: int | None,
    as_json: bool,
    is_plotted: bool,
    plot_line: int | None,
    glossary: Path | None,
    glossary_encoding: str,
    protect: Sequence[str],
    **translator_options: Any,
) -> "Attention | None":
    """Lines wait to be batched by length, until a window is full or the source has no more yet.

    If `is_plotted`, returns the attention on line `plot_line`, or on the first that is not blank.
    """
    beam = beam or Search.of(models[0]).beam
    if nbest and nbest > beam:
        raise UserError(f"--nbest {nbest} needs --beam {nbest} or more.")
    manifests = list(map(Manifest.load, models))
    side, _ = sides_of(manifests[0])
    terms = read_glossary(glossary, manifests[0], glossary_encoding) if glossary else None
    translator_options |= {"glossary": terms, "protect": patterns_of(protect)}
    # Counting also finds a bad line before any work is done.
    is_file = source is not None and source.is_file()
    total = sum(1 for _ in read_segments(source, side, encoding)) if is_file else None

    from wmt17_plugin.translation.translator import Translator  # only now, since these load torch
    from wmt17_plugin.translation.workers import workers_for

    translator = Translator(models, beam=beam, **translator_options)
    gc.freeze()  # or the collector goes through all of torch again every few hundred lines
    waiting: dict[int, str] = {}  # by line number
    window, characters, plotted = _FIRST_WINDOW, 0, ""
    flagged = Counter[str]()

    def flush() -> None:
        nonlocal characters
        beams = workers.nbest(list(waiting.values()), nbest or 1)
        for (number, line), found in zip(waiting.items(), beams, strict=True):
            stream.writelines(f"{row}\n" for row in _rows(number, line, found, nbest, as_json))
            flagged.update(found[0].flags)
        stream.flush()
        bar.update(len(waiting))
        waiting.clear()
        characters = 0

    is_watched = (sys.stdout.isatty() and not output) or (sys.stdin.isatty() and not source)
    with (
        workers_for(translator) as workers,
        write_text(output) if output else nullcontext(sys.stdout) as stream,
        progress_bar("translating", total, hidden=is_watched) as bar,
    ):
        lines = read_segments(source, side, encoding, before_waiting=flush)
        for number, line in enumerate(lines, 1):
            if not plotted.strip() and plot_line in (None, number):
                plotted = line
            waiting[number] = line
            characters += len(line)
            if len(waiting) >= window or characters >= _CHARACTERS_AT_ONCE * workers.count:
                window = min(4 * window, LINES_AT_ONCE * workers.count)
                flush()
        flush()
    if flagged:
        counts = ", ".join(f"{count:,} {flag}" for flag, count in flagged.most_common())
        print(f"Flagged lines: {counts}. --format jsonl shows which.", file=sys.stderr)
    attention = translator.attention(plotted) if is_plotted else None
    if is_plotted and not attention:
        raise UserError(
            f"{name_of(source)} has no such sentence to draw, or the model has no attention. "
            "Check --plot-line."
        )
    return attention


def _rows(
    number: int, source: str, found: Sequence["Translation"], nbest: int | None, as_json: bool
) -> Iterator[str]:
    if as_json:
        entries = [
            {
                "translation": each.text,
                "score": round(each.score, 6),
                "alignment": each.alignment,
                "flags": each.flags,
            }
            for each in found
        ]
        row = {"line": number, "source": normalise(source), **entries[0]}
        yield json.dumps(row | ({"nbest": entries} if nbest else {}), ensure_ascii=False)
    elif nbest:
        yield from (f"{number}\t{each.score:.6f}\t{normalise(each.text)}" for each in found)
    else:
        yield found[0].text
