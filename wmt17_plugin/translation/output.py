"""Writing translations while their source is still being read."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TextIO

from wmt17_plugin.io.lines import normalise
from wmt17_plugin.translation.translator import LINES_AT_ONCE, Translation, Translator

_FIRST_WINDOW = 8  # lines; windows then grow, so that the first answer comes soon
_CHARACTERS_AT_ONCE = 1_000_000


class TranslationWriter:
    """Gathers lines to batch them by length, and answers at once when told to `flush`."""

    def __init__(
        self,
        translator: Translator,
        stream: TextIO,
        nbest: int | None,
        as_json: bool,
        on_progress: Callable[[int], object],
    ) -> None:
        self._translator, self._stream, self._on_progress = translator, stream, on_progress
        self._nbest, self._as_json = nbest, as_json
        self._waiting: list[str] = []
        self._window, self._characters, self._written = _FIRST_WINDOW, 0, 0

    def write(self, lines: Iterable[str]) -> None:
        for line in lines:
            self._waiting.append(line)
            self._characters += len(line)
            if len(self._waiting) >= self._window or self._characters >= _CHARACTERS_AT_ONCE:
                self._window = min(4 * self._window, LINES_AT_ONCE)
                self.flush()
        self.flush()

    def flush(self) -> None:
        lines, self._waiting, self._characters = self._waiting, [], 0
        for line, found in zip(lines, self._translator.nbest(lines, self._nbest or 1), strict=True):
            self._written += 1
            self._stream.writelines(f"{row}\n" for row in self._rows(line, found))
        self._stream.flush()
        self._on_progress(len(lines))

    def _rows(self, source: str, found: Sequence[Translation]) -> Iterator[str]:
        if self._as_json:
            entries = [
                {
                    "translation": each.text,
                    "score": round(each.score, 6),
                    "alignment": each.alignment,
                }
                for each in found
            ]
            row = {"line": self._written, "source": normalise(source), **entries[0]}
            yield json.dumps(row | ({"nbest": entries} if self._nbest else {}), ensure_ascii=False)
        elif self._nbest:
            yield from (f"{self._written}\t{each.score:.6f}\t{each.text}" for each in found)
        else:
            yield found[0].text
