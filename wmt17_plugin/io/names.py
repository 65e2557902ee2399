"""What a file's name says of its format."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import product
from pathlib import Path
from typing import NamedTuple

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.files import TextFile
from wmt17_plugin.io.storage import COMPRESSED_SUFFIXES
from wmt17_plugin.languages.codes import distance, language_of, parse_language

# Which part of a file that holds several languages is wanted.


@dataclass(frozen=True)
class Side:
    lang: str | None = None  # None for the file's first
    column: int | None = None  # 0 for the source and 1 for the target, where no language is named
    is_hypothesis: bool = False  # a system's output, not the reference
    other_lang: str | None = None  # of the pair, if there is one

    @property
    def codes(self) -> list[str]:
        return [code for code in (self.lang, self.other_lang) if code]

    def distance_to(self, code: str) -> int | None:
        """None if it is not our language, or is nearer the other: fr in the pair fr_CA and fr."""
        if self.lang is None:
            return 0
        ours = distance(self.lang, code)
        others = distance(self.other_lang, code) if self.other_lang else None
        return None if ours is None or (others is not None and others < ours) else ours

    def closest(self, codes: Sequence[str | None]) -> list[int]:
        """The places of the codes that are nearest to our language."""
        distances = [self.distance_to(code) if code else None for code in codes]
        least = min((each for each in distances if each is not None), default=-1)
        return [place for place, each in enumerate(distances) if each == least]


# What a column's heading, or a file's name, says of its languages.


class Role(Enum):
    SOURCE = "source src original input 原文 quelle quelltext ausgangstext ausgangssprache"
    TARGET = (
        "target tgt trg reference ref translation cible 译文 ziel zieltext zielsprache übersetzung"
    )
    HYPOTHESIS = "hypothesis hyp mt output prediction"
    TEXT = ""  # a heading such as `sentence`, which says no more than that


_ROLES = {word: role for role in Role for word in role.value.split()}
_TEXT_WORD = re.compile(
    r"(text|texte|sentence|sent|segment|string|term|phrase|word|col|column)s?\d?"
)
_FILLERS = ("language", "lang")
_NUMBERINGS = {"id", "no", "nr"}  # likelier than Indonesian, Norwegian and Ndebele
_WORD = re.compile(r"[^\W_]+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z]{3})(?=[A-Z])")
_DELIMITER = re.compile(r"[,;|\t]")  # `en,de` is two headings, not English in Germany
_LONGEST_HEADING = 60  # characters
_MOST_SUBTAGS, _MOST_WORDS = 3, 4


class Label(NamedTuple):
    lang: str | None = None
    role: Role | None = None
    is_exact: bool = True  # False if the heading has other words, as `en_comment` has


def labels_of(headings: Sequence[str], side: Side) -> list[Label]:
    """Loose headings, such as `English UK`, count only if the row then names two languages."""
    exact = [label_of(heading, side) for heading in headings]
    loose = [
        label if label != Label() else loose_label_of(heading, side)
        for heading, label in zip(headings, exact, strict=True)
    ]
    return loose if len({label.lang for label in loose} - {None}) > 1 else exact


def loose_label_of(heading: str, side: Side) -> Label:
    """Find a language among other words: `English UK`, `title_en` or `en_title`."""
    words = _WORD.findall(heading[:_LONGEST_HEADING])
    if not 1 < len(words) <= _MOST_WORDS or _DELIMITER.search(heading) or heading[-1] in ".!?":
        return Label()
    names = [words[0]] if len(words[0]) > 3 else []
    codes = [words[0], words[-1]] if "_" in heading and " " not in heading else []
    found = (_language([word], side) for word in [*names, *(c for c in codes if len(c) <= 3)])
    lang = next(filter(None, found), None)
    return Label(lang, is_exact=False) if lang else Label()


def label_of(heading: str, side: Side) -> Label:
    """Read a heading such as `de-AT`, `German (Austria)`, `text_de`, `Target` or `Source (en)`."""
    if len(heading) > _LONGEST_HEADING or _DELIMITER.search(heading.partition("(")[0]):
        return Label()
    if (whole := heading.strip(' "')).lower() in _own_codes(side):
        return Label(whole)
    words = _WORD.findall(_CAMEL_HUMP.sub(" ", heading))
    roles = [_ROLES[word.lower()] for word in words if word.lower() in _ROLES]
    texts = [word for word in words if _TEXT_WORD.fullmatch(word.lower())]
    rest = [
        word for word in words if word.lower() not in (*_ROLES, *_FILLERS) and word not in texts
    ]
    role = roles[-1] if roles else None
    if not rest:
        return Label(None, role or (Role.TEXT if texts else None), is_exact=len(roles) < 2)
    lang = _language(rest, side) or _named_variety(heading, rest, side)
    return Label(lang, role) if lang else Label()


def pairs_in_name(file_name: str, side: Side) -> Iterator[tuple[str, str]]:
    """Each way to read two languages in a name such as `m.en-US_de-DE.tsv` or `English-German`."""
    words = _WORD.findall(
        re.sub(r"(?<=[a-zA-Z]{2})(2|[-_ ]to[-_ ])(?=[a-zA-Z]{2})", "-", file_name)
    )
    if side.lang and side.other_lang:  # as WMT writes `deen`
        both = (language_of(side.lang), language_of(side.other_lang))
        yield from (pair for pair in (both, both[::-1]) if "".join(pair) in map(str.lower, words))
    lengths = range(1, _MOST_SUBTAGS + 1)
    for start, first, second in product(range(len(words)), lengths, lengths):
        middle, end = start + first, start + first + second
        if end > len(words) or (words[middle - 1].islower() and _is_region(words[middle])):
            continue  # fr-CA is not French and Catalan
        source, target = _language(words[start:middle], side), _language(words[middle:end], side)
        if source and target and source.lower() != target.lower():
            yield source, target


def _language(words: list[str], side: Side) -> str | None:
    """The language of a code and its subtags, such as `de`, `AT`, or of a one-word name."""
    written = "-".join(words)
    if written.lower() in _own_codes(side):
        return written
    found = parse_language(written)
    is_name = len(words[0]) > 3 or not words[0].isascii()
    if not found or (is_name and len(words) > 1) or not _is_likely(written, side):
        return None
    has_other_subtags = not found.is_valid() or found.extlangs or found.variants
    return None if has_other_subtags else str(found)


def _named_variety(heading: str, words: list[str], side: Side) -> str | None:
    """The language of `Brazilian Portuguese`, `Portuguese (Brazil)` or `German (de-AT)`."""
    name, _, detail = heading.partition("(")
    if detail:
        lang = label_of(name, side).lang
        variety = label_of(detail, side).lang
        if lang and variety and language_of(lang) == language_of(variety):
            return variety
        return lang and _with_detail(lang, detail.strip(' )"'))
    found = parse_language(" ".join(words)) if len(words) == 2 else None
    # langcodes also takes a name with anything after it, as in "French fries".
    is_variety = found and (found.territory or found.script)
    return str(found) if is_variety and _is_likely(str(found), side) else None


def _with_detail(lang: str, detail: str) -> str:
    """Add the region or script that `detail` names, if any: pt and `Brazil` give pt-BR."""
    from language_data.names import name_to_code

    subtag = name_to_code("territory", detail, "en") or name_to_code("script", detail, "en")
    return f"{lang}-{subtag}" if subtag else lang


def _is_likely(written: str, side: Side) -> bool:
    """Nearly any short word is some rare language's code, so take only ours and common ones."""
    lang = language_of(written)
    is_ours = lang in map(language_of, side.codes)
    return is_ours or (len(lang) == 2 and written.lower() not in _NUMBERINGS)


