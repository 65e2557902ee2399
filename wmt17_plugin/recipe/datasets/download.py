"""Downloading one file: resumed after a cut, retried, and checked.

pooch and its like start a cut download again from its first byte.
"""

import gzip
import logging
import re
import shutil
import tarfile
import time
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

import requests
from tqdm.utils import CallbackIOWrapper

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import file_digest, read_json, staged, write_json
from wmt17_plugin.io.streaming import byte_progress_bar
from wmt17_plugin.recipe.layout import WORK_FORMAT_VERSION

# Taking named files out of a tar archive.


class DamagedArchiveError(UserError):
    pass


def unpack(archive: Path, names: Collection[str], root: Path) -> None:
    """Write each named member to `root`/NAME, all or none.

    No path, link, owner or mode comes from the archive, so it can write nowhere else.
    """
    missing = set(names)
    with ExitStack() as outputs:
        with _inflated(archive, "unpacking") as plain, tarfile.open(None, "r|", plain) as members:
            for member in members:
                name = member.name.removeprefix("./")
                if name in missing and member.isreg() and (content := members.extractfile(member)):
                    missing.remove(name)
                    with outputs.enter_context(staged(root / name)).open("wb") as stream:
                        shutil.copyfileobj(content, stream)
        if missing:
            raise UserError(
                f"{archive} lacks {', '.join(sorted(missing))}. Delete it to download it again, "
                "or give the files with --data."
            )


def require_whole_gzip(path: Path) -> None:
    with _inflated(path, "checking"):
        pass


@contextmanager
def _inflated(path: Path, label: str) -> Iterator[gzip.GzipFile]:
    size, shown = path.stat().st_size, f"{label} {path.name}"
    try:
        with path.open("rb") as raw, byte_progress_bar(shown, 0, size) as bar:
            plain = gzip.GzipFile(fileobj=CallbackIOWrapper(bar.update, raw))
            yield plain
            while plain.read(1 << 20):  # gzip's own checksum is at the very end
                pass
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DamagedArchiveError(f"{path} is damaged ({error}).") from None


logger = logging.getLogger(__name__)

PAUSES = (1, 2, 5, 15, 60)  # seconds before each retry; any progress starts them again
_TIMEOUT_SECONDS = 60
_BLOCK_BYTES = 1 << 16
_CONTENT_RANGE = re.compile(r"bytes (?P<first>\d+)-(?P<last>\d+)/(?:(?P<size>\d+)|\*)")
_WORTH_RETRYING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


@dataclass(frozen=True)
class Remote:
    url: str
    checksum: str | None = None  # "ALGORITHM:HEX", where one is published
    first_bytes: int | None = None  # if only the file's start is wanted


class _CutShortError(OSError):
    pass


def download(remote: Remote, path: Path) -> None:
    """Make `path`, unless it is there. NAME.json keeps its SHA-256, for a later copy to match."""
    if path.exists():
        return
    part, record_path = (path.with_name(f"{path.name}.{suffix}") for suffix in ("part", "json"))
    path.parent.mkdir(parents=True, exist_ok=True)
    part.touch()
    _fetch_with_retries(remote, part, record_path)
    digest = f"sha256:{file_digest(part)}"
    wanted = remote.checksum or _read(record_path).get("checksum") or digest
    algorithm = wanted.partition(":")[0]
    found = digest if algorithm == "sha256" else f"{algorithm}:{file_digest(part, algorithm)}"
    if found != wanted:
        part.unlink()
        cure = "" if remote.checksum else f" If the file has really changed, delete {record_path}."
        raise _failure(remote, f"its checksum is {found}, not {wanted}.{cure}")
    write_json(record_path, {"url": remote.url, "checksum": digest}, WORK_FORMAT_VERSION)
    part.rename(path)


def _fetch_with_retries(remote: Remote, part: Path, record_path: Path) -> None:
    pauses, furthest = iter(PAUSES), part.stat().st_size
    while True:
        try:
            is_whole = _fetch_more(remote, part, record_path)
            while not is_whole:
                is_whole = _fetch_more(remote, part, record_path, follow_up=True)
            return
        except (requests.RequestException, _CutShortError) as error:
            if (reached := part.stat().st_size) > furthest:
                pauses, furthest = iter(PAUSES), reached
            pause = next(pauses, None) if _is_transient(error) else None
            if pause is None:
                raise _failure(remote, _described(error)) from None
            logger.warning("%s: %s Trying again in %g s.", remote.url, _described(error), pause)
            time.sleep(pause)


def _fetch_more(remote: Remote, part: Path, record_path: Path, follow_up: bool = False) -> bool:
    """Ask for the rest of the file, and return whether it is now whole.

    A server may send only some of the range. The next request is then a `follow_up`.
    """
    record, start, limit = _read(record_path), part.stat().st_size, remote.first_bytes
    headers = {"Accept-Encoding": "identity"}  # the bytes as they are stored, so that offsets hold
    if start:
        headers["Range"] = f"bytes={start}-"
        if record.get("edition"):  # if the file has changed since, the server then sends all of it
            headers["If-Range"] = record["edition"]
    with requests.get(remote.url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as reply:
        span = reply.headers.get("Content-Range", "")
        if reply.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            if span == f"bytes */{start}" or (follow_up and not span):
                return True  # nothing comes after what we have
            part.write_bytes(b"")
            raise _CutShortError("the server cannot resume it")
        reply.raise_for_status()
        sent = _CONTENT_RANGE.fullmatch(span)
        is_partial = reply.status_code == HTTPStatus.PARTIAL_CONTENT
        # `end` is where this reply ends, and `size` where the file does. None is for unknown.
        if not is_partial:
            length = reply.headers.get("Content-Length", "")
            start, end = 0, int(length) if length.isdecimal() else None
            size = end
        elif sent and int(sent["first"]) == start <= int(sent["last"]):
            end, size = int(sent["last"]) + 1, int(sent["size"]) if sent["size"] else None
        else:
            part.write_bytes(b"")
            raise _CutShortError("the server sent another part of it")
        total = min(filter(None, [size, limit]), default=None)
        with part.open("ab") as stream, byte_progress_bar(part.stem, start, total) as bar:
            stream.truncate(start)
            write_json(record_path, record | {"edition": _edition(reply)}, WORK_FORMAT_VERSION)
            reply.raw.headers.pop("Content-Encoding", None)  # some servers so label a .gz file
            for block in reply.iter_content(_BLOCK_BYTES):
                wanted = block[: limit - start] if limit else block
                start += stream.write(wanted)
                bar.update(len(wanted))
                if start == limit:
                    return True
    if end and start < end:
        raise _CutShortError("the connection was cut")
    return not is_partial or start == size


def _edition(reply: requests.Response) -> str | None:
    tag = reply.headers.get("ETag")
    return tag if tag and not tag.startswith("W/") else reply.headers.get("Last-Modified")


def _is_transient(error: Exception) -> bool:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        status = error.response.status_code
        return status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in _WORTH_RETRYING
    return not isinstance(error, ValueError)  # a malformed address


def _described(error: Exception) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code} {error.response.reason}."
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the connection was cut."
    cause: BaseException = error
    while cause.__context__:
        cause = cause.__context__
    return f"{cause}."


def _failure(remote: Remote, reason: str) -> UserError:
    return UserError(
        f"Cannot download {remote.url}: {reason}\nRun again to go on from there, name a mirror "
        "with --set data.url=URL, or give the files with --data."
    )


def _read(record_path: Path) -> dict[str, Any]:
    return read_json(record_path, WORK_FORMAT_VERSION) if record_path.exists() else {}
