"""Taking named files out of a tar archive."""

import gzip
import shutil
import tarfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tqdm.utils import CallbackIOWrapper

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import staged
from wmt17_plugin.io.streaming import byte_progress_bar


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
