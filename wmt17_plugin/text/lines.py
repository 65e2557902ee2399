"""The one reader of users' text files, and the normal form of a line."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import unicodedata
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path
from typing import Any

from wmt17_plugin.errors import UserError

COMPRESSED_SUFFIXES = (".gz", ".xz", ".bz2")

_SPACE_OR_CONTROL = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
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


def normalise(line: str) -> str:
    """NFC, each run of white space and control characters made one space, and the ends stripped."""
    if not line.isprintable() or "  " in line:  # which few lines are, and is quick to rule out
        line = _SPACE_OR_CONTROL.sub(" ", line)
    return unicodedata.normalize("NFC", line.strip())


def read_lines(
    path: Path | None, encoding: str = "utf-8", encoding_option: str | None = "--encoding"
) -> Iterator[str]:
    """Stream the lines of a file, or of stdin for None, without their line ends.

    Only LF and CRLF end a line, and CR in a file that has no LF. Compression is recognised by
    content, and a byte order mark overrides `encoding`. Errors offer `encoding_option` as a cure.
    """
    name = "standard input" if path is None else str(path)
    number = 0
    try:
        with ExitStack() as stack:
            raw = sys.stdin.buffer if path is None else stack.enter_context(path.open("rb"))
            text = _as_text(raw, encoding, name, encoding_option)
            stack.callback(text.detach)  # or it would close stdin
            for number, line in enumerate(_split_lines(text), 1):
                if not line.isascii() and _UNDECODED_BYTE.search(line):
                    cure = _encoding_cure(encoding_option, "cp1252")
                    raise UserError(f"{name}, line {number}: not valid {encoding}. {cure}")
                yield line
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise UserError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
    except (OSError, EOFError, UnicodeError, lzma.LZMAError, zlib.error) as error:
        raise UserError(
            f"{name} is damaged or cut short after line {number} ({error}). Get a whole copy."
        ) from None


def read_aligned(paths: Sequence[Path], encoding: str = "utf-8") -> Iterator[tuple[str, ...]]:
    """Stream line-aligned files side by side, refusing them if one ends early."""
    for row in zip_longest(*(read_lines(path, encoding) for path in paths)):
        if None in row:
            require_same_length([(path, count_lines(path, encoding)) for path in paths])
            raise UserError(f"{' and '.join(map(str, paths))} differ in length. Align them.")
        yield row


def count_lines(path: Path, encoding: str = "utf-8") -> int:
    return sum(1 for _ in read_lines(path, encoding))


def require_same_length(counts: Sequence[tuple[Path, int]]) -> None:
    if len({count for _, count in counts}) > 1:
        sizes = ", but ".join(f"{path} has {count} lines" for path, count in counts)
        raise UserError(f"{sizes}. They must match line for line, blank lines included.")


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
    if not hasattr(raw, "peek"):  # a stand-in for stdin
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


def _split_lines(text: io.TextIOWrapper) -> Iterator[str]:
    for index, line in enumerate(text):
        if index == 0 and not line.endswith("\n"):
            yield from line.removesuffix("\r").split("\r")
        else:
            yield line.removesuffix("\n").removesuffix("\r")
