"""Models that users bring to back-translate with."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import file_digest, value_digest
from wmt17_plugin.recipe.settings import Data
from wmt17_plugin.recipe.sources.parts import Corpora
from wmt17_plugin.text.matching import require_matching
from wmt17_plugin.text.model import TEXT_MODEL, TextModel
from wmt17_plugin.translation.checkpoint_options import (
    all_options,
    longest_sentence,
    require_plain_task,
)
from wmt17_plugin.translation.manifest import CHECKPOINT, Manifest


@dataclass(frozen=True)
class ReverseModel:
    direction: str  # whose synthetic data it makes
    folder: Path
    seen_text: list[str]
    digest: str
    longest_sentence: int | None = None  # in pieces

    @property
    def model(self) -> str:
        """A link in the work folder, since fairseq would split the user's path at a colon."""
        return f"reverse-models/{self.direction}"


def load(data: Data, directions: Sequence[str], root: Path) -> dict[str, ReverseModel]:
    return {
        direction: _load(root / Path(path).expanduser(), direction)
        for direction, path in data.reverse_model.items()
        if direction in directions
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
    longest = _check_weights(folder, target, source)
    files = [folder / CHECKPOINT, *sorted((folder / TEXT_MODEL).glob("*.*"))]
    digest = value_digest([file_digest(path) for path in files])
    return ReverseModel(direction, folder.resolve(), manifest.seen_text, digest, longest)


def _check_weights(folder: Path, reads: str, writes: str) -> int:
    """Returns the longest sentence that the model takes."""
    from wmt17_plugin.translation import checkpoints, dictionary_checks  # they load torch

    state = checkpoints.read_translation_checkpoint(folder / CHECKPOINT)
    dictionaries = (folder / f"dict.{lang}.txt" for lang in (reads, writes))
    dictionary_checks.require_dictionaries_fit(state, folder / CHECKPOINT, *dictionaries)
    options = all_options(state)
    require_plain_task(folder, options)
    return longest_sentence(options)
