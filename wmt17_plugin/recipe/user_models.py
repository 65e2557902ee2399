"""What a plan needs to know that only fairseq, or the files that a config names, can tell."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import file_digest, require_whole_weights, value_digest
from wmt17_plugin.recipe.corpora.parts import Corpora
from wmt17_plugin.recipe.settings import Data, SettingError, Text
from wmt17_plugin.text.encoder import dictionary_entries
from wmt17_plugin.text.joint_bpe import JointBpe
from wmt17_plugin.text.model import TEXT_MODEL, TextModel, require_matching
from wmt17_plugin.translation.checkpoint_options import (
    all_options,
    longest_sentence,
    require_plain_task,
)
from wmt17_plugin.translation.manifest import CHECKPOINT, Manifest

# Models that users bring to back-translate with.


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


def load_reverse_models(
    data: Data, directions: Sequence[str], root: Path
) -> dict[str, ReverseModel]:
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
    from wmt17_plugin.translation import checkpoint as checkpoints  # they load torch
    from wmt17_plugin.translation import checkpoint as dictionary_checks  # they load torch

    state = checkpoints.read_translation_checkpoint(folder / CHECKPOINT)
    dictionaries = (folder / f"dict.{lang}.txt" for lang in (reads, writes))
    dictionary_checks.require_dictionaries_fit(state, folder / CHECKPOINT, *dictionaries)
    options = all_options(state)
    require_plain_task(folder, options)
    return longest_sentence(options)


# Models that users bring to go on from: `training.start_from`.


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


def load_start_models(
    start_from: str | Mapping[str, str] | None, languages: list[str], find: Callable[[str], Path]
) -> dict[str, StartModel]:
    """By direction. A single folder says its own."""
    given = {"": start_from} if isinstance(start_from, str) else start_from or {}
    try:
        models = [
            _start_models_load(find(path), direction, languages)
            for direction, path in given.items()
        ]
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


def _start_models_load(folder: Path, direction: str, languages: list[str]) -> StartModel:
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


@dataclass(frozen=True)
class NamedFile:
    """One that a flag names."""

    flag: str  # with the file's absolute path, since the scripts run in the work folder
    digest: str


@dataclass(frozen=True)
class Findings:
    """The defaults are right for a config that has our architecture and none of fairseq's flags."""

    start_models: Mapping[str, StartModel] = field(default_factory=dict)  # by direction
    user_dir: Path | None = None
    files: Mapping[str, NamedFile] = field(default_factory=dict)  # by the flag as it was written
    optimizer_flags: frozenset[str] = frozenset()  # the names that only the optimizer knows
    sizes: Mapping[str, int] = field(default_factory=dict)  # see `Rehearsal.sizes`
    longest_source: int = 10**6  # in pieces, that the model has positions for

    def digests(self, settings: Mapping[str, Any]) -> dict[str, str]:
        """Of the files that a stage's flags name."""
        return {flag: self.files[flag].digest for flag in _words(settings) if flag in self.files}

    def located(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """A stage's settings for its script. Its record keeps the paths as they were written."""
        flags = {written: file.flag for written, file in self.files.items()}
        return {
            name: [flags.get(each, each) for each in value] if isinstance(value, list) else value
            for name, value in settings.items()
        }


def _words(settings: Mapping[str, Any]) -> Iterator[Any]:
    return (each for value in settings.values() if isinstance(value, list) for each in value)
