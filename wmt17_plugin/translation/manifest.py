"""What a model folder holds, and its manifest. Needs no torch."""

from dataclasses import asdict, dataclass
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.storage import read_json, write_json

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
CHECKPOINT = "model.pt"
TEXT_MODEL = "text-model"


@dataclass(frozen=True)
class Manifest:
    source_lang: str
    target_lang: str
    phase: str
    seen_text: list[str]  # SHA-256 of each normalised text file that shaped the model

    def save(self, folder: Path) -> None:
        write_json(folder / MANIFEST, asdict(self), FORMAT_VERSION)

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        for name in (MANIFEST, CHECKPOINT, TEXT_MODEL):
            if not (folder / name).exists():
                raise UserError(
                    f"{folder} is not a model folder: it has no {name}. "
                    "Give a folder such as WORK/models/en-de/parallel."
                )
        try:
            return cls(**read_json(folder / MANIFEST, FORMAT_VERSION))
        except TypeError:
            raise UserError(f"{folder / MANIFEST} is damaged. Restore it.") from None
