"""Downloading one file, so that it is resumed after a cut, retried and checked, and unpacking it.

The bytes go to NAME.part, which is renamed once its checksum is right. Each further request asks
for the range after the bytes that are there. pooch and its like would start again from the first.
"""

import gzip
import logging
import shutil
import tarfile
import time
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

import requests
from tqdm.utils import CallbackIOWrapper

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import file_digest, remove, staged, write_json
from wmt17_plugin.io.streaming import byte_progress_bar
from wmt17_plugin.recipe.layout import WORK_FORMAT_VERSION, stored

logger = logging.getLogger(__name__)

PAUSES = (1, 2, 5, 15, 60)  # seconds before each retry; any progress starts them again
_WORTH_RETRYING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS, *range(500, 600))


def download(
    url: str, path: Path, checksum: str | None = None, first_bytes: int | None = None
) -> None:
    """Make `path`, unless it is there. With `first_bytes`, it gets only the start of the file.

    `checksum` is "ALGORITHM:HEX", where one is published. NAME.json records the file's SHA-256, so
    that a later copy must match even if none is.
    """
    if path.exists():
        return
    part, record = (path.with_name(f"{path.name}.{suffix}") for suffix in ("part", "json"))
    path.parent.mkdir(parents=True, exist_ok=True)
    part.touch()
    pauses, furthest = iter(PAUSES), part.stat().st_size
    while True:
        try:
            _fetch_the_rest(url, part, record, first_bytes)
            break
        except (requests.RequestException, ConnectionError) as error:
            if (reached := part.stat().st_size) > furthest:
                pauses, furthest = iter(PAUSES), reached
            reason, may_pass = _diagnosis(error)
            if not may_pass or (pause := next(pauses, None)) is None:
                raise _failure(url, reason) from None
            logger.warning("%s: %s Trying again in %g s.", url, reason, pause)
            time.sleep(pause)
    digest = f"sha256:{file_digest(part)}"
    wanted = checksum or stored(record).get("checksum") or digest
    algorithm = wanted.partition(":")[0]
    found = digest if algorithm == "sha256" else f"{algorithm}:{file_digest(part, algorithm)}"
    if found != wanted:
        part.unlink()
        cure = "" if checksum else f" If the file has really changed, delete {record}."
        raise _failure(url, f"its checksum is {found}, not {wanted}.{cure}")
    write_json(record, {"url": url, "checksum": digest}, WORK_FORMAT_VERSION)
    part.rename(path)


def _fetch_the_rest(url: str, part: Path, record: Path, limit: int | None) -> None:
    """Make one request. A reply that stops short of the file's end counts as a cut connection."""
    have = part.stat().st_size
    headers: dict[str, Any] = {"Accept-Encoding": "identity"}  # so that offsets hold
    if have:  # if the file has changed since the recorded edition, the server sends all of it
        headers |= {"Range": f"bytes={have}-", "If-Range": stored(record).get("edition")}
    with requests.get(url, headers=headers, stream=True, timeout=60) as reply:
        span, _, size = reply.headers.get("Content-Range", "").partition("/")
        if (span, size) == ("bytes *", str(have)):
            return  # nothing comes after what we have
        if reply.status_code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            reply.raise_for_status()
        if reply.status_code == HTTPStatus.OK:
            have, size = 0, reply.headers.get("Content-Length", "")
        elif not (span.startswith(f"bytes {have}-") and size.isdecimal()):
            part.write_bytes(b"")
            raise ConnectionError("the server cannot resume it")
        tag = reply.headers.get("ETag", "W/")  # a weak one does not vouch for the bytes
        edition = reply.headers.get("Last-Modified") if tag.startswith("W/") else tag
        reply.raw.headers.pop("Content-Encoding", None)  # some servers so label a .gz file
        end = int(size) if size.isdecimal() else None
        with part.open("ab") as stream, byte_progress_bar(part.stem, have, limit or end) as bar:
            stream.truncate(have)
            write_json(record, stored(record) | {"edition": edition}, WORK_FORMAT_VERSION)
            for block in reply.iter_content(1 << 16):
                written = stream.write(block[: limit - have] if limit else block)
                bar.update(written)
                have += written
                if have == limit:
                    return
    if end and have < end:
        raise ConnectionError("the connection was cut")


def _diagnosis(error: BaseException) -> tuple[str, bool]:
    """What went wrong, and whether another try may succeed."""
    if isinstance(error, requests.HTTPError) and (reply := error.response) is not None:
        status = reply.status_code
        return f"the server answered {status} {reply.reason}.", status in _WORTH_RETRYING
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the connection was cut.", True
    is_malformed_address = isinstance(error, ValueError)
    while error.__context__:
        error = error.__context__
    return f"{error}.", not is_malformed_address


def _failure(url: str, reason: str) -> UserError:
    return UserError(
        f"Cannot download {url}: {reason}\nRun again to go on from there, name a mirror "
        "with --set data.url=URL, or give the files with --data."
    )


def unpack(archive: Path, names: Collection[str], root: Path) -> None:
    """Write each named member of a .tgz file to `root`/NAME, all or none.

    No path, link, owner or mode comes from the archive, so it can write nowhere else.
    """
    missing = set(names)
    with ExitStack() as outputs:
        with inflated(archive, "unpacking") as plain, tarfile.open(None, "r|", plain) as members:
            for member in members:
                name = member.name.removeprefix("./")
                if name in missing and member.isreg() and (content := members.extractfile(member)):
                    missing.remove(name)
                    with outputs.enter_context(staged(root / name)).open("wb") as stream:
                        shutil.copyfileobj(content, stream)
        if missing:
            cure = "Delete it to download it again, or give the files with --data."
            raise UserError(f"{archive} lacks {', '.join(sorted(missing))}. {cure}")


@contextmanager
def inflated(path: Path, label: str) -> Iterator[gzip.GzipFile]:
    """Open a downloaded gzip file, and afterwards read on to its checksum, at the very end.

    A damaged file is deleted, so that the next run downloads it again.
    """
    size, shown = path.stat().st_size, f"{label} {path.name}"
    try:
        with path.open("rb") as raw, byte_progress_bar(shown, 0, size) as bar:
            plain = gzip.GzipFile(fileobj=CallbackIOWrapper(bar.update, raw))
            yield plain
            while plain.read(1 << 20):
                pass
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        path.unlink()
        remove(path.with_name(f"{path.name}.json"))  # its checksum would refuse a good copy
        raise UserError(f"{path} is damaged ({error}). Run again to download it afresh.") from None
