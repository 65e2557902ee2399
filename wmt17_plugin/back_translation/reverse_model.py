"""The model that back-translates: checkpoints beside a data-bin, or a model folder."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from wmt17_plugin.back_translation.request import Request
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import file_digest, remove
from wmt17_plugin.model.options import SHORTLIST
from wmt17_plugin.search.shortlist import Shortlist, load_shortlist, save_shortlist
from wmt17_plugin.text.model import TEXT_MODEL, TextModel, require_language_code, require_matching
from wmt17_plugin.translation.checkpoint import (
    read_translation_checkpoint,
    require_dictionaries_fit,
)
from wmt17_plugin.translation.checkpoint_options import all_options, trained_direction
from wmt17_plugin.translation.dictionary import Dictionary
from wmt17_plugin.translation.folder import ModelFolder
from wmt17_plugin.translation.manifest import CHECKPOINT, Manifest, member_folders, shortlist_files

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReverseModel:
    src: str  # which it writes
    tgt: str  # which it reads
    checkpoints: Sequence[Path]
    folder: Path  # of its dictionaries
    text_model: Path | None  # if it reads raw text
    shortlists: Sequence[Path] = ()  # where it may have them

    @classmethod
    def of(cls, request: Request) -> "ReverseModel":
        if request.model:
            languages = request.source_lang, request.target_lang
            shortlists = [] if request.exact or request.sampling else shortlist_files(request.model)
            model = cls._of_folder(request.model, *languages, shortlists)
        else:
            assert request.data_bin
            src, tgt = str(request.target_lang), str(request.source_lang)
            model = cls(src, tgt, request.checkpoints, request.data_bin, None)
        for lang in (model.tgt, model.src):
            require_language_code(lang)
            model.symbols(lang)
        if model.src == model.tgt:
            raise UserError(f"-s and -t are both {model.src}. -s is the language of the text.")
        if request.model and request.data_bin:
            model._require_same_dictionaries(request.data_bin)
        return model

    @classmethod
    def _of_folder(
        cls, folder: Path, reads: str | None, writes: str | None, shortlists: Sequence[Path]
    ) -> "ReverseModel":
        manifest, members = Manifest.load(folder), member_folders(folder)
        tgt, src = manifest.source_lang, manifest.target_lang
        if (reads or tgt, writes or src) != (tgt, src):
            raise UserError(f"{folder} translates {tgt} into {src}. Drop -s and -t.")
        weights, first = [member / CHECKPOINT for member in members], members[0]
        model = cls(src, tgt, weights, first, first / TEXT_MODEL, shortlists)
        text_model = TextModel.load(first / TEXT_MODEL)
        for lang in (src, tgt):
            require_matching(text_model, first / TEXT_MODEL, model.dictionary(lang))
        for member in members[1:]:
            model._require_same_dictionaries(member)
        return model

    def dictionary(self, lang: str) -> Path:
        return self.folder / f"dict.{lang}.txt"

    def symbols(self, lang: str) -> tuple[str, ...]:
        return _symbols(self.folder, lang)

    def read_checkpoints(self) -> list[Mapping[str, Any]]:
        """Each one's options, unless it shows that it does not fit."""
        found: list[Mapping[str, Any]] = []
        for path in self.checkpoints:
            state = read_translation_checkpoint(path)
            found.append(options := all_options(state))
            if not self.text_model:  # a model folder has the direction in its manifest
                self._require_direction(path, trained_direction(options, path))
            require_dictionaries_fit(state, path, *map(self.dictionary, (self.tgt, self.src)))
        return found

    @cached_property
    def digests(self) -> list[str]:
        files = [*self.checkpoints, self.dictionary(self.src), self.dictionary(self.tgt)]
        if self.text_model:
            files += sorted(self.text_model.glob("[!.]*"))
        return [file_digest(path) for path in files]

    @cached_property
    def shortlist(self) -> tuple[Shortlist, list[int]] | None:
        """With the traits that it is stored with."""
        if not any(map(Path.exists, self.shortlists)):
            return None
        traits = ModelFolder.open(self.folder).shortlist_traits
        return (found, traits) if (found := load_shortlist(self.shortlists, traits)) else None

    def link(self, folder: Path) -> None:
        """As 1.pt, 2.pt, …, since fairseq would split the user's paths at a colon."""
        remove(folder)
        folder.mkdir()
        parts = [self.dictionary(self.src), self.dictionary(self.tgt), self.text_model]
        links = {path.name: path for path in parts if path}
        links |= {f"{number}.pt": path for number, path in enumerate(self.checkpoints, 1)}
        for name, path in links.items():
            (folder / name).symlink_to(path.resolve())
        if self.shortlist:
            save_shortlist(folder / SHORTLIST, *self.shortlist)

    def _require_direction(self, path: Path, trained: tuple[str, str] | None) -> None:
        wanted = f"{self.tgt} into {self.src}"
        if trained is None:
            logger.warning("%s records no direction. It is taken to translate %s.", path, wanted)
        elif trained != (self.tgt, self.src):
            raise UserError(
                f"{path} translates {' into '.join(trained)}, not {wanted}. -s is the language "
                "of the text, which the model reads and which becomes the new pairs' target."
            )

    def _require_same_dictionaries(self, other: Path) -> None:
        for lang in (self.src, self.tgt):
            if _symbols(other, lang) != self.symbols(lang):
                raise UserError(
                    f"{other}/dict.{lang}.txt is not {self.dictionary(lang)}, so the model's "
                    "pieces may not be those of its data. Leave out --data-bin, and encode the "
                    "raw pairs as you did that data."
                )


def _symbols(folder: Path, lang: str) -> tuple[str, ...]:
    if not (path := folder / f"dict.{lang}.txt").is_file():
        found = ", ".join(sorted(each.name for each in folder.glob("dict.*.txt"))) or "none"
        raise UserError(
            f"{folder} has no {path.name}. Its dictionaries are: {found}. Check the folder and "
            "the languages."
        )
    return Dictionary.load(path).symbols
