"""The user's data-bin, which is only ever read, and a new one with a further training part."""

import re
import shutil
import struct
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import count_lines

# Lists the files of a data-bin of ours by name. Digests cannot vouch for links, whose targets may
# change.
CONTENTS = ".wmt17-contents.json"
# How each kind of index begins, and where it has its number of sentences.
# `cached` reads the same files as `lazy`, but fairseq-train fails on it.
_INDEXES = {b"MMIDIDX\0": ("mmap", 18), b"TNTIDX\0\0": ("lazy", 32)}


@dataclass(frozen=True)
class DataBin:
    folder: Path
    src: str
    tgt: str

    @property
    def parts(self) -> list[Path]:
        """The source sides of train, train1, …, which fairseq finds under either direction."""
        found: list[Path] = []
        for number in count():
            pairs = (f"{self.src}-{self.tgt}", f"{self.tgt}-{self.src}")
            sides = (self.folder / f"{_split(number)}.{pair}.{self.src}" for pair in pairs)
            side = next((each for each in sides if each.exists() or _index(each).exists()), None)
            if side is None:
                break
            found.append(side)
        return found

    def require_training_pairs(self) -> None:
        if not self.parts:
            raise UserError(
                f"{self.folder} has no train.{self.src}-{self.tgt}.* or train.{self.tgt}-"
                f"{self.src}.*, to which the new pairs could be added. Give the data-bin that "
                "you train on."
            )
        _describe(self.parts[0])  # which refuses a damaged index

    @property
    def implementation(self) -> str:
        """fairseq's --dataset-impl, which is one for all parts."""
        return _describe(self.parts[0])[0]

    @property
    def size(self) -> int:
        return sum(_describe(part)[1] for part in self.parts)

    def files(self) -> list[Path]:
        """Its files, but not a train3 that follows no train2, as our part would close the gap."""
        splits = {_split(number) for number in range(len(self.parts))}
        return sorted(
            path
            for path in self.folder.glob("[!.]*")
            if path.is_file() and path.name != "preprocess.log"
            if not re.match(r"train\d+\.", path.name) or path.name.partition(".")[0] in splits
        )

    def extend(self, binarised: Path, out: Path) -> None:
        """Make `out` of this data-bin and, as its next part, the train.* moved from `binarised`.

        Only the training parts are links. The rest is small, and fairseq-preprocess would write
        through a link if it were ever given `out`.
        """
        out.mkdir(parents=True)
        for path in self.files():
            if path.name.startswith("train"):
                _link(path.resolve(), out / path.name)
            else:
                shutil.copyfile(path, out / path.name)
        for path in binarised.glob("train.*"):
            shutil.move(path, out / path.name.replace("train", _split(len(self.parts)), 1))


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


def _describe(side: Path) -> tuple[str, int]:
    """A binarised side's --dataset-impl, and its number of sentences."""
    if not _index(side).exists():
        return "raw", count_lines(side)
    with _index(side).open("rb") as index:
        header = index.read(40)
    if header[:8] not in _INDEXES or len(header) < 40:
        raise UserError(
            f"{_index(side)} is damaged, or of a kind that fairseq-preprocess cannot write. "
            "Binarise the data again."
        )
    implementation, place = _INDEXES[header[:8]]
    return implementation, struct.unpack_from("<Q", header, place)[0]
