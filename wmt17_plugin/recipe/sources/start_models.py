"""Models that users bring to go on from: `training.start_from`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import file_digest, require_whole_weights, value_digest
from wmt17_plugin.recipe.settings import SettingError, Text
from wmt17_plugin.text.joint_bpe import JointBpe
from wmt17_plugin.text.matching import require_matching
from wmt17_plugin.text.model import TEXT_MODEL, TextModel
from wmt17_plugin.text.tables import dictionary_entries
from wmt17_plugin.translation.manifest import CHECKPOINT, Manifest

KEY = "training.start_from"


@dataclass(frozen=True)
class StartModel:
    direction: str
    folder: Path
    seen_text: list[str]
    text_digest: str  # of its text model and dictionaries
    weights_digest: str

    @property
    def model(self) -> str:
        """A link in the work folder, so that the record does not depend on where the model is."""
        return f"start-models/{self.direction}"


def load(
    start_from: str | Mapping[str, str] | None, languages: list[str], find: Callable[[str], Path]
) -> dict[str, StartModel]:
    """By direction. A single folder says its own."""
    given = {"": start_from} if isinstance(start_from, str) else start_from or {}
    try:
        models = [_load(find(path), direction, languages) for direction, path in given.items()]
    except UserError as error:
        raise SettingError(KEY, f"cannot be used: {error}") from None
    if len({model.text_digest for model in models}) > 1:
        raise SettingError(
            KEY,
            "names models with different text models or dictionaries, but the directions of a "
            "run share theirs. Give each direction a run of its own.",
        )
    return {model.direction: model for model in models}


def text_model_of(folder: Path) -> TextModel:
    """With the model's own dictionaries, which need not be those of its text model."""
    manifest, model = Manifest.load(folder), TextModel.load(folder / TEXT_MODEL)
    paths = {x: folder / f"dict.{x}.txt" for x in (manifest.source_lang, manifest.target_lang)}
    own = {lang: dict(dictionary_entries(path)) for lang, path in paths.items()}
    return replace(model, dictionaries={**model.dictionaries, **own})


def text_settings(start: StartModel, text: Text, default_split: list[str]) -> Text:
    """`text` as the model has it. A key at its default contradicts nothing."""
    segmenter = TextModel.load(start.folder / TEXT_MODEL).segmenter
    first, second = (start.folder / f"dict.{lang}.txt" for lang in start.direction.split("-"))
    is_ours = isinstance(segmenter, JointBpe)
    found = {
        "joined_dictionary": first.read_bytes() == second.read_bytes(),
        "merges": len(segmenter.bpe.merges) if isinstance(segmenter, JointBpe) else None,
        "split_compounds": sorted(segmenter.settings()["split_compounds"]) if is_ours else [],
    }
    given = dict(text) | {"split_compounds": sorted(text.split_compounds or [])}
    defaults = dict(Text()) | {"split_compounds": sorted(default_split)}
    for name, value in found.items():
        if given[name] not in (value, defaults[name]):
            raise SettingError(
                f"text.{name}",
                f"is not that of {start.folder}, whose text model the run takes over. Remove it.",
            )
    return text.model_copy(update={k: value for k, value in found.items() if value is not None})


def _load(folder: Path, direction: str, languages: list[str]) -> StartModel:
    manifest = Manifest.of_one_model(folder)
    own = (manifest.source_lang, manifest.target_lang)
    if sorted(own) != sorted(languages) or direction not in ("", "-".join(own)):
        wanted = direction or f"between {' and '.join(languages)}"
        raise UserError(f"{folder} translates {'-'.join(own)}, and not {wanted}.")
    text_model = TextModel.load(folder / TEXT_MODEL)
    dictionaries = [folder / f"dict.{lang}.txt" for lang in sorted(own)]
    for lang, dictionary in zip(sorted(own), dictionaries, strict=True):
        text_model.require_language(lang)
        require_matching(text_model, folder / TEXT_MODEL, dictionary)
    require_whole_weights(folder / CHECKPOINT)
    segmenter = [path for path in (folder / TEXT_MODEL).glob("*.*") if path.suffix != ".json"]
    text = value_digest([file_digest(path) for path in (*sorted(segmenter), *dictionaries)])
    weights = file_digest(folder / CHECKPOINT)
    return StartModel("-".join(own), folder.resolve(), manifest.seen_text, text, weights)
