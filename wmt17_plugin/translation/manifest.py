"""What a model folder holds, and its manifest. Needs no torch."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import read_json, write_json
from wmt17_plugin.model.options import SHORTLIST
from wmt17_plugin.text.model import PARTS, TEXT_MODEL, require_language_code

# Figures that the commands need before they import torch, such as the defaults in their help.


BEAM = 5
PIECES_AT_ONCE = 2500  # of the sources in a batch, with their padding
HYPOTHESES_AT_ONCE = 512  # more would raise the peak of memory, and gain a CPU little
GPU_BATCH_FACTOR = 4  # times as large, which is still below fairseq-generate's default
LINES_AT_ONCE = 2048  # so many are sorted by length together, and then cut into batches
# A translation ends after A × the source's pieces + B at the latest.
MAX_LEN_A, MAX_LEN_B = 2, 10


# The beam and length penalty that a model folder translates with. Needs no torch.


FORMAT_VERSION = 1
SEARCH_FILE = "search.json"


@dataclass(frozen=True)
class Search:
    beam: int = BEAM
    length_penalty: float = 1.0

    @classmethod
    def of(cls, folder: Path) -> "Search":
        """What `wmt17 tune` chose for it or for an ensemble's first model, or else the paper's."""
        paths = (folder / SEARCH_FILE, folder / "1" / SEARCH_FILE)
        if not (path := next(filter(Path.exists, paths), None)):
            return cls()
        saved = read_json(path, FORMAT_VERSION)
        try:
            return cls(int(saved["beam"]), float(saved["length_penalty"]))
        except (KeyError, TypeError, ValueError):
            raise UserError(f"{path} is damaged. Remove it, or run `wmt17 tune` again.") from None


def save_best(folder: Path, bleu: Mapping[Search, float]) -> Search:
    """Of equals, the smallest beam wins, and then the penalty nearest to 1."""
    best = max(bleu, key=lambda each: (bleu[each], -each.beam, -abs(each.length_penalty - 1)))
    tried = [asdict(search) | {"bleu": score} for search, score in bleu.items()]
    write_json(folder / SEARCH_FILE, asdict(best) | {"tried": tried}, FORMAT_VERSION)
    return best


FORMAT_VERSION = 1
MANIFEST = "manifest.json"
CHECKPOINT = "model.pt"


@dataclass(frozen=True)
class Manifest:
    source_lang: str
    target_lang: str
    phase: str
    seen_text: list[str]  # SHA-256 of each normalised text file that shaped the model
    members: int = 0  # of an ensemble

    def save(self, folder: Path) -> None:
        write_json(folder / MANIFEST, asdict(self), FORMAT_VERSION)

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        if folder.is_file():
            raise UserError(
                f"{folder} is a file, not a model folder. `wmt17 export` makes one of a checkpoint."
            )
        if not folder.exists():
            raise UserError(f"There is no model folder {folder}. Check the path.")
        _require_parts(folder, MANIFEST)
        try:
            manifest = cls(**read_json(folder / MANIFEST, FORMAT_VERSION))
            for lang in (manifest.source_lang, manifest.target_lang):
                require_language_code(lang)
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


def is_a_part(name: str) -> bool:
    """Whether a model folder or a text model has a file of this name."""
    names = (MANIFEST, CHECKPOINT, SEARCH_FILE, SHORTLIST, TEXT_MODEL)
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
                f"{folder} is not a model folder: it has no {name}. "
                "Give a folder such as WORK/models/en-de/parallel."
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
