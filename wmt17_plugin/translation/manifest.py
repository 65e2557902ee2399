"""What a model folder holds: its manifest, its dictionaries and its search. Needs no torch.

    manifest.json    its direction, and the text that it has seen
    model.pt         a checkpoint of fairseq, with dict.SOURCE.txt and dict.TARGET.txt beside it
    text-model/      from raw text to subwords, and back
    graphs/          our own architecture's network, for ONNX Runtime
    search.json      after `wmt17 tune`: the beam and length penalty, and shortlist.npz

An ensemble's folder has a manifest, and its models in the subfolders 1, 2, …
"""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import ClassVar

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import read_json, write_json
from wmt17_plugin.model.options import GRAPHS, SHORTLIST
from wmt17_plugin.text.encoder import EOS, RESERVED, UNK, dictionary_checksum, dictionary_entries
from wmt17_plugin.text.model import PARTS, TEXT_MODEL, require_language_code

MANIFEST, MANIFEST_VERSION = "manifest.json", 1
SEARCH_FILE, SEARCH_VERSION = "search.json", 1
CHECKPOINT = "model.pt"

LINES_AT_ONCE = 2048  # so many are sorted by length together, and then cut into batches


@dataclass(frozen=True)
class Manifest:
    source_lang: str
    target_lang: str
    phase: str
    seen_text: list[str]  # SHA-256 of each normalised text file that shaped the model
    members: int = 0  # of an ensemble

    def __post_init__(self) -> None:
        for lang in self.languages:
            require_language_code(lang)

    @property
    def languages(self) -> tuple[str, str]:
        return self.source_lang, self.target_lang

    def save(self, folder: Path) -> None:
        write_json(folder / MANIFEST, asdict(self), MANIFEST_VERSION)

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        _require_parts(folder, MANIFEST)
        try:
            manifest = cls(**read_json(folder / MANIFEST, MANIFEST_VERSION))
            if manifest.members < 1:
                _require_parts(folder, CHECKPOINT, TEXT_MODEL)
            return manifest
        except TypeError:
            raise UserError(f"{folder / MANIFEST} is damaged. Restore it.") from None

    @classmethod
    def of_one_model(cls, folder: Path) -> "Manifest":
        manifest = cls.load(folder)
        if manifest.members:
            raise UserError(f"{folder} is an ensemble. Give one of its models, such as {folder}/1.")
        return manifest


@dataclass(frozen=True)
class Dictionary:
    """One of fairseq's dictionary files, read without fairseq."""

    path: Path = field(compare=False)
    symbols: tuple[str, ...]
    ids: dict[str, int]  # of the ordinary entries

    @classmethod
    def load(cls, path: Path) -> "Dictionary":
        entries = [subword for subword, _ in dictionary_entries(path)]
        ids = {entry: number for number, entry in enumerate(entries, len(RESERVED))}
        return cls(path, (*RESERVED, *entries), ids)

    def checksum(self) -> int:
        return dictionary_checksum(self.symbols)

    def sentence(self, subwords: Iterable[str]) -> list[int]:
        return [*(self.ids.get(subword, UNK) for subword in subwords), EOS]


@dataclass(frozen=True)
class Search:
    beam: int = 5
    length_penalty: float = 1.0
    # As in fairseq, a translation has at most a × the source's subwords + b.
    max_len_a: ClassVar[int] = 2
    max_len_b: ClassVar[int] = 10

    @classmethod
    def of(cls, folder: Path) -> "Search":
        """What `wmt17 tune` chose for it or for an ensemble's first model, or else the paper's."""
        paths = (folder / SEARCH_FILE, folder / "1" / SEARCH_FILE)
        if not (path := next(filter(Path.exists, paths), None)):
            return cls()
        saved = read_json(path, SEARCH_VERSION)
        try:
            return cls(int(saved["beam"]), float(saved["length_penalty"]))
        except (KeyError, TypeError, ValueError):
            raise UserError(f"{path} is damaged. Remove it, or run `wmt17 tune` again.") from None


def save_best(folder: Path, bleu: Mapping[Search, float]) -> Search:
    """Make the best search the folder's. A tie goes to the smallest beam, and a penalty near 1."""
    best = max(bleu, key=lambda each: (bleu[each], -each.beam, -abs(each.length_penalty - 1)))
    tried = [asdict(search) | {"bleu": score} for search, score in bleu.items()]
    write_json(folder / SEARCH_FILE, asdict(best) | {"tried": tried}, SEARCH_VERSION)
    return best


def is_a_part(name: str) -> bool:
    """Whether a model folder or a text model has a file of this name."""
    names = (MANIFEST, CHECKPOINT, SEARCH_FILE, SHORTLIST, TEXT_MODEL, GRAPHS)
    return name in names or bool(PARTS.fullmatch(name))


def member_folders(folder: Path) -> list[Path]:
    """The folders of an ensemble's models, or the folder itself if it is one model."""
    return [folder / str(n + 1) for n in range(Manifest.load(folder).members)] or [folder]


def shortlist_files(folder: Path) -> list[Path]:
    """Its own, or else those that an ensemble's models may have."""
    own = folder / SHORTLIST
    return [own] if own.exists() else [member / SHORTLIST for member in member_folders(folder)]


def _require_parts(folder: Path, *names: str) -> None:
    for name in names:
        if not (folder / name).exists():
            raise UserError(
                f"{folder} is not a model folder: there is no {folder / name}. Give one such as "
                "WORK/models/en-de/parallel. `wmt17 export` makes one of a checkpoint."
            )


def require_new_folder(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise UserError(f"{folder} exists. Name a new folder, or remove that one.")


def require_outside(out: Path, models: Iterable[Path]) -> None:
    for model in models:
        if out.resolve().is_relative_to(model.resolve()):
            raise UserError(
                f"{out} is inside {model}, which must stay as it is. Name another folder."
            )


def search_flags(model: Path, /) -> str:
    """The search that was chosen for a model folder, as flags of fairseq-generate."""
    if not (model / SEARCH_FILE).exists():
        raise UserError(f"{model} has no {SEARCH_FILE}. Run tune.sh on it, or the recipe again.")
    search = Search.of(model)
    return f"--beam={search.beam} --lenpen={search.length_penalty}"
