"""The folder that --out names: the synthetic pairs, the data-bin made of them, and a work folder.

The new data-bin is the user's own, which is only ever read, with the synthetic pairs as a further
training part. Nothing in the folder is replaced unless we wrote it, by the rule of `io/outputs.py`.
"""

import os
import re
import shutil
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wmt17_plugin.corpus.pairs import COUNTS_FILE, COUNTS_VERSION, DROPPED_FILE, SYNTHETIC
from wmt17_plugin.errors import UserError
from wmt17_plugin.io import storage
from wmt17_plugin.io.lines import count_lines
from wmt17_plugin.io.outputs import LEDGER, OutputFolder, not_ours, require_our_folder
from wmt17_plugin.recipe.layout import RUN_FILE
from wmt17_plugin.workflow.lock import LOCK_FILE

WORK, DATA_BIN = "work", "data-bin"
_CONTENTS_VERSION, _SHARDS = 2, "P+M[0-9]*"
# Lists the files of a data-bin of ours by name. Digests cannot vouch for links, whose targets may
# change. It also says which side of each part is machine output, alike for its shards.
CONTENTS = ".wmt17-contents.json"
# How each kind of index begins, and where it has its number of sentences.
# `cached` reads the same files as `lazy`, but fairseq-train fails on it.
_INDEXES = {b"MMIDIDX\0": ("mmap", 18), b"TNTIDX\0\0": ("lazy", 32)}


@dataclass(frozen=True)
class DataBin:
    """A folder that fairseq-preprocess wrote."""

    folder: Path
    src: str
    tgt: str

    def _found(self) -> dict[str, Path]:
        """The source sides of train, train1, …, which fairseq finds under either direction."""
        found: dict[str, Path] = {}
        pairs = (f"{self.src}-{self.tgt}", f"{self.tgt}-{self.src}")
        while True:
            sides = (self.folder / f"{_split(len(found))}.{pair}.{self.src}" for pair in pairs)
            present = [side for side in sides if side.exists() or _index(side).exists()]
            if not present:
                return found
            found[_split(len(found))] = present[0]

    def machine_output(self) -> dict[str, str]:
        """For each part that a back-translation made, the language that a model wrote."""
        folder = self.folder.resolve()
        listing = _listing(folder.parent if folder.match(_SHARDS) else folder)
        # A run's data-bins have no such list, and nor had version 1. Both link the real parts, and
        # name their own with the machine's side first.
        works = (parent.parent for parent in folder.parents if parent.name == DATA_BIN)
        if not listing and not any((work / RUN_FILE).exists() for work in works):
            return {}
        own = (x.name for x in self._found().values() if not _is_linked(x))
        by_name = re.findall(r"\b(train\d+)\.(\w+)-", " ".join(own))
        return dict(listing.get("machine_output", by_name))

    @property
    def left_out(self) -> list[str]:
        """The parts that would teach a model to write as the model of an earlier round did."""
        return [name for name, lang in self.machine_output().items() if lang == self.tgt]

    @property
    def parts(self) -> dict[str, Path]:
        return {name: side for name, side in self._found().items() if name not in self.left_out}

    def require_training_pairs(self) -> None:
        if "train" not in self.parts:
            raise UserError(
                f"{self.folder} has no train.{self.src}-{self.tgt}.* or train.{self.tgt}-"
                f"{self.src}.* with real translations as its target. Give the data-bin of your "
                "real training pairs."
            )
        _describe(self.parts["train"])  # which refuses a damaged index

    @property
    def implementation(self) -> str:
        """fairseq's --dataset-impl, which is one for all parts."""
        return _describe(self.parts["train"])[0]

    @property
    def size(self) -> int:
        return sum(_describe(part)[1] for part in self.parts.values())

    def files(self) -> list[Path]:
        """Without those of other parts, such as a train3 that follows no train2."""
        splits = self.parts
        return sorted(
            path
            for path in self.folder.glob("[!.]*")
            if path.is_file() and path.name != "preprocess.log"
            if not re.match(r"train\d+\.", path.name) or path.name.partition(".")[0] in splits
        )

    def extend(self, binarised: Path, out: Path, is_forward: bool = False) -> dict[str, str]:
        """Make `out` of this data-bin and, as its next part, the train.* moved from `binarised`.

        Returns the `machine_output` of `out`. Forward translations become its only training part,
        since a student learns from its teacher alone.

        Only the training parts are links. The rest is small, and fairseq-preprocess would write
        through a link if it were ever given `out`.
        """
        out.mkdir(parents=True)
        names = {name: _split(n) for n, name in enumerate(() if is_forward else self.parts)}
        new = _split(len(names))
        for path in self.files():
            if not (split := path.name.partition(".")[0]).startswith("train"):
                shutil.copyfile(path, out / path.name)
            elif not is_forward:
                _link(path.resolve(), out / path.name.replace(split, names.get(split, split), 1))
        for path in binarised.glob("train.*"):
            shutil.move(path, out / path.name.replace("train", new, 1))
        kept = {names[name]: lang for name, lang in self.machine_output().items() if name in names}
        return kept | {new: self.tgt if is_forward else self.src}


