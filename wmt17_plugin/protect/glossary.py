"""A user's terms: finding them in a source, and their translations in what a model wrote."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from wmt17_plugin.io.lines import normalise
from wmt17_plugin.languages.conventions import plural_endings
from wmt17_plugin.protect.span import Kind, Span
from wmt17_plugin.text.case import lowercase
from wmt17_plugin.text.encoder import LineEncoder
from wmt17_plugin.text.tokeniser import LETTER, WORD_START
from wmt17_plugin.text.typography import plain_form

_TOKEN = re.compile(rf"{LETTER}+|[^\s\0]")
# After a lowercase word or the first one. In Title Case, a capital means nothing.
_INSIDE_A_SENTENCE = re.compile(r"(?:\b[a-zß-ÿа-я]\S*|^\S+)(?<![.!?:]) \Z")
_SHORTEST_STEM = 4
_LONGEST_ENDING = 3
# A real word has at least so many letters for each subword. The "Antw" of "Antwort" has fewer.
_LETTERS_A_SUBWORD = 3


class Glossary:
    def __init__(self, entries: Iterable[tuple[str, str]] = ()) -> None:
        """A term may have several translations. The first is used if the model writes none."""
        self._translations: dict[str, list[str]] = {}
        self._lengths: dict[str, set[int]] = {}  # of the terms in tokens, by their first letters
        for term, translation in ((plain_form(normalise(a)), normalise(b)) for a, b in entries):
            tokens = _TOKEN.findall(term)
            if tokens and translation:
                self._translations.setdefault(term, []).append(translation)
                self._lengths.setdefault(lowercase(tokens[0][:3]), set()).add(len(tokens))

    def find(self, text: str, lang: str) -> Iterator[Span]:
        """The terms in a text. The longest wins. Capitals count only where a term has them."""
        tokens, place = list(_TOKEN.finditer(text)) if self._translations else [], 0
        while place < len(tokens):
            lengths = self._lengths.get(lowercase(plain_form(tokens[place][0])[:3]), ())
            lasts = (place + length - 1 for length in sorted(lengths, reverse=True))
            for last in (each for each in lasts if each < len(tokens)):
                if span := self._span(text, tokens[place].start(), tokens[last].end(), lang):
                    yield span
                    place = last
                    break
            place += 1

    def _span(self, text: str, start: int, end: int, lang: str) -> Span | None:
        """The term in that range, if any. Its translation gets the source's extra capitals."""
        source = plain_form(text[start:end])
        stems = (source.removesuffix(each) for each in plural_endings(lang))
        for stem in (source, *(each for each in stems if len(each) >= _SHORTEST_STEM)):
            for term in (stem, lowercase(stem[:1]) + stem[1:], lowercase(stem)):
                if forms := self._translations.get(term):
                    written = forms[0]
                    if stem != term and _INSIDE_A_SENTENCE.search(text[max(0, start - 40) : start]):
                        written = capitalised(written)
                    if stem != term and stem.isupper():
                        written = written.upper()
                    is_common = term.islower() or forms[0].islower()
                    return Span(start, end, Kind.TERM, written, tuple(forms), is_common=is_common)
        return None


def capitalised(text: str) -> str:
    """Give the text a capital, unless it has capitals of its own, as iPhone does."""
    return text[0].upper() + text[1:] if text.split()[0].islower() else text


def inflected(term: str, text: str, encoder: LineEncoder) -> Iterator[tuple[int, int]]:
    """The words of `text` that are the term with other endings, or a compound of it."""

    def is_a_word(rest: str) -> bool:
        casings = (rest, rest.capitalize())
        return min(len(encoder.encode(x)) for x in casings) * _LETTERS_A_SUBWORD <= len(rest)

    # A longer word may lose more of its own ending, as Museum does in Museen.
    words = _folded(term).split()
    stems = (re.escape(word[: len(word) - (len(word) > 4) - (len(word) > 6)]) for word in words)
    pattern = rf"{LETTER}{{0,{_LONGEST_ENDING}}}[ -]".join(stems)
    for match in re.finditer(rf"{WORD_START}({LETTER}*?){pattern}({LETTER}*)", _folded(text)):
        head, tail = (text[slice(*match.span(n))] for n in (1, 2))
        tails = (tail[n:] for n in range(_LONGEST_ENDING + 1))
        if (not head or is_a_word(head)) and any(not x or is_a_word(x) for x in tails):
            yield match.span()


def _folded(text: str) -> str:
    """Drop case and Latin accents, which an inflection may change, and keep the length."""
    bases = ((c, unicodedata.normalize("NFD", c)[0]) for c in lowercase(text))
    return "".join(base if base.isascii() else c for c, base in bases)
