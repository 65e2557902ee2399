"""Identifying the language of a text with py3langid, but only where that is beyond doubt."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from wmt17_plugin.languages.codes import language_of, parse_language

# The identifier takes these for one another, however much text it has.
_CLOSE = [
    *({"bs", "hr", "sr"}, {"id", "ms"}, {"da", "nb", "nn", "no"}, {"cs", "sk"}, {"bg", "mk"}),
    *({"an", "es", "gl", "pt"}, {"ca", "oc"}, {"af", "nl"}, {"de", "lb"}, {"xh", "zu"}),
    *({"hi", "mr", "ne"}, {"as", "bn"}),
]
_FEWEST_WORDS, _FEWEST_IDEOGRAPHS = 3, 6  # terms and names are often another language's
_LONGEST_SENTENCE = 500  # characters that are read of one
_BLOCKS, _FEWEST_BLOCK_BYTES, _MOST_BLOCK_BYTES = 5, 60, 2000
_CONFIDENCE = 0.9999


def identify(lines: Iterable[str]) -> str | None:
    """The language of the lines. None for a glossary, little text, or mixed languages."""
    sentences = [_readable(line) for line in dict.fromkeys(lines) if is_sentence(line)]
    size = sum(len(sentence.encode()) for sentence in sentences)
    count = min(_BLOCKS, len(sentences), size // _FEWEST_BLOCK_BYTES)
    # A line alone is often mistaken, so lines are joined, and all the blocks must agree.
    blocks = [" ".join(sentences[n::count]).encode()[-_MOST_BLOCK_BYTES:] for n in range(count)]
    answers = [_identifier().classify(block) for block in blocks]
    found = {lang if confidence >= _CONFIDENCE else None for lang, confidence in answers}
    return found.pop() if len(found) == 1 else None


def is_close(identified: str, code: str) -> bool:
    """True for the same language, and for two that the identifier confuses."""
    pair = {language_of(identified), language_of(code)}
    return len(pair) == 1 or any(pair <= group for group in _CLOSE)


def could_be(identified: str, code: str) -> bool:
    """True if the text may be in `code` after all: it is close, or the identifier lacks it."""
    return is_close(identified, code) or not _is_known(code)


def wrong_language(lines: Iterable[str], code: str) -> str | None:
    """The language that the lines are in, if that is clearly not `code`."""
    found = identify(lines)
    return found if found and not could_be(found, code) else None


def lead_over(code: str, line: str) -> float:
    """How much likelier, in log probability, another language is. 0 for an unknown language."""
    if not (own := _classes_for(code)):
        return 0.0
    identifier = _identifier()
    counts = identifier.instance2fv(_readable(line))
    # py3langid's own product, over all features, takes three times as long.
    (met,) = (counts != 0).nonzero()
    scores = counts[met].astype("f4") @ identifier.nb_ptc[met] + identifier.nb_pc
    return float(scores.max() - scores[own].max())


def is_sentence(line: str) -> bool:
    words = [word for word in line[:_LONGEST_SENTENCE].split() if any(map(str.isalpha, word))]
    ideographs = sum("\u3040" <= character <= "\u9fff" for character in line[:_LONGEST_SENTENCE])
    return len(words) >= _FEWEST_WORDS or ideographs >= _FEWEST_IDEOGRAPHS


def _is_known(code: str) -> bool:
    """The identifier knows each of its languages in the usual script alone."""
    lang, found, usual = language_of(code), parse_language(code), parse_language(language_of(code))
    if found and usual and found.script not in (None, "Hant", usual.maximize().script):
        return False
    return lang in _identifier().nb_classes


@cache
def _classes_for(code: str) -> list[int]:
    classes = enumerate(_identifier().nb_classes)
    return [place for place, lang in classes if is_close(lang, code)] if _is_known(code) else []


def _readable(line: str) -> str:
    """The start of a line, lowercased if it is in capitals, which the identifier has not learnt."""
    start = line[:_LONGEST_SENTENCE]
    return start.lower() if 3 * sum(map(str.isupper, start)) > len(start) else start


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # slow to load

    return LanguageIdentifier.from_pickled_model(MODEL_FILE, norm_probs=True)
