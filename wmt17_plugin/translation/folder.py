"""Opening a model folder, which is the one check of it, whatever it is then used for."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wmt17_plugin.errors import UserError
from wmt17_plugin.protect.pipeline import Pipeline, Rules
from wmt17_plugin.runtime.graphs import Graphs, key_of_files, runtime_version
from wmt17_plugin.search.shortlist import traits_of
from wmt17_plugin.text.model import TEXT_MODEL, TextModel, require_matching
from wmt17_plugin.translation.manifest import CHECKPOINT, Dictionary, Manifest, member_folders

if TYPE_CHECKING:
    from wmt17_plugin.translation.checkpoint import Checkpoint


@dataclass(frozen=True)
class ModelFolder:
    """One model, whose parts are known to belong together. Only its checkpoint needs torch."""

    path: Path
    manifest: Manifest
    text_model: TextModel
    source: Dictionary
    target: Dictionary
    weights: dict[str, Any] | None = None  # in place of the checkpoint's, as during fine-tuning

    @classmethod
    def open(cls, path: Path) -> "ModelFolder":
        manifest, text_model = Manifest.of_one_model(path), TextModel.load(path / TEXT_MODEL)
        source, target = (Dictionary.load(path / f"dict.{x}.txt") for x in manifest.languages)
        for lang, dictionary in zip(manifest.languages, (source, target), strict=True):
            require_matching(text_model, path / TEXT_MODEL, dictionary.path, lang)
        return cls(path, manifest, text_model, source, target)

    def __fspath__(self) -> str:
        return str(self.path)

    @cached_property
    def checkpoint(self) -> "Checkpoint":
        """It is read and checked when it is first needed."""
        if not find_spec("torch"):
            raise UserError(
                f"{self.path} has no graphs for this wmt17_plugin with onnxruntime "
                f"{runtime_version()}. In a whole install of the same versions, run `wmt17 graphs "
                f"{self.path}`. Another architecture than ours needs the whole install."
            )
        from wmt17_plugin.translation.checkpoint import Checkpoint

        checkpoint = Checkpoint.read(self.path / CHECKPOINT)
        checkpoint.require_dictionaries(self.source, self.target)
        return checkpoint

    @cached_property
    def key(self) -> str:
        return key_of_files(self.path / CHECKPOINT, [self.source.path, self.target.path])

    @cached_property
    def graphs(self) -> Graphs | None:
        """Its own or the cache's, if any are up to date."""
        return Graphs.find(self.key, self.path / CHECKPOINT)

    @property
    def network(self) -> "Graphs | Checkpoint":
        """Either says whether the architecture is ours, and whether it has the case factor."""
        return self.graphs or self.checkpoint

    @property
    def shortlist_traits(self) -> list[int]:
        return traits_of(self.source.symbols, self.target.symbols, self.network.has_case_factor)

    def pipeline(self, rules: Rules) -> Pipeline:
        known = (self.source.ids, self.target.ids)
        return Pipeline(self.text_model, self.manifest.languages, rules, known)


def open_members(models: Sequence[str | os.PathLike[str]]) -> list[ModelFolder]:
    """Open the models in these folders and ensembles, which must be able to translate together."""
    folders: list[ModelFolder] = []
    for model in models:
        if isinstance(model, ModelFolder):
            folders.append(model)
        else:
            folders += map(ModelFolder.open, member_folders(Path(model)))
    are_all_ours = all(folder.network.is_ours for folder in folders)
    for other in folders[1:]:
        first, second = (_shared_by_members(each, are_all_ours) for each in (folders[0], other))
        if differing := [name for name in first if first[name] != second[name]]:
            raise UserError(
                f"{folders[0].path} and {other.path} have different {differing[0]}, so they make "
                "no ensemble. Use models of one direction, trained with one text model."
            )
    return folders


def _shared_by_members(folder: ModelFolder, are_all_ours: bool) -> dict[str, object]:
    return {
        "directions": folder.manifest.languages,
        "vocabularies": (folder.source, folder.target, folder.text_model.segmenter),
        "case factors": are_all_ours and folder.network.has_case_factor,
    }
