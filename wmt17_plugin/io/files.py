"""From a file's bytes to text: compression, encodings, and pipes that wait."""

import io
import json
import os
import re
import select
import stat
import sys
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from wmt17_plugin.errors import UserError

LONGEST_LINE = 1_000_000  # characters
LONGEST_ENCODED_LINE = 12 * LONGEST_LINE  # a character may become an escape, with marks and spaces

_IDLE_SECONDS = 0.01  # a pipe that is silent for this long has nothing ready
# UTF-16 and binary files can be valid UTF-8. One stray NUL inside a line is just a space.
_BINARY_NULS = re.compile(r"^\0|\0.?\0|\0\n")


class EncodingError(UserError):
    pass


def name_of(path: Path | str | None) -> str:
    return "standard input" if path is None else str(path)


def open_unnamed(path: Path) -> IO[bytes]:
    """Open a file without its name, so that `decompressed` judges it by its content alone."""
    with path.open("rb") as named:
        return os.fdopen(os.dup(named.fileno()), "rb")


def decompressed(raw: Any) -> Any:
    from xopen import xopen  # here, so that the model loads without it

    return xopen(raw, "rb", threads=0)


@dataclass(frozen=True)
class TextFile:
    path: Path | None  # None for stdin
    encoding: str = "utf-8"  # unless it has a byte order mark
    encoding_option: str | None = "--encoding"  # the flag or key that an error suggests
    before_waiting: Callable[[], None] | None = None  # called whenever a pipe has nothing ready
    member: str | None = None  # of a zip archive
    longest_line: int = LONGEST_LINE

    @property
    def name(self) -> str:
        """For messages."""
        return f"{self.path} ({self.member})" if self.member else name_of(self.path)

    @property
    def file_name(self) -> str:
        """The name that may tell its format and languages. Stdin has one too after `< FILE`."""
        if self.path:
            return Path(self.member or self.path).name
        with suppress(OSError, ValueError):  # stdin may be closed, or a stand-in
            return Path(os.path.realpath(f"/dev/fd/{sys.stdin.fileno()}")).name
        return ""

    @property
    def can_be_read_again(self) -> bool:
        return self.path is not None and self.path.is_file()

    @property
    def never_waits(self) -> bool:
        with suppress(OSError, ValueError):
            return stat.S_ISREG((self.path.stat() if self.path else os.fstat(0)).st_mode)
        return False

    def chunks(self) -> Iterator[str]:
        """Stream the text in chunks that end in LF. An over-long line comes as several."""
        lines = 0
        try:
            with ExitStack() as stack:
                text = _decoded(decompressed(self._open(stack)), self.encoding)
                stack.callback(_detach, text)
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
        raw: Any = stack.enter_context(open_unnamed(self.path)) if self.path else sys.stdin.buffer
        if self.member:
            archive = stack.enter_context(zipfile.ZipFile(raw))
            return stack.enter_context(archive.open(self.member))
        if self.before_waiting and not raw.seekable():
            return io.BufferedReader(_WatchedPipe(raw.fileno(), self.before_waiting))
        return raw if hasattr(raw, "peek") else io.BufferedReader(raw)  # stdin may be a stand-in

    def _not_text(self, line: int, problem: str, likely_encoding: str) -> EncodingError:
        cure = "Save it as UTF-8 text"
        if self.encoding_option:
            cure += f", or name its encoding, as in {self.encoding_option}={likely_encoding}"
        return EncodingError(f"{self.name}, line {line}: {problem}. {cure}.")


def require_known_encoding(name: str) -> None:
    try:
        "a".encode(name)
    except LookupError:
        raise UserError(f"There is no encoding {name!r}. Try utf-8, cp1252 or utf-16.") from None


def _decoded(stream: Any, encoding: str) -> io.TextIOWrapper:
    # json has the standard library's one reader of byte order marks. Its other answers are guesses.
    if (marked := json.detect_encoding(stream.peek(4))) in ("utf-8-sig", "utf-16", "utf-32"):
        encoding = marked
    # Bad bytes are let through so that the error can name their line.
    return io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="\n")


def _detach(text: io.TextIOWrapper) -> None:
    """Keep the wrapper from closing stdin."""
    with suppress(ValueError):  # after an error, the garbage collector may have closed it already
        text.detach()


class _CallbackError(Exception):
    """Carries an error of `before_waiting`, such as a full disk, past the reader's own handlers."""


class _WatchedPipe(io.RawIOBase):
    def __init__(self, descriptor: int, before_waiting: Callable[[], None]) -> None:
        self._file = io.FileIO(descriptor, closefd=False)
        self._before_waiting = before_waiting

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if not select.select([self._file], [], [], _IDLE_SECONDS)[0]:
            try:
                self._before_waiting()
            except Exception as error:
                raise _CallbackError(error) from None
        return self._file.readinto(buffer)
