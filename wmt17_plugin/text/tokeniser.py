"""Where words begin and end: for Moses' tokeniser, and in any script.

`tokenise` gives Moses' tokens, with a joiner wherever the line had no space between two of them.
sacremoses is slow, so it is asked about one word at a time, and its answers are cached.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any

from wmt17_plugin.text.encoder import ESCAPED_JOINER, JOINER, Segmented, join_subwords

# Hyphens are cut off so that US-Präsident gives known words, and the rest to keep our marks unique.
_CUT_OFF = re.compile(f"(-+|[@&<{JOINER}])")
_CACHED_WORDS = 100_000
# Moses treats all runs of these letters alike, except its abbreviations. So the cached answer for
# `(Xq),` serves `(house),` too.
_ONE_RUN_OF_LETTERS = re.compile(r"[^\w']*([A-Za-zÀ-ÖØ-öø-ÿ]+)[^\w']*")
_ANY_WORD = "Xq"
# Thai, Lao, Burmese, Khmer, Chinese and Japanese have no spaces, and Korean joins its particles to
# any word. So in these scripts a word may begin at any character.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff\uac00-\ud7af"
LETTER = rf"[^\W_{_UNSPACED}]"  # or a digit, in any other script
WORD_START = rf"(?<!{LETTER})"
_INSIDE_A_NUMERAL = re.compile(r"(?<=\d)[.,:]\d|(?<=\d[.,:])\d")


@cache
def moses_tokeniser(lang: str) -> Any:
    from wmt17_plugin.text.moses import Tokenizer  # slow to import, and decoding never needs it

    return Tokenizer(lang)


@cache
def _abbreviations(lang: str) -> frozenset[str]:
    moses = moses_tokeniser(lang)
    return frozenset([*moses.NONBREAKING_PREFIXES, *moses.NUMERIC_ONLY_PREFIXES])


def moses_tokens(line: str, lang: str) -> list[str]:
    """The tokens of `sacremoses tokenize -x`."""
    return list(moses_tokeniser(lang).tokenize(line, escape=False))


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
    letters = match[1] if match else _ANY_WORD
    if letters != _ANY_WORD and letters not in _abbreviations(lang) and "DOTMULTI" not in letters:
        shape = _word_tokens(before, word.replace(letters, _ANY_WORD), after, lang)
        return [token.replace(_ANY_WORD, letters) for token in shape]
    if after and not (after.isalnum() or after.islower()):
        after = "X"  # so that it stays one token
    tokens = tokenise_at_once(f"{before} {word} {after}".strip(), lang)
    return tokens[len(before) : len(tokens) - len(after)]


def tokenise_at_once(line: str, lang: str) -> list[str]:
    """The joiner goes on the punctuation's side, so that a word keeps one spelling everywhere."""
    uncut, tokens, position = moses_tokens(line, lang), list[str](), 0
    if "".join(uncut) != line.replace(" ", ""):
        # Moses rewrites text that spells one of its own markers, such as DOTMULTI.
        uncut = re.findall(r"\w+|\S", line)
    for text in (part for token in uncut for part in _CUT_OFF.split(token) if part):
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


def is_inside_a_word(text: str, place: int) -> bool:
    """Between two letters of one kind, or two digits. 10km is two words, and so is وTom."""
    if not 0 < place < len(text):
        return False
    before, after = map(_kind, text[place - 1 : place + 1])
    return bool((before and before == after) or _INSIDE_A_NUMERAL.match(text, place))


def whole_words(word: str, text: str, ending: int = 0, flags: int = 0) -> Iterator[tuple[int, int]]:
    """The ranges at which `text` has `word` by itself, or with up to `ending` more letters."""
    for match in re.finditer(re.escape(word), text, flags):
        ends = range(match.end(), match.end() + 1 + ending * word[-1].isalpha())
        goes_on = all(is_inside_a_word(text, end) for end in ends)
        if not (goes_on or is_inside_a_word(text, match.start())):
            yield match.span()


def cut_into_words(tokens: Iterable[Segmented]) -> Iterator[Segmented]:
    """Moses makes one token of a whole clause without spaces. There, each subword is a word."""
    for token in tokens:
        text, subwords, follows_space = token
        is_unspaced = not text.isascii() and re.search(f"[{_UNSPACED}]", text)
        sizes = [len(join_subwords([each])) for each in subwords] if is_unspaced else []
        start = first = 0
        for last, end in enumerate(accumulate(sizes[:-1] if sum(sizes) == len(text) else ()), 1):
            if start < end < len(text) and not is_inside_a_word(text, end):
                yield Segmented(text[start:end], subwords[first:last], follows_space and not start)
                start, first = end, last
        yield Segmented(text[start:], subwords[first:], False) if start else token


@cache
def _kind(character: str) -> str:
    if unicodedata.category(character)[0] == "M" and not re.match(f"[{_UNSPACED}]", character):
        return "caseless"  # such as a vowel of India's scripts
    if not re.match(LETTER, character):
        return ""
    is_cased = character.islower() or character.isupper()
    return "digit" if character.isdigit() else "cased" if is_cased else "caseless"
