"""The model that back-translates: checkpoints beside a data-bin, or a model folder."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from wmt17_plugin.back_translation.request import Request
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import file_digest, remove
from wmt17_plugin.model.options import SHORTLIST
from wmt17_plugin.search.shortlist import Shortlist, load_shortlist, save_shortlist
from wmt17_plugin.text.model import TEXT_MODEL, require_language_code
from wmt17_plugin.translation.checkpoint import Checkpoint
from wmt17_plugin.translation.folder import open_members
from wmt17_plugin.translation.manifest import Dictionary, shortlist_files
from wmt17_plugin.translation.user_plugin import require_registered

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReverseModel:
    src: str  # which it writes
    tgt: str  # which it reads
    members: Sequence[Checkpoint]
    folder: Path  # of its dictionaries
    text_model: Path | None = None  # if it reads raw text
    shortlist: tuple[Shortlist, list[int]] | None = None  # with the traits that it is stored with

    @classmethod
    def of(cls, request: Request) -> "ReverseModel":
        """Refuses a model that does not fit the request's languages and data-bin."""
        if not request.model:
            return cls._of_checkpoints(request)
        first, *_ = folders = open_members([request.model])
        tgt, src = first.manifest.languages
        if (request.source_lang or tgt, request.target_lang or src) != (tgt, src):
            raise UserError(f"{request.model} translates {tgt} into {src}. Drop -s and -t.")
        for lang, own in {src: first.target, tgt: first.source}.items():
            if request.data_bin and _dictionary(request.data_bin, lang) != own:
                raise UserError(
                    f"{request.data_bin}/dict.{lang}.txt is not {own.path}, so the model's "
                    "subwords may not be those of its data. Leave out --data-bin, and encode the "
                    "raw pairs as you did that data."
                )
        files = [] if request.exact or request.sampling else shortlist_files(request.model)
        found = load_shortlist(files, first.shortlist_traits)
        shortlist = (found, first.shortlist_traits) if found else None
        members = [folder.checkpoint for folder in folders]
        return cls(src, tgt, members, first.path, first.path / TEXT_MODEL, shortlist)

    @classmethod
    def _of_checkpoints(cls, request: Request) -> "ReverseModel":
        assert request.data_bin
        tgt, src = str(request.source_lang), str(request.target_lang)
        dictionaries = [_dictionary(request.data_bin, lang) for lang in (tgt, src)]
        if src == tgt:
            raise UserError(f"-s and -t are both {src}. -s is the language of the text.")
        members, wanted = [], f"{tgt} into {src}"
        for each in map(Checkpoint.read, request.checkpoints):
            if not each.direction:
                logger.warning("%s records no direction, so %s is assumed.", each.path, wanted)
            elif each.direction != (tgt, src):
                raise UserError(
                    f"{each.path} translates {' into '.join(each.direction)}, not {wanted}. -s is "
                    "the language of the text, which the model reads and which becomes the new "
                    "pairs' target."
                )
            each.require_dictionaries(*dictionaries)
            # Only its options are kept, since an old file's weights are not mapped but in memory.
            members.append(Checkpoint(each.path, {x: each.state.get(x) for x in ("args", "cfg")}))
        return cls(src, tgt, members, request.data_bin)

    def require_runnable(self, flags: Collection[str]) -> None:
        """With the plugins that are imported, and the names of the user's flags for fairseq."""
        for each in self.members:
            require_registered(each.path, each.architecture)
            if self.text_model:
                each.require_translation_task(flags)

    @property
    def checkpoints(self) -> list[Path]:
        return [each.path for each in self.members]

    def dictionary(self, lang: str) -> Path:
        return self.folder / f"dict.{lang}.txt"

    def symbols(self, lang: str) -> tuple[str, ...]:
        return _dictionary(self.folder, lang).symbols

    @cached_property
    def digests(self) -> list[str]:
        """They are in the records of stored folders, so they must keep their values and order."""
        files = [*self.checkpoints, self.dictionary(self.src), self.dictionary(self.tgt)]
        if self.text_model:
            files += sorted(self.text_model.glob("[!.]*"))
        return [file_digest(path) for path in files]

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


def _dictionary(folder: Path, lang: str) -> Dictionary:
    require_language_code(lang)
    if not (path := folder / f"dict.{lang}.txt").is_file():
        found = ", ".join(sorted(each.name for each in folder.glob("dict.*.txt"))) or "none"
        raise UserError(
            f"{folder} has no {path.name}. Its dictionaries are: {found}. Check the folder and "
            "the languages."
        )
    return Dictionary.load(path)
