"""The text model: a segmenter and each language's dictionary, stored as a folder."""

import logging
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.outputs import require_writable
from wmt17_plugin.io.storage import is_our_json, read_json, staged, write_json
from wmt17_plugin.text import imported
from wmt17_plugin.text.encoder import (
    LineEncoder,
    Segmenter,
    counts_as_content,
    counts_in,
    dictionary_entries,
)
from wmt17_plugin.text.imported import SentencePiece, SubwordCodes
from wmt17_plugin.text.joint_bpe import JointBpe

FORMAT_VERSION = 3  # which added other tools' segmenters. With our own, it is still written as 2
MANIFEST = "text_model.json"
TEXT_MODEL = "text-model"  # its name inside a model folder
PARTS = re.compile(
    rf"{MANIFEST}|bpe(\.\w+)?\.codes|(dict|compounds)\.\w+\.txt|sentencepiece\.\w+\.model"
)
_SEGMENTERS: dict[str | None, Callable[[Mapping[str, bytes], Mapping[str, Any]], Segmenter]] = {
    None: JointBpe.of_stored,
    imported.SENTENCEPIECE: imported.SentencePiece.of_stored,
    imported.SUBWORD_NMT: imported.SubwordCodes.of_stored,
}


def require_language_code(lang: str) -> None:
    # Codes become parts of file names, and fairseq separates the two of a pair with a hyphen.
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", lang):
        raise UserError(f"{lang!r} is not a language code. Use letters, digits and _, as in de.")


def require_replaceable(folder: Path) -> None:
    """Refuse to save a text model over anything but an empty folder or another text model."""
    if folder.is_dir():
        names = [entry.name for entry in folder.iterdir()]
        is_ours = is_our_json(folder / MANIFEST, "lines")
        own = read_json(folder / MANIFEST, FORMAT_VERSION)["lines"] if is_ours else None
        if not names or (own and set(names) <= {MANIFEST, *own}):
            for name in names:
                require_writable(folder / name)
            return
    if folder.exists():
        raise UserError(f"{folder} holds something other than a text model. Name a new folder.")


@dataclass(frozen=True)
class TextModel:
    segmenter: Segmenter
    dictionaries: Mapping[str, Mapping[str, int]]  # language -> piece -> count, in fairseq's order

    def require_language(self, lang: str) -> None:
        if lang not in self.dictionaries:
            choices = " or ".join(self.dictionaries)
            raise UserError(f"The text model has no language {lang!r}. Use {choices}.")

    def encoder(self, lang: str, known: Collection[str] = ()) -> LineEncoder:
        """`known` is a model's dictionary, where that may not be our own."""
        self.require_language(lang)
        return self.segmenter.encoder(lang, known or self.dictionaries[lang])

    def direction_from(self, source: str) -> tuple[str, str]:
        """For a caller that knows only the source. The target is the first other language."""
        self.require_language(source)
        return source, next((lang for lang in self.dictionaries if lang != source), source)

    def save(self, folder: Path) -> None:
        require_replaceable(folder)
        files = dict(self.segmenter.files())
        for lang, counts in self.dictionaries.items():
            files[f"dict.{lang}.txt"] = counts_as_content(counts)
        manifest = {
            "languages": list(self.dictionaries),
            **self.segmenter.settings(),
            "lines": {name: content.count(b"\n") for name, content in files.items()},
        }
        with staged(folder) as temporary:
            version = FORMAT_VERSION if "segmenter" in manifest else 2
            write_json(temporary / MANIFEST, manifest, version)
            for name, content in files.items():
                with staged(temporary / name) as file:
                    file.write_bytes(content)

    @classmethod
    def load(cls, folder: Path) -> "TextModel":
        if not (folder / MANIFEST).is_file():
            raise UserError(
                f"{folder} is not a text model: it has no {MANIFEST}. "
                "Make one with `wmt17 text learn`."
            )
        manifest = read_json(folder / MANIFEST, FORMAT_VERSION)
        try:
            files = {n: (folder / n).read_bytes() for n in manifest["lines"] if PARTS.fullmatch(n)}
            for name, content in files.items():
                if (found := content.count(b"\n")) != manifest["lines"][name]:
                    raise ValueError(f"{name} has {found} of {manifest['lines'][name]} lines")
            return cls(
                _SEGMENTERS[manifest.get("segmenter")](files, manifest),
                {lang: counts_in(files[f"dict.{lang}.txt"]) for lang in manifest["languages"]},
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"The text model {folder} is damaged ({error}). Restore it, or make it again."
            ) from None


