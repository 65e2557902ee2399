"""The model folders that a config names: `data.reverse_model` and `training.start_from`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import file_digest, value_digest
from wmt17_plugin.languages.codes import language_of
from wmt17_plugin.recipe.fairseq_flags import flags
from wmt17_plugin.recipe.settings import Data, SettingError, Text
from wmt17_plugin.text.encoder import dictionary_entries
from wmt17_plugin.text.joint_bpe import JointBpe
from wmt17_plugin.text.learning import splits_compounds
from wmt17_plugin.text.model import TEXT_MODEL, TextModel
from wmt17_plugin.translation.folder import ModelFolder
from wmt17_plugin.translation.manifest import CHECKPOINT

KEY = "training.start_from"


class UserModel:
    """Its digests are in the records of stored work folders, so they must keep their values."""

    longest_sentence: int | None = None  # in subwords. Like the next, only of a reverse model
    task_flags: Sequence[str] = ()  # for fairseq-generate

    def __init__(self, folder: ModelFolder, role: str, direction: str) -> None:
        """`role` is "reverse" or "start"."""
        self.direction = direction  # of the training that starts from it, or that gets its pairs
        self.folder, self.manifest = folder.path.resolve(), folder.manifest
        # A link in the work folder, so that neither a record nor fairseq meets the user's path.
        self.model = f"{role}-models/{direction}"
        text = {x: file_digest(x) for x in sorted((folder.path / TEXT_MODEL).glob("*.*"))}
        segmenter = [digest for path, digest in text.items() if path.suffix != ".json"]
        dictionaries = map(file_digest, sorted([folder.source.path, folder.target.path]))
        self.weights_digest = file_digest(folder.path / CHECKPOINT)
        self.text_digest = value_digest([*segmenter, *dictionaries])
        self.digest = value_digest([self.weights_digest, *text.values()])
        self.seen_text = folder.manifest.seen_text

    def require_fit_to_back_translate(self, final_references: Mapping[str, str | None]) -> None:
        """Refuse a model that would pass a test set on, through the pairs that it makes.

        `final_references` has a digest for each final test set, of its side in the language that
        this model reads.
        """
        cure = "and would pass them on. Back-translate with a model of the parallel phase."
        if self.manifest.phase.startswith("specialised"):
            raise UserError(f"{self.folder} was specialised on test sets, {cure}")
        for name, digest in final_references.items():
            if digest in self.seen_text:
                raise UserError(f"{self.folder} has seen the references of {name}, {cure}")


def load_reverse_models(data: Data, directions: Sequence[str], root: Path) -> dict[str, UserModel]:
    """By the direction whose synthetic data each one makes."""
    models = {}
    for direction in (each for each in data.reverse_model if each in directions):
        folder = ModelFolder.open(root / Path(data.reverse_model[direction]).expanduser())
        source, target = direction.split("-")
        its_own = folder.manifest.languages  # such as de_DE or deu_Latn, which count as de
        as_named = {language_of(lang): lang for lang in (source, target)}
        if (target, source) not in (its_own, tuple(as_named.get(language_of(x)) for x in its_own)):
            wanted = f"the reverse model for {direction} must translate {target}-{source}"
            raise UserError(f"{folder.path} translates {'-'.join(its_own)}, but {wanted}.")
        model = models[direction] = UserModel(folder, "reverse", direction)
        model.longest_sentence = folder.checkpoint.longest_sentence
        model.task_flags = flags(folder.checkpoint.back_translation_options())
        model.require_fit_to_back_translate({})  # so far as shows before the corpora are read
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
            models[own] = UserModel(folder, "start", own)
    except UserError as error:
        raise SettingError(KEY, f"cannot be used: {error}") from None
    if len({model.text_digest for model in models.values()}) > 1:
        problem = "names models with different text models or dictionaries, but a run has one."
        raise SettingError(KEY, f"{problem} Give each direction a run of its own.")
    return models


def copy_text_model(path: Path, /, out: Path) -> None:
    """Save a model folder's text model, with the dictionaries that the model was trained with."""
    folder = ModelFolder.open(path)
    own = {x: dict(dictionary_entries(path / f"dict.{x}.txt")) for x in folder.manifest.languages}
    replace(folder.text_model, dictionaries={**folder.text_model.dictionaries, **own}).save(out)


def text_settings(start: UserModel, text: Text) -> Text:
    """`text` as the start model has it. A key that is left at its default never contradicts it."""
    segmenter = TextModel.load(start.folder / TEXT_MODEL).segmenter
    languages = start.direction.split("-")
    first, second = (start.folder / f"dict.{lang}.txt" for lang in languages)
    found: dict[str, object] = {"joined_dictionary": first.read_bytes() == second.read_bytes()}
    found |= {"merges": None, "split_compounds": []}
    if isinstance(segmenter, JointBpe):
        found["merges"] = len(segmenter.bpe.merges)
        found["split_compounds"] = sorted(segmenter.options["split_compounds"])
    given = dict(text) | {"split_compounds": text.split_compounds and sorted(text.split_compounds)}
    defaults = dict(Text()) | {"split_compounds": sorted(filter(splits_compounds, languages))}
    for name, value in found.items():
        if given[name] not in (value, defaults[name], None):
            problem = f"is not that of {start.folder}, whose text model the run takes over."
            raise SettingError(f"text.{name}", f"{problem} Remove it.")
    return text.changed(**{name: value for name, value in found.items() if value is not None})
