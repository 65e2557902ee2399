"""A line made ready to translate: its pieces, and what must be copied and not translated."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from wmt17_plugin.io.lines import normalise
from wmt17_plugin.text.encoder import STAND_IN, LineEncoder

UNKNOWN = "<unk>"
LONGEST_SENTENCE = 80  # pieces: the most that the paper's models train on

_ADDRESS = re.compile(
    r"(?<!\w)(?i:[a-z][a-z+]{1,15}://|www\.|mailto:)[^\s<>\"„“”«»]+"
    r"|(?<![\w.+%-])[\w.+%-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+"
    rf"|{STAND_IN}"
)
_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufeff]")
_BRACKETS = {")": "(", "]": "[", "}": "{"}
_SENTENCE_ENDS, _CLAUSE_ENDS = set(".!?…。！？"), set(",;:–—")


@dataclass(frozen=True)
class Token:
    text: str
    pieces: tuple[str, ...]
    word: int  # its place among the line's space-separated words
    follows_space: bool
    is_copied: bool


def prepare_source(line: str, encoder: LineEncoder, longest: int = LONGEST_SENTENCE) -> list[Token]:
    """The pieces are `encoder.encode`'s, except for addresses and unknown punctuation."""
    line = _INVISIBLE.sub(lambda c: c[0] if c[0] in encoder.known else "", normalise(line))
    addresses: list[str] = []

    def hold(match: re.Match[str]) -> str:
        addresses.append(_without_closing_punctuation(match[0]))
        return STAND_IN + match[0][len(addresses[-1]) :]

    segmented = list(encoder.tokens(_ADDRESS.sub(hold, normalise(line))))
    tokens: list[Token] = []
    held, word = iter(addresses), 0
    for text, pieces, follows_space in segmented:
        is_copied = not encoder.known.issuperset(pieces)
        if text == STAND_IN or len(pieces) > longest:
            text = next(held) if text == STAND_IN else text
            pieces, is_copied = (UNKNOWN,), True
        if is_copied and not is_content(text):
            pieces = ()  # a model would take <unk> for a word, and invent one
        word += follows_space
        tokens.append(Token(text, tuple(pieces), word, follows_space, is_copied))
        word += text.count(" ")
    return tokens


def is_content(text: str) -> bool:
    """Whether it holds a letter, a digit or a symbol."""
    return any(unicodedata.category(character)[0] in "LNS" for character in text)


def pieces_of(tokens: Sequence[Token]) -> list[str]:
    return [piece for token in tokens for piece in token.pieces]


def text_of(tokens: Sequence[Token]) -> str:
    return "".join(f" {t.text}" if t.follows_space else t.text for t in tokens).strip()


def needs_translating(tokens: Sequence[Token]) -> bool:
    """False for a blank line, and for one with only copied tokens and their punctuation."""
    rest = [token.text for token in tokens if not token.is_copied]
    return bool(tokens) and (len(rest) == len(tokens) or any(map(str.isalnum, "".join(rest))))


def split_if_long(
    tokens: Sequence[Token], longest: int = LONGEST_SENTENCE
) -> list[Sequence[Token]]:
    """Cut a long line into sentences, and a long sentence at a clause's end or else at a space."""
    if len(pieces_of(tokens)) <= longest:
        return [tokens]
    parts = (part for sentence in _sentences(tokens) for part in _short_parts(sentence, longest))
    return [[replace(part[0], follows_space=False), *part[1:]] for part in parts]


def _sentences(tokens: Sequence[Token]) -> Iterator[Sequence[Token]]:
    # Moses leaves an abbreviation's full stop on its word, so a stop on its own ends a sentence.
    start, has_ended = 0, False
    for place, token in enumerate(tokens):
        if has_ended and token.follows_space and not token.text[:1].islower():
            yield tokens[start:place]
            start = place
        is_stop = bool(token.text) and set(token.text) <= _SENTENCE_ENDS
        is_closing = not token.follows_space and not token.text[:1].isalnum()
        has_ended = is_stop or (has_ended and is_closing)
    yield tokens[start:]


def _short_parts(tokens: Sequence[Token], longest: int) -> Iterator[Sequence[Token]]:
    start = size = end = 0
    while end < len(tokens):
        size += len(tokens[end].pieces)
        if size <= longest:
            end += 1
            continue
        spaces = [cut for cut in range(start + 1, end + 1) if tokens[cut].follows_space]
        clauses = [cut for cut in spaces if tokens[cut - 1].text in _CLAUSE_ENDS]
        end = (clauses or spaces or [end])[-1]
        yield tokens[start:end]
        start, size = end, 0
    yield tokens[start:]


def _without_closing_punctuation(address: str) -> str:
    end = len(address)
    unopened = {c: address.count(c) - address.count(o) for c, o in _BRACKETS.items()}
    while end > 1 and ((last := address[end - 1]) in ".,;:!?'’…" or unopened.get(last, 0) > 0):
        if last in unopened:
            unopened[last] -= 1
        end -= 1
    return address[:end]
