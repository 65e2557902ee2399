"""The folder that --out names: the synthetic pairs, the data-bin made of them, and a work folder.

Nothing in it is replaced unless we wrote it, by the rule of `io/outputs.py`.
"""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from wmt17_plugin.back_translation.data_bin import CONTENTS, DataBin
from wmt17_plugin.back_translation.pairs import SYNTHETIC
from wmt17_plugin.corpus.pairs import COUNTS_FILE, COUNTS_VERSION
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.outputs import LEDGER, OutputFolder, not_ours, require_our_folder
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


class OutFolder:
    def __init__(self, path: Path, languages: Sequence[str]) -> None:
        self.path, self.languages, self.direction = path, languages, "-".join(languages)
        self.work, self.data_bin = path / WORK, path / DATA_BIN
        self.files = [*(f"{SYNTHETIC}.{lang}" for lang in languages), COUNTS_FILE]

    def require_free(self, inputs: Iterable[Path], theirs: Path | None) -> None:
        """Refuse a folder that we cannot write without loss. `theirs` is the user's data-bin."""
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
        self._require_replaceable(bool(theirs))

    def is_published(self, fingerprint: str, with_data_bin: bool) -> bool:
        """True if all that the stage with this fingerprint wrote is still there."""
        paths = [self.path / name for name in self.files]
        if with_data_bin:
            paths += [self.data_bin / name for name in (CONTENTS, *self._contents())]
        return all(map(Path.exists, paths)) and self.counts().get("fingerprint") == fingerprint

    def counts(self) -> dict[str, Any]:
        return read_json(self.path / COUNTS_FILE, COUNTS_VERSION)

    def publish(self, pairs: Path, theirs: Path | None, fingerprint: str) -> None:
        """Move the results here from `pairs`. Old and new files are never side by side."""
        counts = read_json(pairs / COUNTS_FILE, COUNTS_VERSION)
        counts |= {"direction": self.direction, "fingerprint": fingerprint}
        self._require_replaceable(bool(theirs))
        for name in (DATA_BIN, "outputs", LEDGER, *self.files):  # what a killed run was writing
            for leftover in self.path.glob(f".{name}.{'[0-9a-f]' * 8}.*"):
                remove(leftover)
        for name in reversed(self.files):
            remove(self.path / name)
        if self._contents():  # renamed first, or a kill could leave files without their list
            remove(self.data_bin.rename(temporary_name(self.data_bin)))
        if theirs:
            self._write_data_bin(pairs, DataBin(theirs, *self.languages))
        with OutputFolder(self.path).writing() as scratch:
            for name in self.files[:-1]:
                shutil.move(pairs / name, scratch / name)
            write_json(scratch / COUNTS_FILE, counts, COUNTS_VERSION)

    def shards(self) -> list[Path]:
        """The data-bins of the real pairs and one shard each, in order."""
        found = self.data_bin.glob("P+M[0-9]*")
        return sorted(found, key=lambda path: (len(path.name), path.name))

    def _write_data_bin(self, pairs: Path, theirs: DataBin) -> None:
        remove(self.data_bin)  # which is empty
        with staged(self.data_bin) as folder:
            theirs.extend(pairs / "pieces.data-bin", folder)
            for shard in pairs.glob("shards/M*.data-bin"):
                theirs.extend(shard, folder / f"P+{shard.stem}")
            names = sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))
            write_json(folder / CONTENTS, {"contents": names}, _CONTENTS_VERSION)

    def _require_replaceable(self, with_data_bin: bool) -> None:
        OutputFolder(self.path).require_free(self.files)
        if with_data_bin or self._contents():
            if self.data_bin.is_symlink():
                raise not_ours(self.data_bin)
            require_our_folder(self.data_bin, CONTENTS, "contents")

    def _contents(self) -> list[str]:
        path = self.data_bin / CONTENTS
        is_ours = is_our_json(path, "contents")
        return list(read_json(path, _CONTENTS_VERSION)["contents"]) if is_ours else []
