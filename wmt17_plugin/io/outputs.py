"""Files that the user did not name one by one. They are replaced only if we wrote them."""

import fcntl
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import (
    file_digest,
    is_our_json,
    read_json,
    remove,
    staged,
    temporary_name,
    write_json,
)

FORMAT_VERSION = 1
LEDGER = ".wmt17-written.json"


def require_writable(path: Path) -> None:
    """A rename would replace even a read-only file, and root may write to anything."""
    if path.exists() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise UserError(f"{path} is read-only. Name another place, or allow writing: chmod u+w")


def not_ours(path: Path) -> UserError:
    return UserError(
        f"{path} would be replaced, but we did not write it, or it has been changed since. "
        "Move it away, or name another place for the output."
    )


def require_our_json(path: Path, key: str) -> None:
    """Refuse to replace a JSON file unless we wrote it, which its `key` shows."""
    if path.exists() and not is_our_json(path, key):
        raise not_ours(path)


class OutputFolder:
    """A folder that we share with the user. Its ledger has the digests of our own files."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def has_ledger(self) -> bool:
        return (self.path / LEDGER).exists()

    def is_free(self, name: str) -> bool:
        """Whether we may write it: it is not there, or it is still as we wrote it."""
        path = self.path / name
        if not os.path.lexists(path):
            return True
        digests = self._ledger().get(name)
        return bool(digests and path.is_file() and file_digest(path) in digests)

    def require_free(self, names: Iterable[str]) -> None:
        for name in names:
            if not self.is_free(name):
                raise not_ours(self.path / name)
            require_writable(self.path / name)

    def claim(self, names: Iterable[str]) -> None:
        """Add to the ledger files that we wrote in a release that kept none."""
        with self._locked():
            self._save({name: [file_digest(self.path / name)] for name in names})

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a scratch folder, whose files take their places here: all of them, or none."""
        self.path.mkdir(parents=True, exist_ok=True)
        scratch = temporary_name(self.path / "outputs")
        try:
            scratch.mkdir(0o700)
            yield scratch
            files = {str(p.relative_to(scratch)): p for p in scratch.rglob("*") if p.is_file()}
            new = {name: [file_digest(path)] for name, path in files.items()}
            with self._locked():
                self.require_free(files)
                old = self._ledger()
                # If we are killed among the moves, both the old and the new files count as ours.
                self._save({name: old.get(name, []) + new[name] for name in files})
                for name, path in files.items():
                    with staged(self.path / name) as temporary:
                        shutil.move(path, temporary)
                self._save(new)
        finally:
            remove(scratch)

    def _ledger(self) -> dict[str, list[str]]:
        path = self.path / LEDGER
        return read_json(path, FORMAT_VERSION).get("files", {}) if path.exists() else {}

    def _save(self, digests: dict[str, list[str]]) -> None:
        files = dict(sorted((self._ledger() | digests).items()))
        write_json(self.path / LEDGER, {"files": files}, FORMAT_VERSION)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Two commands may write here at once, and neither must drop the other's entries."""
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            with suppress(OSError):  # some network file systems have no locks
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)
