"""From a file's bytes to text: compression, encodings, and pipes that wait."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import select
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from wmt17_plugin.errors import UserError

COMPRESSED_SUFFIXES = (".gz", ".xz", ".bz2")
LONGEST_LINE = 1_000_000  # characters

_PATIENCE = 0.01  # seconds of silence after which a pipe counts as waiting
_UTF16_WITHOUT_BOM = re.compile(rb"(?:[^\0]\0){4}|(?:\0[^\0]){4}")
_DECOMPRESSORS: list[tuple[bytes, Callable[[Any], Any]]] = [
    (rb"\x1f\x8b", gzip.open),
    (rb"\xfd7zXZ\0", lzma.open),
    (rb"BZh[1-9](?:1AY&SY|\x17rE8P)", bz2.open),
]
_BYTE_ORDER_MARKS = [  # UTF-32 first: its little-endian mark starts with UTF-16's
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
    ((codecs.BOM_UTF8,), "utf-8-sig"),
]


def name_of(path: Path | None) -> str:
    return "standard input" if path is None else str(path)


def read_stretches(
    path: Path | None,
    encoding: str = "utf-8",
    encoding_option: str | None = "--encoding",
    before_waiting: Callable[[], None] | None = None,
) -> Iterator[str]:
    """Stream a file, or stdin for None, up to each LF. A line beyond the limit comes in parts.

    Compression is recognised by content, and a byte order mark overrides `encoding`. Errors offer
    `encoding_option` as a cure. `before_waiting` is called whenever the input has nothing ready.
    """
    name, lines = name_of(path), 0
    try:
        with ExitStack() as stack:
            raw: Any = sys.stdin.buffer if path is None else stack.enter_context(path.open("rb"))
            if before_waiting and not raw.seekable():
                raw = _WatchedPipe(raw.fileno(), before_waiting)
            text = _as_text(raw, encoding, name, encoding_option)
            stack.callback(text.detach)  # or it would close stdin
            while stretch := text.readline(LONGEST_LINE + len("\r\n")):
                stretch.encode()  # the quickest search for bytes that were not decoded
                lines += stretch[-1] == "\n"
                yield stretch
    except _NotTheReadersError as error:
        raise error.args[0] from None
    except UnicodeEncodeError:
        cure = _encoding_cure(encoding_option, "cp1252")
        raise UserError(f"{name}, line {lines + 1}: not valid {encoding}. {cure}") from None
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise UserError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
    except (OSError, EOFError, UnicodeError, lzma.LZMAError, zlib.error) as error:
        raise UserError(
            f"{name} is damaged or cut short after line {lines} ({error}). Get a whole copy."
        ) from None


class _NotTheReadersError(Exception):
    """Carries an error of `before_waiting`, such as a full disk, past the reader's own handlers."""


class _WatchedPipe(io.RawIOBase):
    def __init__(self, descriptor: int, before_waiting: Callable[[], None]) -> None:
        self._file = io.FileIO(descriptor, closefd=False)
        self._before_waiting = before_waiting

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if not select.select([self._file], [], [], _PATIENCE)[0]:
            try:
                self._before_waiting()
            except Exception as error:
                raise _NotTheReadersError(error) from None
        return self._file.readinto(buffer)


def require_known_encoding(name: str) -> None:
    try:
        "a".encode(name)
    except LookupError:
        raise UserError(f"There is no encoding {name!r}. Try utf-8, cp1252 or utf-16.") from None


def _encoding_cure(option: str | None, guess: str) -> str:
    return "Save it as UTF-8" + (
        f", or name its encoding, as in {option}={guess}." if option else "."
    )


def _as_text(raw: Any, encoding: str, name: str, option: str | None) -> io.TextIOWrapper:
    if not hasattr(raw, "peek"):  # a watched pipe, or a stand-in for stdin
        raw = io.BufferedReader(raw)
    for signature, decompress in _DECOMPRESSORS:
        if re.match(signature, raw.peek(16)):
            raw = decompress(raw)
            break
    head = raw.peek(16)
    encoding = next((to for marks, to in _BYTE_ORDER_MARKS if head.startswith(marks)), encoding)
    if codecs.lookup(encoding).name == "utf-8" and _UTF16_WITHOUT_BOM.match(head):
        cure = _encoding_cure(option, "utf-16-le" if head[0] else "utf-16-be")
        raise UserError(f"{name}, line 1: looks like UTF-16 without a byte order mark. {cure}")
    # Bad bytes are let through so that the error can name their line.
    return io.TextIOWrapper(raw, encoding, errors="surrogateescape", newline="\n")
