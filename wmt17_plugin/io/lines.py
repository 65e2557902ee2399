"""Reading plain text: from a file's bytes to its lines, and the normal form of a line.

A file is decompressed according to its content, decoded by its byte order mark or else the given
encoding, and streamed. Lines have a length limit, so that no input can fill the memory.
"""

import io
import json
import os
import re
import select
import sys
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain, groupby, zip_longest
from pathlib import Path
from typing import IO, Any

from wmt17_plugin.errors import UserError

LONGEST_LINE = 1_000_000  # characters
LONGEST_ENCODED_LINE = 12 * LONGEST_LINE  # a character may become an escape, with marks and spaces

_STDIN = Path("/dev/fd/0")
_UNICODE = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_IDLE_SECONDS = 0.01  # a pipe that is silent for this long has nothing ready
# UTF-16 and binary files can be valid UTF-8. One stray NUL inside a line is just a space.
_BINARY_NULS = re.compile(r"^\0|\0.?\0|\0\n")
_SPACE_OR_CONTROL = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
# Combining marks are neither ASCII, nor letters or digits. Real text has a few in a row at most.
_MAYBE_MANY_MARKS = re.compile(r"[^\x00-\x7f\w]{32,}")
_SHORT_TEXT = 500  # characters, for which the search would cost more than it saves


@dataclass(frozen=True)
class TextFile:
    """A file or stdin, with all that is needed to read it and to name it in an error."""

    path: Path | None  # None for stdin
    encoding: str = "utf-8"  # unless it has a byte order mark
    encoding_option: str | None = "--encoding"  # the flag or key that an error suggests
    before_waiting: Callable[[], None] | None = None  # called whenever a pipe has nothing ready
    member: str | None = None  # of a zip archive
    longest_line: int = LONGEST_LINE
    content: bytes | None = None  # if `in_memory` has read it

    @property
    def name(self) -> str:
        return f"{self.path} ({self.member})" if self.member else name_of(self.path)

    @property
    def file_name(self) -> str:
        """The name that may tell its format and languages. Stdin has one too after `< FILE`."""
        return Path(self.member or self.path or _STDIN.resolve()).name

    @property
    def can_be_read_again(self) -> bool:
        return self.content is not None or (self.path is not None and self.path.is_file())

    @property
    def never_waits(self) -> bool:
        """True for a regular file, also as stdin, and False for a pipe or a terminal."""
        return (self.path or _STDIN).is_file()

    def in_memory(self) -> "TextFile":
        """The same file, which can now be read again even if it is a pipe."""
        content = self.path.read_bytes() if self.path else sys.stdin.buffer.read()
        return replace(self, content=content)

    def marked_encoding(self) -> str | None:
        """The encoding of its byte order mark, with the order."""
        with ExitStack() as stack:
            start = decompressed(self._open(stack)).read(4)
        return next((x for x in _UNICODE if start.startswith("\ufeff".encode(x))), None)

    def chunks(self) -> Iterator[str]:
        """Stream the text in chunks that end in LF. An over-long line comes as several."""
        lines = 0
        try:
            with ExitStack() as stack, _decoded(self._open(stack), self.encoding) as text:
                while chunk := text.readline(self.longest_line + len("\r\n")):
                    if lines < 2 and _BINARY_NULS.search(chunk):
                        raise self._not_text(lines + 1, "holds NUL bytes", "utf-16-le")
                    chunk.encode()  # the quickest search for bytes that were not decoded
                    lines += chunk[-1] == "\n"
                    yield chunk
        except UserError:
            raise
        except _CallbackError as error:
            raise error.args[0] from None
        except UnicodeEncodeError:
            raise self._not_text(lines + 1, f"not valid {self.encoding}", "cp1252") from None
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
            raise UserError(f"Cannot read {self.name}: {error.strerror}. Check the path.") from None
        except Exception as error:  # each decompressor has errors of its own
            raise UserError(
                f"{self.name} is damaged or cut short after line {lines} ({error}). "
                "Get a whole copy."
            ) from None

    def _open(self, stack: ExitStack) -> Any:
        if self.content is not None:
            raw: Any = io.BytesIO(self.content)
        else:
            raw = stack.enter_context(open_unnamed(self.path)) if self.path else sys.stdin.buffer
        if self.member:
            archive = stack.enter_context(zipfile.ZipFile(raw))
            return stack.enter_context(archive.open(self.member))
        if self.before_waiting and not raw.seekable():
            return io.BufferedReader(_WatchedPipe(raw.fileno(), self.before_waiting))
        return raw if hasattr(raw, "peek") else io.BufferedReader(raw)  # stdin may be a test's

    def _not_text(self, line: int, problem: str, likely_encoding: str) -> UserError:
        cure = "Save it as UTF-8 text"
        if self.encoding_option:
            cure += f", or name its encoding, as in {self.encoding_option}={likely_encoding}"
        return UserError(f"{self.name}, line {line}: {problem}. {cure}.")


def name_of(path: Path | str | None) -> str:
    return "standard input" if path is None else str(path)


def open_unnamed(path: Path) -> IO[bytes]:
    """Open a file without its name, so that `decompressed` judges it by its content alone."""
    with path.open("rb") as named:
        return os.fdopen(os.dup(named.fileno()), "rb")


