"""The text model: a segmenter and each language's dictionary, stored as a folder."""

import logging
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.outputs import require_our_folder
from wmt17_plugin.io.storage import read_json, staged, write_json
from wmt17_plugin.text import encoder
from wmt17_plugin.text.case import lowercase
from wmt17_plugin.text.encoder import CONTINUATION, JOINER, SPACE, LineEncoder, Segmenter
from wmt17_plugin.text.imported import SentencePiece, SubwordCodes
from wmt17_plugin.text.joint_bpe import JointBpe

logger = logging.getLogger(__name__)

# A text model is written in the lowest version that can hold it.
_OWN_VERSION, _IMPORTED_VERSION = 2, 3
MANIFEST = "text_model.json"
TEXT_MODEL = "text-model"  # its name inside a model folder
PARTS = re.compile(
    rf"{MANIFEST}|bpe(\.\w+)?\.codes|(dict|compounds)\.\w+\.txt|sentencepiece\.\w+\.model"
)
_SEGMENTERS: dict[str | None, type[Segmenter]]
_SEGMENTERS = {None: JointBpe, "sentencepiece": SentencePiece, "subword-nmt": SubwordCodes}

# Whether a dictionary was made with a segmenter is judged from their content alone.
_SAMPLED = 2000  # entries, so that the time does not grow with the dictionary
_LEAST_ZERO_COUNTS = 0.1  # a text model lists casings that it never saw; fairseq lists none
_MOST_UNMADE = 0.05  # the fraction of entries that the segmenter would never give
_LEAST_USED = 0.6  # of a segmenter's subwords. BPE has some that only lead to longer ones
_NEARLY_NONE = 0.01
_MARKS_OF_MOSES = frozenset(["@-@", "&quot;", "&apos;", "&apos;s"])


def require_language_code(lang: str) -> None:
    # Codes become parts of file names, and fairseq separates the two of a pair with a hyphen.
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", lang):
        raise UserError(f"{lang!r} is not a language code. Use letters, digits and _, as in de.")


def require_replaceable(folder: Path) -> None:
    """Refuse to save a text model over anything but an empty folder or another text model."""
    require_our_folder(folder, MANIFEST, "lines")


@dataclass(frozen=True)
class TextModel:
    segmenter: Segmenter
    # For each language, each subword with its count, in fairseq's order.
    dictionaries: Mapping[str, Mapping[str, int]]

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
        """The manifest has each file's number of lines, which shows a file that is cut short."""
        require_replaceable(folder)
        files, options = dict(self.segmenter.parts), self.segmenter.options
        for lang, counts in self.dictionaries.items():
            files[f"dict.{lang}.txt"] = encoder.counts_as_content(counts)
        lines = {name: content.count(b"\n") for name, content in files.items()}
        manifest = {"languages": list(self.dictionaries), **options, "lines": lines}
        with staged(folder) as temporary:
            version = _IMPORTED_VERSION if "segmenter" in options else _OWN_VERSION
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
        options = read_json(folder / MANIFEST, _IMPORTED_VERSION)
        try:
            languages, lines = options.pop("languages"), options.pop("lines")
            parts = {n: _read_part(folder / n, lines[n]) for n in lines if PARTS.fullmatch(n)}
            counts = {lang: encoder.counts_in(parts.pop(f"dict.{lang}.txt")) for lang in languages}
            if "segmenter" not in options:
                # Version 1 gave Moses each code as it was, so that de_AT had English abbreviations.
                options.setdefault("tokenised_as", {lang: lang for lang in languages})
            return cls(_SEGMENTERS[options.get("segmenter")](parts, options), counts)
        except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
            raise UserError(
                f"The text model {folder} is damaged ({error}). Restore it, or make it again."
            ) from None


def _read_part(path: Path, lines: int) -> bytes:
    """A text file may have come through Windows."""
    content = path.read_bytes()
    if (found := content.count(b"\n")) != lines:
        raise ValueError(f"{path.name} has {found} of {lines} lines")
    return content if path.suffix == ".model" else content.replace(b"\r\n", b"\n")


