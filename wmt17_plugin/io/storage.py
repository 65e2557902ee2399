"""Writing files whole or not at all, versioned JSON, and digests.

A file or folder is written under a temporary name beside its place, and renamed when it is
complete. So a kill or a full disk never leaves half a file under the real name.
"""

import hashlib
import json
import os
import re
import shutil
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from wmt17_plugin.errors import UserError

COMPRESSED_SUFFIXES = (".gz", ".xz", ".bz2", ".zst")

_TEMPORARY_NAME = re.compile(r"\..+\.[0-9a-f]{8}\.(partial|replaced)")


def suffix_of(name: str, lang: str | None = None) -> str:
    """The suffix that tells the format: .tsv for a.tsv.gz.

    One that is the language's code, as in `train.tab` for Tabasaran, tells none.
    """
    suffixes = [s for s in map(str.lower, Path(name).suffixes) if s not in COMPRESSED_SUFFIXES]
    return suffixes[-1] if suffixes and suffixes[-1] != f".{lang}" else ""


def remove(path: Path) -> None:
    """Remove a file, link or folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def temporary_name(path: Path) -> Path:
    # Not the process id, which another machine on the same file system may have too.
    return path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a temporary name for a file or folder, which becomes `path` if the block succeeds.

    The new file gets the mode of the one it replaces, so private text is never open to others.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = temporary_name(path)
    try:
        if path.is_dir():
            temporary.mkdir(0o700)
        elif path.exists():
            temporary.touch(0o600)
        yield temporary
        if temporary.is_file():  # or a power cut could leave the name without its content
            with temporary.open("ab") as stream:
                os.fsync(stream.fileno())
        if path.exists():
            _copy_access(path, temporary)
        if temporary.is_dir() and path.is_dir():
            # A folder cannot be renamed over another.
            replaced = path.rename(temporary.with_suffix(".replaced"))
            temporary.rename(path)
            remove(replaced)
        else:
            temporary.replace(path)
    finally:
        remove(temporary)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """As `staged`, for a folder that was missing or empty when a long job began.

    By now the user, or a second command, may have put something there. Then both are kept.
    """
    path = path.resolve()
    beside = path.with_name(f"{path.name}-{os.urandom(4).hex()}")
    with staged(beside) as temporary:
        temporary.mkdir(0o700 if path.exists() else 0o777)
        yield temporary
        _copy_access(path, temporary)
    try:
        beside.rename(path)  # which replaces nothing but an empty folder
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. So the result is in {beside}.") from None


def _copy_access(old: Path, new: Path) -> None:
    with suppress(FileNotFoundError):  # another process may be replacing it too
        status = old.stat()
        # Only root may give a file away, and some file systems know neither owners nor modes.
        for owner in (-1, status.st_uid):
            with suppress(OSError):
                os.chown(new, owner, status.st_gid)
        with suppress(OSError):
            new.chmod(status.st_mode)


def remove_leftovers(folder: Path) -> None:
    """Remove what `staged` was writing anywhere below when its process was killed."""
    for path in list(folder.rglob(".*")):
        if _TEMPORARY_NAME.fullmatch(path.name):
            remove(path)


def is_whole_archive(path: Path, thorough: bool = False) -> bool:
    """True if a checkpoint, which is a zip file, is all there. `thorough` reads every byte."""
    try:
        with zipfile.ZipFile(path) as archive:
            # On a full disk fairseq tries again in the same file, behind its first attempt.
            starts_well = min(member.header_offset for member in archive.infolist()) == 0
            return starts_well and not (thorough and archive.testzip())
    except (FileNotFoundError, zipfile.BadZipFile, EOFError, ValueError, RuntimeError):
        return False


def require_whole_weights(path: Path) -> None:
    """A checkpoint's zip file has a checksum for each tensor, which torch does not look at."""
    if zipfile.is_zipfile(path) and not is_whole_archive(path, thorough=True):
        raise damaged(path)


def damaged(path: Path) -> UserError:
    return UserError(f"{path} is damaged or cut short. Restore it, or delete it.")


@contextmanager
def write_text(path: Path) -> Iterator[TextIO]:
    """Open a UTF-8 file that appears only once it is complete. A name like a.gz compresses it."""
    is_open_already = str(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    if is_open_already or (path.exists() and not path.is_file()):  # never rename over a stream
        with path.open("a", encoding="utf-8", newline="\n") as stream:
            yield stream
        return
    with staged(path) as temporary, _open_to_write(temporary, path.suffix.lower()) as stream:
        yield stream


def _open_to_write(path: Path, suffix: str) -> Any:
    if suffix not in COMPRESSED_SUFFIXES:
        return path.open("w", encoding="utf-8", newline="\n")
    from xopen import xopen  # here, so that the model loads without it

    return xopen(path, "wt", threads=0, format=suffix[1:], encoding="utf-8", newline="\n")


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with write_text(path) as stream:
        stream.writelines(f"{line}\n" for line in lines)


def write_json(path: Path, content: dict[str, Any], version: int) -> None:
    with write_text(path) as stream:
        json.dump({"format_version": version, **content}, stream, ensure_ascii=False, indent=2)
        stream.write("\n")


def read_json(path: Path, version: int) -> dict[str, Any]:
    """Read what `write_json` wrote, refusing a format newer than `version`."""
    try:
        content: dict[str, Any] = json.loads(path.read_text(encoding="utf-8-sig"))
        found = int(content.pop("format_version"))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UserError(f"{path} is damaged. Restore it, or make it again.") from None
    require_known_format(str(path), found, version)
    return content


def is_our_json(path: Path, key: str) -> bool:
    """True if `write_json` wrote the file with that key. A user's file may have the same name."""
    try:
        return path.is_file() and {"format_version", key} <= json.loads(path.read_bytes()).keys()
    except (OSError, ValueError, AttributeError):
        return False


def require_known_format(what: str, found: int, newest: int) -> None:
    if found > newest:
        raise UserError(
            f"{what} has format version {found}, and this release reads up to {newest}. "
            "Upgrade wmt17_plugin."
        )


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    digest = hashlib.new(algorithm, usedforsecurity=False)
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def value_digest(value: object) -> str:
    """The SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def text_digest(lines: Iterable[str]) -> str:
    """The digest of the file that `write_lines` would write."""
    digest = hashlib.sha256()
    for line in lines:
        digest.update(f"{line}\n".encode())
    return digest.hexdigest()