def _listing(data_bin: Path) -> dict[str, Any]:
    """Empty unless we wrote the data-bin."""
    path = data_bin / CONTENTS
    is_ours = storage.is_our_json(path, "contents")
    return storage.read_json(path, _CONTENTS_VERSION) if is_ours else {}


def _link(part: Path, link: Path) -> None:
    """A rerun replaces a data-bin of ours and its shards, so nothing may point into them."""
    if not any((folder / CONTENTS).exists() for folder in part.parents[:2]):
        link.symlink_to(part)
        return
    try:
        link.hardlink_to(part)
    except OSError:  # as on another file system
        shutil.copyfile(part, link)


def _split(number: int) -> str:
    return f"train{number or ''}"


def _index(side: Path) -> Path:
    return side.with_name(f"{side.name}.idx")


def _is_linked(side: Path) -> bool:
    return side.is_symlink() or _index(side).is_symlink()


def _describe(side: Path) -> tuple[str, int]:
    """A binarised side's --dataset-impl, and its number of sentences."""
    if not _index(side).exists():
        return "raw", count_lines(side)
    with _index(side).open("rb") as index:
        header = index.read(40)
    if header[:8] not in _INDEXES or len(header) < _INDEXES[header[:8]][1] + 8:
        raise UserError(
            f"{_index(side)} is damaged, or of a kind that fairseq-preprocess cannot write. "
            "Binarise the data again."
        )
    implementation, place = _INDEXES[header[:8]]
    return implementation, struct.unpack_from("<Q", header, place)[0]


