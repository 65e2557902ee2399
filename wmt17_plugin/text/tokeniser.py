"""Moses tokenising that remembers where the line had no space."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from wmt17_plugin.text.encoder import ESCAPED_JOINER, JOINER

# Hyphens are cut off so that US-Präsident gives known words, and the rest to keep our marks unique.
_CUT_OFF = re.compile(f"(-+|[@&<{JOINER}])")
_CACHED_WORDS = 100_000
# Moses treats all runs of these letters alike, except its abbreviations. So the cached answer for
# `(Xq),` serves `(house),` too.
_ONE_RUN_OF_LETTERS = re.compile(r"[^\w']*([A-Za-zÀ-ÖØ-öø-ÿ]+)[^\w']*")
_STAND_IN = "Xq"


@cache
def _moses(lang: str) -> Any:
    from wmt17_plugin.text.moses import Tokenizer  # slow to import, and decoding never needs it

    return Tokenizer(lang)


@cache
def _abbreviations(lang: str) -> frozenset[str]:
    return frozenset([*_moses(lang).NONBREAKING_PREFIXES, *_moses(lang).NUMERIC_ONLY_PREFIXES])


def moses_tokens(line: str, lang: str) -> list[str]:
    """The tokens of `sacremoses tokenize -x`."""
    tokens: list[str] = _moses(lang).tokenize(line, escape=False)
    return tokens


def tokenise(line: str, lang: str) -> list[str]:
    """Cut a normalised line into tokens, with a joiner wherever two of them touched.

    Moses sees only a word and the characters next to it, so its answers are cached word by word.
    """
    if "' '" in line:  # the one case where Moses' rule for a word affects the next word
        return tokenise_at_once(line, lang)
    words = line.split()
    tokens: list[str] = []
    for place, word in enumerate(words, 1):
        if word.isalnum() and word.isascii():
            tokens.append(word)
        else:
            # An x stands for each neighbour. Only a full stop depends on the real next character.
            before = "x" if place > 1 else ""
            after = "" if place == len(words) else words[place][0] if word[-1] == "." else "x"
            tokens += _word_tokens(before, word, after, lang)
    return tokens


@lru_cache(_CACHED_WORDS)
def _word_tokens(before: str, word: str, after: str, lang: str) -> list[str]:
    match = _ONE_RUN_OF_LETTERS.fullmatch(word)
    letters = match[1] if match else _STAND_IN
    if letters != _STAND_IN and letters not in _abbreviations(lang) and "DOTMULTI" not in letters:
        shape = _word_tokens(before, word.replace(letters, _STAND_IN), after, lang)
        return [token.replace(_STAND_IN, letters) for token in shape]
    if after and not (after.isalnum() or after.islower()):
        after = "X"  # so that it stays one token
    tokens = tokenise_at_once(f"{before} {word} {after}".strip(), lang)
    return tokens[len(before) : len(tokens) - len(after)]


def tokenise_at_once(line: str, lang: str) -> list[str]:
    """The joiner goes on the punctuation's side, so that a word keeps one spelling everywhere."""
    tokens: list[str] = []
    position = 0
    for text in _substrings(line, lang):
        token = ESCAPED_JOINER if text == JOINER else text
        if line[position] == " ":
            position += 1
        elif position:
            if not text[0].isalnum():
                token = JOINER + token
            elif not line[position - 1].isalnum():
                tokens[-1] += JOINER
            else:
                tokens.append(JOINER)
        tokens.append(token)
        position += len(text)
    return tokens


def _substrings(line: str, lang: str) -> Iterator[str]:
    tokens = moses_tokens(line, lang)
    if "".join(tokens) != line.replace(" ", ""):
        # Moses rewrites text that spells one of its placeholders, such as DOTMULTI.
        tokens = re.findall(r"\w+|\S", line)
    for token in tokens:
        yield from filter(None, _CUT_OFF.split(token))
