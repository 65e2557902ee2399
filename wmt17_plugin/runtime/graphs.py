"""A model's graphs on disk, and the keys by which a stale one is never run.

    graphs.json           the keys, the files' checksum, the weights' places, and the words
    PART.PRECISION.onnx   encoder, step, words, own, shortlist and cases, each in fp32 and in int8
    weights.bin           which they share

A key covers the weights, the source of the network and its export, and ONNX Runtime's version.
"""

import inspect
import sys
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from mmap import ACCESS_READ, mmap
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import file_digest, read_json, value_digest, write_json
from wmt17_plugin.model.options import GRAPHS
from wmt17_plugin.runtime import cache

INDEX, FORMAT_VERSION = "graphs.json", 1
WEIGHTS, _MODELS = "weights.bin", "[a-z]*.onnx"
COMMON = "common"  # among the weights: whether each word is on every sentence's shortlist
OPSET = 17
RECURRENCE = "Recurrence"  # a trace's mark for the loop of an LSTM layer

Place = tuple[Sequence[int], str, int]  # a weight's shape, its type and its offset
Layout = dict[str, dict[str, Place]]  # by the name of each graph's file, and then of the weight


@dataclass(frozen=True)
class Graphs:
    """They are held from when they are opened, so their folder may then change or go."""

    models: dict[str, bytes]  # by the name of each file
    weights: mmap
    layout: Layout
    words: int
    has_case_factor: bool
    is_ours = True  # as a checkpoint would say

    @classmethod
    def open(cls, folder: Path, key: str) -> "Graphs | None":
        """None if they are missing, stale or damaged."""
        with suppress(OSError, KeyError, UserError):
            index = read_json(folder / INDEX, FORMAT_VERSION)
            if key in index["keys"] and index["checksum"] == _checksum_of(folder):
                with (folder / WEIGHTS).open("rb") as stream:
                    weights = mmap(stream.fileno(), 0, access=ACCESS_READ)
                models = {path.name: path.read_bytes() for path in folder.glob(_MODELS)}
                described = (index[name] for name in ("layout", "words", "has_case_factor"))
                return cls(models, weights, *described)
        return None

    @classmethod
    def find(cls, key: str, checkpoint: Path) -> "Graphs | None":
        """Beside the checkpoint or the file that it links to, or else in the cache."""
        beside = (checkpoint.with_name(GRAPHS), checkpoint.resolve().with_name(GRAPHS))
        for folder in dict.fromkeys(beside):
            if found := cls.open(folder, key):
                return found
        return cache.found(key, partial(cls.open, key=key))


def write_index(folder: Path, keys: Sequence[str], layout: Layout, words: int, cased: bool) -> None:
    """Once the folder has its graphs and weights. A `cased` model has the case factor."""
    index = {"keys": keys, "words": words, "has_case_factor": cased, "layout": layout}
    write_json(folder / INDEX, index | {"checksum": _checksum_of(folder)}, FORMAT_VERSION)


def _checksum_of(folder: Path) -> int:
    """A CRC, which is several times as fast as a digest: every start reads all the weights."""
    checksum = 0
    for path in sorted([*folder.glob(_MODELS), *folder.glob(WEIGHTS)]):
        with path.open("rb") as stream:
            while block := stream.read(1 << 18):
                checksum = zlib.crc32(block, checksum)
    return checksum


def runtime_version() -> str | None:
    """None without ONNX Runtime, which a GPU does not need."""
    return import_module("onnxruntime").__version__ if find_spec("onnxruntime") else None


def key_of(weights: object) -> str:
    """`weights` stands for all that makes the model: its weights, options and dictionaries."""
    return value_digest([weights, _SOURCE, runtime_version()])


def key_of_files(checkpoint: Path, dictionaries: Sequence[Path]) -> str:
    """It needs no torch, and little time: a zip file lists a checksum for each of its members."""
    try:
        with zipfile.ZipFile(checkpoint) as archive:
            checksums = [member.CRC for member in archive.infolist()]
    except zipfile.BadZipFile:
        checksums = [0]
    weights = checksums if all(checksums) else file_digest(checkpoint)  # torch can omit them
    return key_of([weights, *map(file_digest, dictionaries)])


def is_network_patched() -> bool:
    """Whether this process may have another network than its key says. It then gets no graphs.

    That is so if a program has replaced a function of the plain modules, or if their files have
    changed since the process began.
    """
    modules = [x for name, x in [*sys.modules.items()] if name.startswith("wmt17_plugin.model.")]
    named = [each for module in modules for each in vars(module).values()]
    classes = [x for x in named if inspect.isclass(x) and x.__module__.startswith("wmt17_plugin")]
    named += [x for each in classes for name, x in vars(each).items() if name != "__new__"]
    functions = filter(inspect.isfunction, named)
    homes = {each.__globals__.get("__name__", "").split(".")[0] for each in functions}
    return bool(homes - {"wmt17_plugin", "torch", *sys.stdlib_module_names}) or _source() != _SOURCE


def _source() -> list[str]:
    here = Path(__file__).parent
    files = *sorted(here.parent.glob("model/*.py")), here / "export.py", here / "lowering.py"
    return list(map(file_digest, files))


_SOURCE = _source()
