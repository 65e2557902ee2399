"""The folder that --out names. Nothing in it is replaced unless we wrote it."""

import os
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wmt17_plugin.back_translation.data_bin import CONTENTS, DataBin
from wmt17_plugin.back_translation.pairs import SYNTHETIC
from wmt17_plugin.corpus.pairs import COUNTS_FILE, COUNTS_VERSION
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.outputs import LEDGER, OutputFolder, not_ours
from wmt17_plugin.io.storage import (
    is_our_json,
    read_json,
    remove,
    staged,
    temporary_name,
    write_json,
)
from wmt17_plugin.recipe.layout import RUN_FILE
from wmt17_plugin.workflow.lock import LOCK_FILE

WORK, DATA_BIN = "work", "data-bin"
_CONTENTS_VERSION = 1


@dataclass(frozen=True)
class OutFolder:
    path: Path
    languages: Sequence[str]

    @property
    def direction(self) -> str:
        return "-".join(self.languages)

    @property
    def work(self) -> Path:
        return self.path / WORK

    @property
    def data_bin(self) -> Path:
        return self.path / DATA_BIN

    @property
    def files(self) -> list[str]:
        return [*(f"{SYNTHETIC}.{lang}" for lang in self.languages), COUNTS_FILE]

    def require_free(self, inputs: Iterable[Path], theirs: Path | None) -> None:
        """`theirs` is the user's data-bin."""
        if theirs and self.path.resolve().is_relative_to(theirs.resolve()):
            raise UserError(f"{self.path} is in {theirs}, which is never written to. Move --out.")
        ours = [self.work, self.data_bin, *(self.path / name for name in self.files)]
        for path in inputs:
            if place := next((p for p in ours if path.resolve().is_relative_to(p.resolve())), None):
                raise UserError(f"Writing {place} would replace {path}. Name another --out.")
        is_our_work = (self.work / LOCK_FILE).exists() and not (self.work / RUN_FILE).exists()
        if self.work.exists() and not is_our_work and any(self.work.iterdir()):
            raise not_ours(self.work)
        begun = {path.name.split(".")[1] for path in self.work.glob("settings/sample.*.sh")}
        if is_our_json(self.path / COUNTS_FILE, "direction"):  # which outlasts the work folder
            begun.add(self.counts()["direction"])
        for other in begun - {self.direction}:
            raise UserError(f"{self.path} has the pairs for {other}. Name another --out.")
        OutputFolder(self.path).require_free(self.files)
        if theirs or self._contents():
            self._require_free_data_bin()

    def is_published(self, fingerprint: str, with_data_bin: bool) -> bool:
        """Whether all that the stage with this fingerprint wrote is still there."""
        is_there = all((self.path / name).exists() for name in self.files)
        if with_data_bin:
            names = self._contents()
            is_there &= bool(names) and all((self.data_bin / name).exists() for name in names)
        return is_there and self.counts().get("fingerprint") == fingerprint

    def counts(self) -> dict[str, Any]:
        return read_json(self.path / COUNTS_FILE, COUNTS_VERSION)

    def publish(self, pairs: Path, theirs: Path | None, fingerprint: str) -> None:
        """Move the results here from `pairs`. Old and new files are never side by side."""
        counts = read_json(pairs / COUNTS_FILE, COUNTS_VERSION)
        counts |= {"direction": self.direction, "fingerprint": fingerprint}
        shared = OutputFolder(self.path)
        shared.require_free(self.files)
        if theirs or self._contents():
            self._require_free_data_bin()
        for name in (DATA_BIN, "outputs", LEDGER, *self.files):  # what a killed run was writing
            for leftover in self.path.glob(f".{name}.{'[0-9a-f]' * 8}.*"):
                remove(leftover)
        for name in reversed(self.files):
            remove(self.path / name)
        if self._contents():  # renamed first, or a kill could leave files without their list
            remove(self.data_bin.rename(temporary_name(self.data_bin)))
        if theirs:
            self._write_data_bin(pairs, DataBin(theirs, *self.languages))
        with shared.writing() as scratch:
            for name in self.files[:-1]:
                shutil.move(pairs / name, scratch / name)
            write_json(scratch / COUNTS_FILE, counts, COUNTS_VERSION)

    def shards(self) -> list[Path]:
        found = self.data_bin.glob("P+M[0-9]*")
        return sorted(found, key=lambda path: (len(path.name), path.name))

    def _write_data_bin(self, pairs: Path, theirs: DataBin) -> None:
        remove(self.data_bin)  # which is empty
        with staged(self.data_bin) as folder:
            theirs.extend(pairs / "pieces.data-bin", folder)
            for shard in pairs.glob("shards/M*.data-bin"):
                theirs.extend(shard, folder / f"P+{shard.stem}")
            write_json(folder / CONTENTS, {"contents": _names_in(folder)}, _CONTENTS_VERSION)

    def _require_free_data_bin(self) -> None:
        if self.data_bin.is_symlink() or self.data_bin.is_file():
            raise not_ours(self.data_bin)
        for name in sorted({*_names_in(self.data_bin)} - {*self._contents()}):
            raise not_ours(self.data_bin / name)

    def _contents(self) -> list[str]:
        path = self.data_bin / CONTENTS
        is_ours = is_our_json(path, "contents")
        return list(read_json(path, _CONTENTS_VERSION)["contents"]) if is_ours else []


def _names_in(folder: Path) -> list[str]:
    paths = (path for path in folder.rglob("*") if path.name != CONTENTS)
    return sorted(os.path.relpath(path, folder) for path in paths)