# Whether a model's dictionary was made with a text model, judged from their content alone.


_SAMPLED = 2000  # entries, so that the time does not grow with the dictionary
_LEAST_ZERO_COUNTS = 0.1  # a text model lists casings that it never saw; fairseq lists none
_MOST_UNMERGED = 0.05  # the share of entries that the text model would never give


def require_matching(model: TextModel, folder: Path, dictionary: Path) -> None:
    """`folder` is the text model's. dict.LANG.txt is a copy of one of its own, or fairseq's."""
    lines = dictionary.read_text(encoding="utf-8-sig", errors="replace").split("\n")[:-1]
    places = range(0, len(lines), 1 + len(lines) // _SAMPLED)
    sample = {place: lines[place].rpartition(" ")[0] for place in places}
    is_a_copy = sum(lines[n].endswith(" 0") for n in places) > _LEAST_ZERO_COUNTS * len(places)
    model.require_language(lang := dictionary.name.split(".")[1])
    is_made = makes_the_entries(model.segmenter, lang, sample.values())
    if not is_made or (is_a_copy and not _is_copy_of(model, sample)):
        raise UserError(
            f"{dictionary} and the text model {folder} do not belong together. Use the text model "
            "that encoded the model's training data."
        )


def makes_the_entries(segmenter: Segmenter, lang: str, entries: Iterable[str]) -> bool:
    made = segmenter.makes(lang, entries)
    return made.count(False) <= _MOST_UNMERGED * len(made)


def _is_copy_of(model: TextModel, sample: dict[int, str]) -> bool:
    """Entries may have been added at its end, or cut from it."""
    return any(
        all(entry == own[place] for place, entry in sample.items() if place < len(own))
        for own in map(list, model.dictionaries.values())
    )


# Making a text model of a user's own segmenter and their data-bin's dictionaries.


logger = logging.getLogger(__name__)

_MARKS_OF_MOSES = frozenset(["@-@", "&quot;", "&apos;", "&apos;s"])
_LEAST_USED = 0.6  # of a segmenter's pieces. BPE has some that only lead to longer ones
_NEARLY_NONE = 0.01


def import_text_model(
    languages: Sequence[str],
    data_bin: Path,
    sentencepiece: Sequence[Path],
    bpe_codes: Sequence[Path],
    has_moses: bool,
) -> TextModel:
    """Either kind of file is given once for both languages, or once for each."""
    given = sentencepiece or bpe_codes
    files = dict(zip(languages, (given[0], given[-1]), strict=True))
    segmenter: SentencePiece | SubwordCodes = (
        SentencePiece.of_files(files) if sentencepiece else SubwordCodes.of_files(files, has_moses)
    )
    paths = {lang: data_bin / f"dict.{lang}.txt" for lang in languages}
    dictionaries = {lang: dict(dictionary_entries(path)) for lang, path in paths.items()}
    for lang, entries in dictionaries.items():
        if not makes_the_entries(segmenter, lang, entries):
            raise UserError(
                f"{files[lang]} does not give the pieces of {paths[lang]}. Give the file that "
                "segmented the training text: twice, if each language had its own."
            )
    known = {piece for entries in dictionaries.values() for piece in entries}
    used = segmenter.share_among(languages[0], known)
    # A small segmenter's digits are more than a hundredth of it, and look like ids.
    has_ids = 2 * sum(piece.isdigit() for piece in known) > len(known)
    if used < (_LEAST_USED if has_ids else _NEARLY_NONE):
        raise UserError(
            f"The dictionaries of {data_bin} have almost none of the pieces of {given[0]}. Give "
            "the file that segmented the training text. If spm_encode wrote that with "
            "--output_format=id, replace each id in a copy of the dictionaries by its piece."
        )
    if used < _LEAST_USED:
        logger.warning(
            "The dictionaries have only %.0f%% of the pieces of %s. Check that it is the one that "
            "segmented the training text, and not a larger one.",
            *(100 * used, given[0]),
        )
    if bpe_codes and not has_moses and known & _MARKS_OF_MOSES:
        logger.warning(
            "The training text was tokenised by Moses. Without --moses, this model will need its "
            "input tokenised so, and will write such text."
        )
    return TextModel(segmenter, dictionaries)
