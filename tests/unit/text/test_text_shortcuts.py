"""The quick routes through text give what the plain ones give."""

import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DATA, needs_real_text

from wmt17_plugin.io.lines import normalise, read_lines
from wmt17_plugin.text.case import lowercase
from wmt17_plugin.text.tokeniser import tokenise, tokenise_at_once

AWKWARD = [*" " * 6, *".,'`-\"aAßé1²s(@￭ⓐ", "No", "Mr", "z.B", "..", "pp", "l'", "Xq", "Art"]


@pytest.mark.parametrize("lang", ["en", "de", "fr"])
@settings(max_examples=600)
@given(parts=st.lists(st.sampled_from(AWKWARD), min_size=4, max_size=14))
def test_word_by_word_tokenising_is_that_of_the_whole_line(lang, parts):
    line = normalise("".join(parts))
    assert tokenise(line, lang) == tokenise_at_once(line, lang)


@needs_real_text
@pytest.mark.parametrize("lang", ["en", "de"])
def test_it_is_so_on_real_news(lang):
    for line in map(normalise, read_lines(DATA / f"newstest/newstest2017.{lang}.gz")):
        assert tokenise(line, lang) == tokenise_at_once(line, lang)


def test_a_letter_is_lowercased_alike_whatever_stands_beside_it():
    for character in map(chr, range(0x10000)):
        assert lowercase(character) + "ς" == lowercase(character + "ς")


def test_every_space_and_control_character_is_still_normalised():
    for character in map(chr, range(sys.maxunicode + 1)):
        if character.isspace() or unicodedata.category(character) == "Cc":
            assert normalise(f"{character}a{character}b {character}c") == "a b c"
