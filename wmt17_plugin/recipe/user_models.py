"""The model folders that a config names: `data.reverse_model` and `training.start_from`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import file_digest, value_digest
from wmt17_plugin.recipe.corpora.parts import Corpora
from wmt17_plugin.recipe.settings import Data, SettingError, Text
from wmt17_plugin.text.encoder import dictionary_entries
from wmt17_plugin.text.joint_bpe import JointBpe
from wmt17_plugin.text.model import TEXT_MODEL, TextModel
from wmt17_plugin.translation.folder import ModelFolder
from wmt17_plugin.translation.manifest import CHECKPOINT

KEY = "training.start_from"


@dataclass(frozen=True)
class UserModel:
    """Its digests are in the records of stored work folders, so they must keep their values."""

    direction: str  # of the training that starts from it, or that gets its back-translations
    folder: Path
    seen_text: list[str]
    phase: str
    role: str = "reverse"  # or "start"
    digest: str = ""  # of its checkpoint and text model
    weights_digest: str = ""
    text_digest: str = ""  # of its segmenter and dictionaries
    longest_sentence: int | None = None  # in subwords. It is known only of a reverse model

    @classmethod
    def of(cls, folder: ModelFolder, role: str, direction: str) -> "UserModel":
        weights = file_digest(folder.path / CHECKPOINT)
        text = {x: file_digest(x) for x in sorted((folder.path / TEXT_MODEL).glob("*.*"))}
        segmenter = [digest for path, digest in text.items() if path.suffix != ".json"]
        dictionaries = map(file_digest, sorted([folder.source.path, folder.target.path]))
        digests = (
            value_digest([weights, *text.values()]),
            weights,
            value_digest([*segmenter, *dictionaries]),
        )
        manifest = folder.manifest
        return cls(
            direction, folder.path.resolve(), manifest.seen_text, manifest.phase, role, *digests
        )

    @property
    def model(self) -> str:
        """A link in the work folder, so that neither a record nor fairseq meets the user's path."""
        return f"{self.role}-models/{self.direction}"

    def require_fit_to_back_translate(self, final_references: Mapping[str, str | None]) -> None:
        """Refuse a model that would pass a test set on, through the pairs that it makes.

        `final_references` has a digest for each final test set, of its side in the language that
        this model reads.
        """
        if self.phase.startswith("specialised"):
            raise UserError(
                f"{self.folder} was specialised on test sets, and would pass them on. "
                "Back-translate with a model of the parallel phase."
            )
        for name, digest in final_references.items():
            if digest in self.seen_text:
                raise UserError(
                    f"{self.folder} has seen the references of {name}, and would pass them on. "
                    "Back-translate with a model of the parallel phase."
                )


def load_reverse_models(data: Data, directions: Sequence[str], root: Path) -> dict[str, UserModel]:
    """By the direction whose synthetic data each one makes."""
    models = {}
    for direction in filter(directions.__contains__, data.reverse_model):
        folder = ModelFolder.open(root / Path(data.reverse_model[direction]).expanduser())
        source, target = direction.split("-")
        if folder.manifest.languages != (target, source):
            raise UserError(
                f"{folder.path} translates {'-'.join(folder.manifest.languages)}, but the reverse "
                f"model for {direction} must translate {target}-{source}."
            )
        folder.checkpoint.require_translation_task()
        model = UserModel.of(folder, "reverse", direction)
        model.require_fit_to_back_translate({})  # so far as shows before the corpora are read
        models[direction] = replace(model, longest_sentence=folder.checkpoint.longest_sentence)
    return models


def load_start_models(
    start_from: str | Mapping[str, str] | None, languages: list[str], find: Callable[[str], Path]
) -> dict[str, UserModel]:
    """By direction. A single folder says its own. No checkpoint is read, so torch is not loaded."""
    given = {"": start_from} if isinstance(start_from, str) else start_from or {}
    models = {}
    try:
        for wanted, path in given.items():
            folder = ModelFolder.open(find(path))
            own = "-".join(folder.manifest.languages)
            if {*folder.manifest.languages} != {*languages} or wanted not in ("", own):
                wanted = wanted or f"between {' and '.join(languages)}"
                raise UserError(f"{folder.path} translates {own}, and not {wanted}.")
            models[own] = UserModel.of(folder, "start", own)
    except UserError as error:
        raise SettingError(KEY, f"cannot be used: {error}") from None
    if len({model.text_digest for model in models.values()}) > 1:
        raise SettingError(
            KEY,
            "names models with different text models or dictionaries, but the directions of a "
            "run share theirs. Give each direction a run of its own.",
        )
    return models


def text_model_of(path: Path) -> TextModel:
    """With the model's own dictionaries, which need not be those of its text model."""
    folder = ModelFolder.open(path)
    own = {x: dict(dictionary_entries(path / f"dict.{x}.txt")) for x in folder.manifest.languages}
    return replace(folder.text_model, dictionaries={**folder.text_model.dictionaries, **own})


def text_settings(start: UserModel, text: Text, default_split: list[str]) -> Text:
    """`text` as the start model has it. A key that is left at its default never contradicts it."""
    segmenter = TextModel.load(start.folder / TEXT_MODEL).segmenter
    first, second = (start.folder / f"dict.{lang}.txt" for lang in start.direction.split("-"))
    is_ours = isinstance(segmenter, JointBpe)
    found = {
        "joined_dictionary": first.read_bytes() == second.read_bytes(),
        "merges": len(segmenter.bpe.merges) if isinstance(segmenter, JointBpe) else None,
        "split_compounds": sorted(segmenter.options["split_compounds"]) if is_ours else [],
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


ReverseModel = UserModel
StartModel = UserModel


def require_final_references_unseen(models: dict[str, UserModel], corpora: Corpora) -> None:
    for direction, model in models.items():
        target, tests = direction.split("-")[1], corpora.get("final", [])
        model.require_fit_to_back_translate({x.name: x.digests.get(target) for x in tests})


@dataclass(frozen=True)
class NamedFile:
    """One that a flag names."""

    flag: str  # with the file's absolute path, since the scripts run in the work folder
    digest: str


@dataclass(frozen=True)
class Findings:
    """The defaults are right for a config that has our architecture and none of fairseq's flags."""

    start_models: Mapping[str, UserModel] = field(default_factory=dict)  # by direction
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
