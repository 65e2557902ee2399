"""Models that users bring to back-translate with."""

from dataclasses import dataclass
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import file_digest, require_whole_weights, value_digest
from wmt17_plugin.recipe.config import Config
from wmt17_plugin.recipe.sources.corpora import Corpora
from wmt17_plugin.text.matching import require_matching
from wmt17_plugin.text.model import TEXT_MODEL, TextModel
from wmt17_plugin.translation.manifest import CHECKPOINT, Manifest


@dataclass(frozen=True)
class ReverseModel:
    folder: Path
    seen_text: list[str]
    digest: str


def load_reverse_models(config: Config, root: Path) -> dict[str, ReverseModel]:
    """By the direction whose synthetic data each one makes."""
    return {
        direction: _load(root / Path(path).expanduser(), direction)
        for direction, path in config.data.reverse_model.items()
        if direction in config.directions
    }


def require_final_references_unseen(models: dict[str, ReverseModel], corpora: Corpora) -> None:
    for direction, model in models.items():
        for test in corpora.get("final", []):
            if test.digests.get(direction.split("-")[1]) in model.seen_text:
                raise UserError(
                    f"The reverse model {model.folder} has seen the references of {test.name}, "
                    "and would pass them on. Use a model of the parallel phase."
                )


def _load(folder: Path, direction: str) -> ReverseModel:
    source, target = direction.split("-")
    manifest = Manifest.of_one_model(folder)
    if (manifest.source_lang, manifest.target_lang) != (target, source):
        raise UserError(
            f"{folder} translates {manifest.source_lang}-{manifest.target_lang}, but the reverse "
            f"model for {direction} must translate {target}-{source}."
        )
    if manifest.phase.startswith("specialised"):
        raise UserError(
            f"{folder} was specialised on test sets, and would pass them on. "
            "Back-translate with a model of the parallel phase."
        )
    text_model = TextModel.load(folder / TEXT_MODEL)
    text_model.require_language(target)
    for lang in (source, target):
        require_matching(text_model, folder / TEXT_MODEL, folder / f"dict.{lang}.txt")
    require_whole_weights(folder / CHECKPOINT)
    files = [folder / CHECKPOINT, *sorted((folder / TEXT_MODEL).glob("*.*"))]
    digest = value_digest([file_digest(path) for path in files])
    return ReverseModel(folder.resolve(), manifest.seen_text, digest)
