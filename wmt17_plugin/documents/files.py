"""Document files: their formats, their encodings and their languages. One is held in memory."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pkgutil import resolve_name
from typing import NamedTuple

from wmt17_plugin.documents import segment
from wmt17_plugin.documents.segment import Document, Segment, Translate
from wmt17_plugin.errors import UserError, warn_once
from wmt17_plugin.io.lines import TextFile, normalise
from wmt17_plugin.io.storage import suffix_of
from wmt17_plugin.io.xml_corpora import XML_ENCODING, in_declared_encoding
from wmt17_plugin.languages.codes import Side, parse_language
from wmt17_plugin.languages.identifier import wrong_language

_CHARSET = r"(?:charset|encoding) *= *[\"']?([\w.-]+)"
_IN_HTML = rf"(?i)<(?:meta|\?xml)[^<>]*?{_CHARSET}"


class DocumentFormat(NamedTuple):
    reader: str  # in this package. It is imported only when it is needed
    suffixes: str
    declaration: str = "(?!)"  # the pattern with which a file names its own encoding
    has_references: bool = False  # whether &#228; stands for a character
    is_bilingual: bool = False


FORMATS = {
    "markdown": DocumentFormat("markdown:read", ".md .markdown", has_references=True),
    "html": DocumentFormat("html:read", ".html .htm .xhtml", _IN_HTML, True),
    "po": DocumentFormat("po:read", ".po .pot", f"Content-Type:.*?{_CHARSET}", is_bilingual=True),
    "xliff": DocumentFormat("xliff:read", ".xlf .xliff", XML_ENCODING, is_bilingual=True),
    "srt": DocumentFormat("subtitles:read", ".srt"),
    "vtt": DocumentFormat("subtitles:read_webvtt", ".vtt", has_references=True),
}
PARAGRAPHS = DocumentFormat("paragraphs:read", "")
_LINES_OF_HEADER = 1000


def document_format(name: str, lang: str | None = None) -> DocumentFormat | None:
    suffix = suffix_of(name, lang)
    return next((each for each in FORMATS.values() if suffix in each.suffixes.split()), None)


class DocumentFile:
    def __init__(self, file: TextFile, kind: DocumentFormat, target_lang: str = "") -> None:
        """`file` is in memory. If it is bilingual and names no target, it gets `target_lang`."""
        self._kind = kind
        self._file = in_declared_encoding(file, kind.declaration, _LINES_OF_HEADER)
        self._text = "".join(self._file.chunks())
        read = resolve_name(f"wmt17_plugin.documents.{kind.reader}")
        try:
            self._document: Document = read(self._text, target_lang)
        except UserError as error:  # which begins with its line
            raise UserError(f"{file.name}, {error}") from None

    def lines(self, side: Side) -> Iterator[str]:
        """The segments as a corpus, without their markup."""
        if self._kind.is_bilingual:
            column = self._column(side)
            return (normalise(pair[column]) for pair in self._document.pairs)
        segments = (part for part in self._document.parts if isinstance(part, Segment))
        # Two languages' subtitles have the same cues, but seldom the same sentences.
        texts = (cue for each in segments for cue in segment.by_cue(each.pieces))
        return (segment.plain_text(each) for each in texts if any(map(segment.has_words, each)))

    def require_direction(self, source: Side, target: Side) -> None:
        if not self._kind.is_bilingual:
            return
        if (self._column(source), self._column(target)) != (0, 1):
            raise self._other_languages(self._document.languages[0], source)
        named, into = self._document.languages[0]
        if not named and (found := wrong_language(self.lines(source), source.lang or "")):
            raise self._other_languages((found, into), source)

    def translated(self, translate: Translate) -> bytes:
        """The whole file, in its own encoding where that can hold the translation."""
        if not any(isinstance(part, Segment) for part in self._document.parts):
            warn_once(f"{self._file.name} has nothing that is still to be translated.")
        texts = segment.translated(self._document.parts, translate)
        kind, text = self._kind, self._document.finish("".join(texts))
        declared, marked = re.search(kind.declaration, text), self._file.marked_encoding()
        if marked and kind is not FORMATS["po"]:  # msgfmt refuses a byte order mark
            return f"\ufeff{text}".encode(marked)
        is_stale = declared and declared[1].lower() not in ("utf-8", "utf8")
        if kind.is_bilingual:
            start, end = declared.span(1) if declared and is_stale else (0, 0)
            return (text[:start] + "UTF-8" * bool(end) + text[end:]).encode()
        # A page in ASCII reads as UTF-8, but a browser may think otherwise unless the page says so.
        is_in_doubt = is_stale if declared else kind is FORMATS["html"] and "<html" in text.lower()
        encoding = "ascii" if is_in_doubt and self._text.isascii() else self._file.encoding
        with suppress(UnicodeEncodeError):
            return text.encode(encoding, "xmlcharrefreplace" if kind.has_references else "strict")
        return text.encode("utf-8-sig")

    def _column(self, side: Side) -> int:
        """Whether that language is the file's source, 0, or its target, 1."""
        columns = set[int]()
        for named in self._document.languages:
            ways = [n for n in (0, 1) if _may_be(named[n], side)]
            fitting = [n for n in ways if _may_be(named[1 - n], side.other)]
            nearest = [n for n in side.closest(named) if n in fitting] or fitting
            columns.add(side.column or 0 if len(nearest) == 2 else nearest[0] if nearest else -1)
            if -1 in columns or len(columns) > 1:
                raise self._other_languages(named, side)
        return columns.pop()

    def _other_languages(self, named: tuple[str, str], side: Side) -> UserError:
        source, target = (code or "an unnamed language" for code in named)
        wanted = " and ".join(side.codes[:: -1 if side.column else 1])
        return UserError(
            f"{self._file.name} translates from {source} into {target}, which does not fit {wanted}"
            ", in that order. Use another model, or correct the languages that the file names."
        )


def _may_be(code: str, side: Side) -> bool:
    """A model's languages may be called src and tgt, which nothing contradicts."""
    return not (code and parse_language(side.lang or "")) or side.distance_to(code) is not None
