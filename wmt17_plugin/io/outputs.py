"""May this file be replaced? The rule for files that the user did not name one by one.

Such a file is replaced only if there is a record that we wrote it. The record is the folder's
ledger, which holds each file's digest, so a file that the user has edited is safe too. Things that
users copy about without the hidden ledger carry their record inside: a versioned file begins with
our format's stamp, and a folder that is written whole, such as a text model, lists its own files.

The rule for a file that the user does name is in `cli/options.py`.
"""

import fcntl
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io import storage

LEDGER_VERSION = 1
LEDGER = ".wmt17-written.json"

_STAMP_BYTES = 1000


def require_writable(path: Path) -> None:
    """A rename would replace even a read-only file, and root may write to anything."""
    if path.exists() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise UserError(f"{path} is read-only. Name another place, or allow writing: chmod u+w")


def not_ours(path: Path) -> UserError:
    return UserError(
        f"{path} would be replaced, but we did not write it, or it has been changed since. "
        "Move it away, or name another place for the output."
    )


def require_our_file(path: Path, key: str) -> None:
    """Refuse to replace anything but a versioned file of ours whose first fields include `key`.

    The file may be JSON or numpy's .npz. It still counts as ours if it has been cut short.
    """
    if path.exists():
        with path.open("rb") as stream:
            start = stream.read(_STAMP_BYTES)
        if b"format_version" not in start or key.encode() not in start:
            raise not_ours(path)
        require_writable(path)


def require_our_folder(folder: Path, listing: str, key: str) -> None:
    """Refuse to replace a folder unless its JSON file `listing` names all its files at `key`."""
    if folder.is_file():
        raise not_ours(folder)
    has_listing = storage.is_our_json(folder / listing, key)
    ours = {listing, *json.loads((folder / listing).read_bytes())[key]} if has_listing else set()
    for path in sorted(folder.rglob("*")):
        if str(path.relative_to(folder)) not in ours:
            raise not_ours(path)
        if not path.is_symlink():  # removing a link leaves its target alone
            require_writable(path)


class OutputFolder:
    """A folder that we share with the user. Its ledger has the digests of our own files."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def has_ledger(self) -> bool:
        return (self.path / LEDGER).exists()

    def require_free(self, names: Iterable[str]) -> None:
        """Each file must be absent, or still as we wrote it."""
        for name in names:
            if os.path.lexists(path := self.path / name):
                digests = self._ledger().get(name)
                if not (digests and path.is_file() and storage.file_digest(path) in digests):
                    raise not_ours(path)
                require_writable(path)

    def claim(self, names: Iterable[str]) -> None:
        """Add files to the ledger that the caller has recognised as ours."""
        with self._locked():
            self._save({name: [storage.file_digest(self.path / name)] for name in names})

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a scratch folder, whose files take their places here: all of them, or none."""
        self.path.mkdir(parents=True, exist_ok=True)
        scratch = storage.temporary_name(self.path / "outputs")
        try:
            scratch.mkdir(0o700)
            yield scratch
            files = {str(p.relative_to(scratch)): p for p in scratch.rglob("*") if p.is_file()}
            new = {name: [storage.file_digest(path)] for name, path in files.items()}
            with self._locked():
                self.require_free(files)
                old = self._ledger()
                # If we are killed among the moves, both the old and the new files count as ours.
                self._save({name: old.get(name, []) + new[name] for name in files})
                for name, path in files.items():
                    with storage.staged(self.path / name) as temporary:
                        shutil.move(path, temporary)
                self._save(new)
        finally:
            storage.remove(scratch)

    def _ledger(self) -> dict[str, list[str]]:
        path = self.path / LEDGER
        return storage.read_json(path, LEDGER_VERSION).get("files", {}) if path.exists() else {}

    def _save(self, digests: dict[str, list[str]]) -> None:
        files = dict(sorted((self._ledger() | digests).items()))
        storage.write_json(self.path / LEDGER, {"files": files}, LEDGER_VERSION)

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
