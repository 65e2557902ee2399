"""A user's terms, and the translation that each must get."""

import re
from collections.abc import Iterable, Iterator

from wmt17_plugin.io.lines import normalise
from wmt17_plugin.text.case import lowercase
from wmt17_plugin.text.faithful.span import Kind, Span

_UNSPACED = "\u0e00-\u0eff\u2e80-\u9fff"  # scripts whose words may begin at any character
_TOKEN = re.compile(rf"[^\W{_UNSPACED}]+|[^\s\0]")
_ENDINGS = ("", "s", "es", "e", "n", "en")  # that a term of the source may have
_SHORTEST_STEM = 4


class Glossary:
    def __init__(self, entries: Iterable[tuple[str, str]] = ()) -> None:
        """A term may have several translations. The first is used if the model writes none."""
        self._translations: dict[str, list[str]] = {}
        self._lengths: dict[str, set[int]] = {}  # in tokens, by the first token's start
        for term, translation in ((normalise(a), normalise(b)) for a, b in entries):
            tokens = _TOKEN.findall(term)
            if tokens and translation:
                self._translations.setdefault(term, []).append(translation)
                self._lengths.setdefault(lowercase(tokens[0][:3]), set()).add(len(tokens))

    def find(self, text: str) -> Iterator[Span]:
        """The longest term wins. Capitals in the text are ignored, but not those of a term."""
        tokens, place = list(_TOKEN.finditer(text)) if self._translations else [], 0
        while place < len(tokens):
            start = tokens[place].start()
            lengths = self._lengths.get(lowercase(tokens[place][0][:3]), ())
            step = 1
            for length in sorted((n for n in lengths if place + n <= len(tokens)), reverse=True):
                end = tokens[place + length - 1].end()
                if translations := self._translations_of(text[start:end]):
                    accepted = "|".join(map(_inflected, translations))
                    yield Span(start, end, Kind.TERM, translations[0], accepted)
                    step = length
                    break
            place += step

    def _translations_of(self, text: str) -> list[str]:
        for ending in (each for each in _ENDINGS if text.endswith(each)):
            stem = text.removesuffix(ending)
            if not ending or len(stem) >= _SHORTEST_STEM:
                for term in (stem, lowercase(stem[:1]) + stem[1:], lowercase(stem)):
                    if term in self._translations:
                        return self._translations[term]
        return []


def _inflected(term: str) -> str:
    """A pattern that lets each longer word change its ending, and the term be in a compound."""
    if term.isupper() or len(term) < _SHORTEST_STEM - 1:
        return rf"(?<![A-Za-zÀ-ÿ]){re.escape(term)}s?(?![A-Za-zÀ-ÿ])"
    words = []
    for word in term.split():
        stem = re.escape(re.sub("(?<=.{4})(?:e[mnrs]?|um|[aioyаеиоуыя])$", "", word))
        stem = stem.replace("a", "[aä]").replace("o", "[oö]").replace("u", "[uü]")
        ending = r"(?:e[nrs]?|s)?\b" if len(word) < _SHORTEST_STEM else r"\w{0,3}"
        words.append(stem + ending if word[-1].isalpha() else stem)
    return f"(?i:{'[ -]'.join(words)})"