class OutFolder:
    def __init__(self, path: Path, languages: Sequence[str], is_forward: bool = False) -> None:
        self.path, self.languages, self.direction = path, languages, "-".join(languages)
        self._is_forward = is_forward
        self.work, self.data_bin = path / WORK, path / DATA_BIN
        self.files = [*(f"{SYNTHETIC}.{lang}" for lang in languages), DROPPED_FILE, COUNTS_FILE]

    def require_free(self, inputs: Iterable[Path], user_bin: Path | None) -> None:
        """Refuse a folder that we cannot write without loss. `user_bin` is the user's data-bin."""
        if ":" in f"{self.path}{os.path.relpath(self.path.resolve())}":
            raise UserError(f"fairseq would split {self.path} at its colon. Name another --out.")
        if user_bin and self.path.resolve().is_relative_to(user_bin.resolve()):
            raise UserError(f"{self.path} is in {user_bin}, which we never change. Move --out.")
        ours = [self.work, self.data_bin, *(self.path / name for name in self.files)]
        for path in inputs:
            if place := next((p for p in ours if path.resolve().is_relative_to(p.resolve())), None):
                raise UserError(f"Writing {place} would replace {path}. Name another --out.")
        is_our_work = (self.work / LOCK_FILE).exists() and not (self.work / RUN_FILE).exists()
        if self.work.exists() and not is_our_work and any(self.work.iterdir()):
            raise not_ours(self.work)
        begun = {path.name.split(".")[1] for path in self.work.glob("settings/sample.*.sh")}
        if self._is_forward:  # the stages are named as for a back-translation
            begun = {"-".join(each.split("-")[::-1]) for each in begun}
        if storage.is_our_json(self.path / COUNTS_FILE, "direction"):  # it outlasts `work`
            begun.add(self.counts()["direction"])
        for other in begun - {self.direction}:
            raise UserError(f"{self.path} has the pairs for {other}. Name another --out.")
        self._require_replaceable(bool(user_bin))

    def is_published(self, fingerprint: str, with_data_bin: bool) -> bool:
        """True if all that the stage with this fingerprint wrote is still there.

        The list of what was left out is not worth translating again.
        """
        paths = [self.path / name for name in self.files if name != DROPPED_FILE]
        if with_data_bin:
            paths += [self.data_bin / name for name in (CONTENTS, *self._contents())]
        return all(map(Path.exists, paths)) and self.counts().get("fingerprint") == fingerprint

    def counts(self) -> dict[str, Any]:
        return storage.read_json(self.path / COUNTS_FILE, COUNTS_VERSION)

    def publish(self, pairs: Path, user_bin: Path | None, fingerprint: str) -> None:
        """Move the results here from `pairs`. Old and new files are never side by side."""
        counts = storage.read_json(pairs / COUNTS_FILE, COUNTS_VERSION)
        counts |= {"direction": self.direction, "fingerprint": fingerprint}
        self._require_replaceable(bool(user_bin))
        for name in (DATA_BIN, "outputs", LEDGER, *self.files):  # what a killed run was writing
            for leftover in self.path.glob(f".{name}.{'[0-9a-f]' * 8}.*"):
                storage.remove(leftover)
        for name in reversed(self.files):
            storage.remove(self.path / name)
        if self._contents():  # renamed first, or a kill could leave files without their list
            storage.remove(self.data_bin.rename(storage.temporary_name(self.data_bin)))
        if user_bin:
            self._write_data_bin(pairs, DataBin(user_bin, *self.languages))
        with OutputFolder(self.path).writing() as scratch:
            for name in self.files[:-1]:
                shutil.move(pairs / name, scratch / name)
            storage.write_json(scratch / COUNTS_FILE, counts, COUNTS_VERSION)

    def shards(self) -> list[Path]:
        """The data-bins of the real pairs and one shard each, in order."""
        return sorted(self.data_bin.glob(_SHARDS), key=lambda path: (len(path.name), path.name))

    def _write_data_bin(self, pairs: Path, user_bin: DataBin) -> None:
        storage.remove(self.data_bin)  # which is empty
        with storage.staged(self.data_bin) as folder:
            written = user_bin.extend(pairs / "subwords.data-bin", folder, self._is_forward)
            for shard in pairs.glob("shards/M*.data-bin"):
                user_bin.extend(shard, folder / f"P+{shard.stem}", self._is_forward)
            names = sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))
            contents = {"contents": names, "machine_output": written}
            storage.write_json(folder / CONTENTS, contents, _CONTENTS_VERSION)

    def _require_replaceable(self, with_data_bin: bool) -> None:
        OutputFolder(self.path).require_free(self.files)
        if with_data_bin or self._contents():
            if self.data_bin.is_symlink():
                raise not_ours(self.data_bin)
            require_our_folder(self.data_bin, CONTENTS, "contents")

    def _contents(self) -> list[str]:
        return list(_listing(self.data_bin).get("contents", ()))


def publish(
    pairs: Path,
    /,
    languages: Sequence[str],
    data_bin: str,
    fingerprint: str,
    out: Path,
    is_forward: bool = False,
) -> None:
    """Move the results from `pairs` into `out`. `data_bin` is the user's, or empty."""
    folder = OutFolder(out, languages, is_forward)
    folder.publish(pairs, Path(data_bin) if data_bin else None, fingerprint)
