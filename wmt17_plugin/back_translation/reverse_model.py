"""The model that back-translates: checkpoints beside a data-bin, or a model folder.

It also opens the text to back-translate, since only the model knows which form that must have.
"""

import logging
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from wmt17_plugin.back_translation.request import Request
from wmt17_plugin.corpus.checks import subwords_in
from wmt17_plugin.corpus.segments import Side, read_segments
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import name_of
from wmt17_plugin.io.storage import file_digest, remove
from wmt17_plugin.model.options import SHORTLIST
from wmt17_plugin.recipe.fairseq_flags import flags
from wmt17_plugin.search.shortlist import load_shortlist, save_shortlist
from wmt17_plugin.text.encoder import CONTINUATION, JOINER, SPACE
from wmt17_plugin.text.model import TEXT_MODEL, require_language_code
from wmt17_plugin.translation.checkpoint import Checkpoint
from wmt17_plugin.translation.folder import ModelFolder, open_members
from wmt17_plugin.translation.manifest import Dictionary, shortlist_files

logger = logging.getLogger(__name__)

_LINES_LOOKED_AT = 1000
_LEAST_MARKED = 0.01  # of a dictionary's entries. A dictionary of words may have a stray mark


class ReverseModel:
    """Making one refuses a model that does not fit the request's languages and data-bin.

    It reads `tgt` and writes `src`. Its dictionaries are in `folder`. Only a model folder has a
    `text_model`, with which it reads raw text.
    """

    def __init__(self, request: Request) -> None:
        # A checkpoint may name files of its makers, so only a model folder says its own task.
        self.text_model, self.task_flags, self._shortlist = None, [], None
        if request.model:
            folders = open_members([request.model])
            _require_fit(first := folders[0], request)
            (self.tgt, self.src), self.folder = first.manifest.languages, first.path
            self.members = [folder.checkpoint for folder in folders]
            self.text_model = first.path / TEXT_MODEL
            self.task_flags = flags(first.checkpoint.back_translation_options())
            files = [] if request.exact or request.sampling else shortlist_files(request.model)
            if found := load_shortlist(files, first.shortlist_traits):
                self._shortlist = found, first.shortlist_traits
        else:
            assert request.data_bin
            self.tgt, self.src = str(request.source_lang), str(request.target_lang)
            self.folder = request.data_bin
            self.members = _read_checkpoints(request.checkpoints, self.folder, self.tgt, self.src)
        self.checkpoints = [each.path for each in self.members]

    def dictionary(self, lang: str) -> Path:
        return self.folder / f"dict.{lang}.txt"

    @cached_property
    def digests(self) -> list[str]:
        """They are in the records of stored folders, so they must keep their values and order."""
        files = [*self.checkpoints, self.dictionary(self.src), self.dictionary(self.tgt)]
        if self.text_model:
            files += sorted(self.text_model.glob("[!.]*"))
        return [file_digest(path) for path in files]

    def link(self, folder: Path) -> None:
        """Link its files in `folder`, the checkpoints as 1.pt, 2.pt, …, free of any colon."""
        remove(folder)
        folder.mkdir()
        parts = [self.dictionary(self.src), self.dictionary(self.tgt), self.text_model]
        links = {path.name: path for path in parts if path}
        links |= {f"{number}.pt": path for number, path in enumerate(self.checkpoints, 1)}
        for name, path in links.items():
            (folder / name).symlink_to(path.resolve())
        if self._shortlist:
            save_shortlist(folder / SHORTLIST, *self._shortlist)

    def open_text(self, files: Sequence[Path | None], encoding: str) -> Iterator[str]:
        """The lines of all files. The start of each is checked at once. None stands for stdin."""
        symbols, texts = frozenset(_dictionary(self.folder, self.tgt).symbols), []
        for path in files:
            lines = read_segments(path, Side(self.tgt), encoding)
            start = list(islice(lines, _LINES_LOOKED_AT))
            if not self.text_model:
                _require_encoded(start, name_of(path), symbols, self.dictionary(self.tgt))
            elif fault := subwords_in(name_of(path), list(enumerate(start, 1))):
                raise UserError(f"{fault} Or use --path and --data-bin in place of --model.")
            if path and path.is_file():  # there may be more files than can be open at once
                start, lines = [], read_segments(path, Side(self.tgt), encoding)
            texts.append(chain(start, lines))
        return (line.rstrip("\r") for text in texts for line in text)


def _require_fit(model: ModelFolder, request: Request) -> None:
    tgt, src = model.manifest.languages
    if (request.source_lang or tgt, request.target_lang or src) != (tgt, src):
        raise UserError(f"{request.model} translates {tgt} into {src}. Drop -s and -t.")
    for lang, own in {src: model.target, tgt: model.source}.items():
        theirs = (_dictionary(request.data_bin, lang) if request.data_bin else own).symbols
        # A multilingual model's may go on with the languages' tags.
        if theirs != own.symbols[: len(theirs) if model.checkpoint.is_multilingual else None]:
            raise UserError(
                f"{request.data_bin}/dict.{lang}.txt is not {own.path}, so the model's subwords "
                "may not be those of its data. Leave out --data-bin, and encode the raw pairs as "
                "you did that data."
            )


def _read_checkpoints(paths: Sequence[Path], folder: Path, tgt: str, src: str) -> list[Checkpoint]:
    dictionaries = [_dictionary(folder, lang) for lang in (tgt, src)]
    if src == tgt:
        raise UserError(f"-s and -t are both {src}. -s is the language of the text.")
    members, wanted = [], f"{tgt} into {src}"
    for each in map(Checkpoint.read, paths):
        if not each.direction:
            logger.warning("%s records no direction, so %s is assumed.", each.path, wanted)
        elif each.direction != (tgt, src):
            raise UserError(
                f"{each.path} translates {' into '.join(each.direction)}, not {wanted}. -s is the "
                "language of the text, which the model reads."
            )
        each.require_dictionaries(*dictionaries)
        # Only its options are kept, since an old file's weights are not mapped but in memory.
        members.append(Checkpoint(each.path, {x: each.state.get(x) for x in ("args", "cfg")}))
    return members


def _require_encoded(lines: Sequence[str], name: str, symbols: Collection[str], path: Path) -> None:
    """Refuse raw text for a dictionary of subwords, whose `symbols` are from `path`."""
    marks = [
        mark
        for mark in (SPACE, CONTINUATION, JOINER)
        if sum(mark in symbol for symbol in symbols) > _LEAST_MARKED * len(symbols)
    ]
    words = [word for line in lines for word in line.split()]
    marked = sum(any(mark in word for mark in marks) for word in words)
    # BPE leaves common words whole, so a short text may rightly have no mark at all.
    unsplit = sum(len(word) > 1 and word not in symbols for word in words)
    if marks and marked < _LEAST_MARKED * unsplit:  # raw text may have a stray mark too
        raise UserError(
            f"{name} has no subword marks ({' or '.join(marks)}), but {path} has. Encode the text "
            "as you did that data-bin's, or give raw text with --model."
        )


def _dictionary(folder: Path, lang: str) -> Dictionary:
    require_language_code(lang)
    if not (path := folder / f"dict.{lang}.txt").is_file():
        found = ", ".join(sorted(each.name for each in folder.glob("dict.*.txt"))) or "none"
        raise UserError(
            f"{folder} has no {path.name}. Its dictionaries are: {found}. Check the folder and "
            "the languages."
        )
    return Dictionary.load(path)
