"""The text model: compound counts, joint BPE merges and dictionaries, stored as a folder."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.outputs import require_writable
from wmt17_plugin.io.storage import is_our_json, read_json, staged, write_json, write_lines
from wmt17_plugin.text.bpe import CODES_HEADER, BytePairEncoder, parse_merges
from wmt17_plugin.text.compounds import CompoundSplitter
from wmt17_plugin.text.encoder import LineEncoder

FORMAT_VERSION = 2
MANIFEST = "text_model.json"
CODES = "bpe.codes"
TEXT_MODEL = "text-model"  # its name inside a model folder
PARTS = re.compile(rf"{MANIFEST}|{CODES}|(dict|compounds)\.\w+\.txt")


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
    bpe: BytePairEncoder
    compounds: Mapping[str, CompoundSplitter]  # only for the languages that are split
    dictionaries: Mapping[str, Mapping[str, int]]  # language -> piece -> count, in fairseq's order
    tokenised_as: Mapping[str, str]  # language -> the code that Moses is given

    def require_language(self, lang: str) -> None:
        if lang not in self.dictionaries:
            choices = " or ".join(self.dictionaries)
            raise UserError(f"The text model has no language {lang!r}. Use {choices}.")

    def encoder(self, lang: str, known: Collection[str] = ()) -> LineEncoder:
        """`known` is a model's dictionary, where that may not be our own."""
        self.require_language(lang)
        compounds = self.compounds.get(lang, CompoundSplitter({}))
        known = known or self.dictionaries[lang]
        return LineEncoder(self.tokenised_as[lang], compounds, self.bpe, known)

    def save(self, folder: Path) -> None:
        require_replaceable(folder)
        tables = {f"dict.{lang}.txt": counts for lang, counts in self.dictionaries.items()}
        tables |= {f"compounds.{lang}.txt": each.counts for lang, each in self.compounds.items()}
        files = {CODES: [CODES_HEADER, *map(" ".join, self.bpe.merges)]}
        for name, counts in tables.items():
            files[name] = [f"{entry} {count}" for entry, count in counts.items()]
        manifest = {
            "languages": list(self.dictionaries),
            "split_compounds": list(self.compounds),
            "tokenised_as": dict(self.tokenised_as),
            "lines": {name: len(lines) for name, lines in files.items()},
        }
        with staged(folder) as temporary:
            write_json(temporary / MANIFEST, manifest, FORMAT_VERSION)
            for name, lines in files.items():
                write_lines(temporary / name, lines)

    @classmethod
    def load(cls, folder: Path) -> "TextModel":
        if not (folder / MANIFEST).is_file():
            raise UserError(
                f"{folder} is not a text model: it has no {MANIFEST}. "
                "Make one with `wmt17 text learn`."
            )
        manifest = read_json(folder / MANIFEST, FORMAT_VERSION)

        def lines(name: str) -> list[str]:
            found = (folder / name).read_text(encoding="utf-8").split("\n")[:-1]
            if len(found) != manifest["lines"][name]:
                raise ValueError(f"{name} has {len(found)} of {manifest['lines'][name]} lines")
            return found

        def counts(name: str) -> dict[str, int]:
            return {entry: int(count) for entry, count in (row.split(" ") for row in lines(name))}

        try:
            # Version 1 gave Moses each code as it was, so that de_AT had English abbreviations.
            tokenised_as = {lang: lang for lang in manifest["languages"]}
            return cls(
                BytePairEncoder(parse_merges(lines(CODES)[1:])),
                {
                    lang: CompoundSplitter(counts(f"compounds.{lang}.txt"))
                    for lang in manifest["split_compounds"]
                },
                {lang: counts(f"dict.{lang}.txt") for lang in manifest["languages"]},
                tokenised_as | manifest.get("tokenised_as", {}),
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"The text model {folder} is damaged ({error}). Restore it, or learn it again."
            ) from None