def decompressed(raw: Any) -> Any:
    from xopen import xopen  # here, so that the model loads without it

    return xopen(raw, "rb", threads=0)


def require_known_encoding(name: str) -> None:
    try:
        "a".encode(name)
    except LookupError:
        raise UserError(f"There is no encoding {name!r}. Try utf-8, cp1252 or utf-16.") from None


def _decoded(raw: Any, encoding: str) -> io.TextIOWrapper:
    stream = decompressed(raw)
    # json has the standard library's one reader of byte order marks. Its other answers are guesses.
    if (marked := json.detect_encoding(stream.peek(4))) in ("utf-8-sig", "utf-16", "utf-32"):
        encoding = marked
    # Bad bytes are let through so that the error can name their line.
    return io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="\n")


class _CallbackError(Exception):
    """Carries an error of `before_waiting`, such as a full disk, past the reader's own handlers."""


class _WatchedPipe(io.FileIO):
    """A pipe that calls `before_waiting` when it has nothing ready, so that we can answer first."""

    def __init__(self, descriptor: int, before_waiting: Callable[[], None]) -> None:
        super().__init__(descriptor, closefd=False)
        self._before_waiting = before_waiting

    def readinto(self, buffer: Any) -> int | None:
        if not select.select([self], [], [], _IDLE_SECONDS)[0]:
            try:
                self._before_waiting()
            except Exception as error:
                raise _CallbackError(error) from None
        return super().readinto(buffer)


def read_lines(
    path: Path | None, encoding: str = "utf-8", encoding_option: str | None = "--encoding"
) -> Iterator[str]:
    """Stream the lines of a file, or of stdin for None. For users' corpora, see `read_segments`."""
    return lines_of(TextFile(path, encoding, encoding_option))


def read_verbatim(path: Path) -> Iterator[str]:
    """The lines that `write_lines` wrote, even if one begins like a byte order mark."""
    with path.open(encoding="utf-8", newline="\n") as stream:
        yield from (line.removesuffix("\n") for line in stream)


def lines_of(file: TextFile) -> Iterator[str]:
    return split_lines(file.chunks(), file.name, file.longest_line)


def split_lines(chunks: Iterable[str], name: str, longest: int = LONGEST_LINE) -> Iterator[str]:
    """Only LF and CRLF end a line, and CR in a file that has no LF. The ends are dropped."""
    remaining = iter(chunks)
    first = next(remaining, "")
    every = chain([first], remaining)
    lines = every if first.endswith("\n") else _lines_ended_by_cr(every, longest)
    for number, line in enumerate(lines, 1):
        line = line.removesuffix("\n").removesuffix("\r")
        if len(line) > longest:
            raise too_long(name, number, longest)
        yield line


def too_long(name: str, line: int, longest: int = LONGEST_LINE) -> UserError:
    return UserError(
        f"{name}, line {line}: over {longest:,} characters. Give text with a sentence or a "
        "paragraph a line."
    )


def _lines_ended_by_cr(chunks: Iterable[str], longest: int) -> Iterator[str]:
    rest = ""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split("\r")
        yield from lines
        if len(rest) > longest:
            break
    if rest:
        yield rest


def read_aligned(paths: Sequence[Path]) -> Iterator[tuple[str, ...]]:
    return zip_aligned([(path, read_lines(path)) for path in paths])


def zip_aligned(
    texts: Sequence[tuple[Path | str | None, Iterable[str]]],
) -> Iterator[tuple[str, ...]]:
    """Stream line-aligned texts side by side. Each is a name for the error, and its lines.

    A text that is not as long as the last one is refused. Each is read once, so pipes will do.
    """
    streams = [iter(lines) for _, lines in texts]
    for done, row in enumerate(zip_longest(*streams)):
        if None in row:
            counts = [
                (name, done if line is None else done + 1 + sum(1 for _ in rest))
                for (name, _), line, rest in zip(texts, row, streams, strict=True)
            ]
            require_same_length(counts)
        yield row


def count_lines(path: Path) -> int:
    return sum(1 for _ in read_lines(path))


def require_same_length(counts: Sequence[tuple[Path | str | None, int]]) -> None:
    """Compare each text's number of lines with the last text's."""
    last_name, last_count = counts[-1]
    for name, count in counts:
        if count != last_count:
            raise UserError(
                f"{name_of(name)} has {count} lines, but {name_of(last_name)} has {last_count} "
                "lines. They must match line for line, blank lines included."
            )


def normalise(line: str) -> str:
    """NFC, each run of white space and control characters made one space, and the ends stripped."""
    if not line.isprintable() or "  " in line:  # a quick test, which spares most lines the search
        line = _SPACE_OR_CONTROL.sub(" ", line)
    return compose(line.strip())


def compose(text: str) -> str:
    """NFC in linear time. `unicodedata` sorts a run of marks slowly, so we sort long runs first."""
    if len(text) > _SHORT_TEXT:
        text = _MAYBE_MANY_MARKS.sub(_in_canonical_order, text)
    return unicodedata.normalize("NFC", text)


def _in_canonical_order(run: re.Match[str]) -> str:
    decomposed = "".join(unicodedata.normalize("NFD", character) for character in run[0])
    groups = groupby(decomposed, lambda character: unicodedata.combining(character) > 0)
    return "".join("".join(sorted(group, key=unicodedata.combining)) for _, group in groups)