def require_matching(model: TextModel, folder: Path, dictionary: Path, lang: str) -> None:
    """Refuse a model's dict.LANG.txt unless it was made with the text model in `folder`.

    The file is either fairseq's, or a copy of one of the text model's own dictionaries. Entries may
    have been added at the end of such a copy, or cut from it.
    """
    lines = dictionary.read_text(encoding="utf-8-sig", errors="replace").split("\n")[:-1]
    places = range(0, len(lines), 1 + len(lines) // _SAMPLED)
    sample = {place: lines[place].rpartition(" ")[0] for place in places}
    is_a_copy = sum(lines[n].endswith(" 0") for n in places) > _LEAST_ZERO_COUNTS * len(places)
    model.require_language(lang)
    originals = map(list, model.dictionaries.values())
    agrees = (all(own[n] == sample[n] for n in places if n < len(own)) for own in originals)
    if not _makes(model.segmenter, lang, sample.values()) or (is_a_copy and not any(agrees)):
        raise UserError(
            f"{dictionary} and the text model {folder} do not belong together. Use the text model "
            "that encoded the model's training data."
        )


def _makes(segmenter: Segmenter, lang: str, entries: Iterable[str]) -> bool:
    """Whether the segmenter has learnt nearly all of the entries that are runs of letters."""
    learnt = {subword.removesuffix(CONTINUATION) for subword in segmenter.subwords(lang)}
    texts = (entry.strip(JOINER).removesuffix(CONTINUATION) for entry in entries)
    words = [text for text in texts if len(text) > 1 and text.strip(SPACE).isalpha()]
    if isinstance(segmenter, SentencePiece):  # which leaves a run of unknown characters whole
        alphabet = set("".join(learnt))
        words = [word for word in words if not alphabet.isdisjoint(word)]
    as_learnt = map(lowercase, words) if isinstance(segmenter, JointBpe) else words
    return sum(word not in learnt for word in as_learnt) <= _MOST_UNMADE * len(words)


def import_text_model(
    languages: Sequence[str],
    data_bin: Path,
    sentencepiece: Sequence[Path],
    bpe_codes: Sequence[Path],
    has_moses: bool,
) -> TextModel:
    """Make a text model of a user's own segmenter and their data-bin's dictionaries.

    Either kind of file is given once for both languages, or once for each.
    """
    given = sentencepiece or bpe_codes
    files = dict(zip(languages, (given[0], given[-1]), strict=True))
    segmenter = (
        SentencePiece.of_files(files) if sentencepiece else SubwordCodes.of_files(files, has_moses)
    )
    paths = {lang: encoder.dictionary_file(data_bin, lang) for lang in languages}
    dictionaries = {lang: dict(encoder.dictionary_entries(path)) for lang, path in paths.items()}
    for lang, entries in dictionaries.items():
        if not _makes(segmenter, lang, entries):
            raise UserError(
                f"{files[lang]} does not give the subwords of {paths[lang]}. Give the file that "
                "segmented the training text: twice, if each language had its own."
            )
    known = {entry for entries in dictionaries.values() for entry in entries}
    is_used = [subword in known for subword in segmenter.subwords(languages[0])]
    used = sum(is_used) / len(is_used)
    # A small segmenter's digits are more than a hundredth of it, and look like ids.
    has_ids = 2 * sum(entry.isdigit() for entry in known) > len(known)
    if used < (_LEAST_USED if has_ids else _NEARLY_NONE):
        raise UserError(
            f"The dictionaries of {data_bin} have almost none of the subwords of {given[0]}. "
            "Give the file that segmented the training text. If spm_encode wrote that with "
            "--output_format=id, replace each id in a copy of the dictionaries by its subword."
        )
    if used < _LEAST_USED:
        logger.warning(
            f"The dictionaries have only {used:.0%} of the subwords of {given[0]}. Check that it "
            "is the one that segmented the training text, and not a larger one."
        )
    if bpe_codes and not has_moses and known & _MARKS_OF_MOSES:
        logger.warning(
            "The training text was tokenised by Moses. Without --moses, this model will need its "
            "input tokenised so, and will write such text."
        )
    return TextModel(segmenter, dictionaries)
