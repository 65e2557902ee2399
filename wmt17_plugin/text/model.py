"""The text model: a segmenter and each language's dictionary, stored as a folder."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.outputs import require_writable
from wmt17_plugin.io.storage import is_our_json, read_json, staged, write_json
from wmt17_plugin.text import sentence_piece, subword_codes
from wmt17_plugin.text.encoder import LineEncoder, Segmenter
from wmt17_plugin.text.joint_bpe import JointBpe
from wmt17_plugin.text.tables import counts_as_content, counts_in

FORMAT_VERSION = 3  # which added other tools' segmenters. With our own, it is still written as 2
MANIFEST = "text_model.json"
TEXT_MODEL = "text-model"  # its name inside a model folder
PARTS = re.compile(
    rf"{MANIFEST}|bpe(\.\w+)?\.codes|(dict|compounds)\.\w+\.txt|sentencepiece\.\w+\.model"
)
_SEGMENTERS: dict[str | None, Callable[[Mapping[str, bytes], Mapping[str, Any]], Segmenter]] = {
    None: JointBpe.of_stored,
    sentence_piece.KIND: sentence_piece.SentencePiece.of_stored,
    subword_codes.KIND: subword_codes.SubwordCodes.of_stored,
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