def _is_region(word: str) -> bool:
    locale = parse_language(f"en-{word}")
    return len(word) == 2 and word.isupper() and bool(locale and locale.is_valid())


def _own_codes(side: Side) -> list[str]:
    """The user's codes, which count as headings even if no standard knows them."""
    return [spelt.lower() for code in side.codes for spelt in (code, code.replace("_", "-"))]


class Format(Enum):
    PLAIN = ""
    SGML = ".sgm .sgml"
    XML = ".xml .tmx"
    TSV = ".tsv .tab"
    CSV = ".csv"
    JSONL = ".jsonl .ndjson .json"
    ZIP = ".zip"


TABLES = (Format.TSV, Format.CSV, Format.JSONL)
BILINGUAL = (*TABLES, Format.XML, Format.ZIP)

_BY_SUFFIX = {suffix: kind for kind in Format for suffix in kind.value.split()}
_UNREAD = {
    "a gettext catalogue": ".po .pot .mo",
    "XLIFF": ".xlf .xliff .sdlxliff .mqxliff .mxliff",
    "a termbase or a tool's own memory": ".tbx .sdltm .sdltb",
    "a file of subtitles": ".srt .vtt .ass .ssa",
    "a tar archive": ".tar .tgz .tbz2 .txz",
    "a 7-Zip, RAR or LZ4 archive": ".7z .rar .lz4",
    "a Word or other office document": ".docx .doc .odt .rtf .pptx .ppt .odp",
    "an Excel or other spreadsheet workbook": ".xlsx .xlsm .xls .ods .numbers",
    "a PDF": ".pdf",
    "an e-book": ".epub",
    "an HTML page": ".html .htm .xhtml",
    "a Parquet or Arrow table": ".parquet .arrow .feather",
    "a file of program settings or messages": ".yaml .yml .properties .strings .resx",
    "CoNLL": ".conll .conllu",
}


def suffix_of(name: str) -> str:
    """The last suffix that is not about compression: .tsv for a.tsv.gz."""
    suffixes = [s for s in map(str.lower, Path(name).suffixes) if s not in COMPRESSED_SUFFIXES]
    return suffixes[-1] if suffixes else ""


def format_by_name(name: str, lang: str | None = None) -> Format:
    """In `train.tab` and `train.tar`, the suffix may well be the language."""
    suffix = suffix_of(name)
    return Format.PLAIN if suffix == f".{lang}" else _BY_SUFFIX.get(suffix, Format.PLAIN)


def stem_of(name: str) -> str:
    """The name without the suffixes of its format and compression: a.en for a.en.tsv.gz."""
    for suffixes in (COMPRESSED_SUFFIXES, _BY_SUFFIX):
        if Path(name).suffix.lower() in suffixes:
            name = Path(name).stem
    return name


def require_readable_format(file: TextFile, lang: str | None) -> None:
    suffix = suffix_of(file.file_name)
    for what, suffixes in _UNREAD.items():
        if suffix in suffixes.split() and suffix != f".{lang}":
            raise UserError(
                f"{file.name} is {what} ({suffix}), which we do not read. Convert or unpack it to "
                "plain text, TSV, CSV, JSONL, TMX, WMT's XML or SGML, or a zip of aligned files."
            )
