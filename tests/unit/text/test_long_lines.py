"""The routes that keep a very long word's time linear give what the libraries give.

No test here reads a clock. Where they can, they count the work.
"""

import random
import string
import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sacremoses import MosesPunctNormalizer, MosesTokenizer
from subword_nmt.apply_bpe import encode

from wmt17_plugin.io.lines import compose
from wmt17_plugin.text.bpe import BytePairEncoder, learn_codes, parse_merges
from wmt17_plugin.text.encoder import join_subwords
from wmt17_plugin.text.moses import PunctuationNormalizer, Tokenizer

SUBWORDS = ["a", "b", "aa", "ab", "ba", "bb", "aab", "aba", "aaa", "aaaa", "abab"]
MARKS = "\u0301\u0323\u0327\u0344\u0345\u0f73\u0f71\u093c\u0bbe\u0bc6≠😀"


def random_letters(count):
    return "".join(random.Random(1).choices(string.ascii_lowercase, k=count))


@settings(max_examples=300)
@given(
    word=st.text("ab", min_size=30, max_size=60),
    merges=st.lists(
        st.tuples(*map(st.sampled_from, [SUBWORDS, SUBWORDS, ["", "", "</w>"]])), min_size=20
    ),
    known=st.frozensets(st.sampled_from([*SUBWORDS, *(f"{subword}@@" for subword in SUBWORDS)])),
)
def test_a_long_word_gets_subword_nmts_subwords(word, merges, known):
    """With merges in any order, so that a later one can make an earlier one's pair."""
    merges = [(left, right + end) for left, right, end in merges]
    ranks = {merge: merges.index(merge) for merge in reversed(merges)}
    sources = {left + right: (left, right) for left, right in ranks}
    expected = encode(word, ranks, sources, known, "@@", (0, 2), {})
    assert BytePairEncoder(merges).split(word, known) == "@@ ".join(expected).split()


def test_each_letter_of_a_long_word_costs_a_few_looks_at_the_merges():
    class CountingRanks(dict):
        looks = 0

        def get(self, pair):
            self.looks += 1
            return super().get(pair)

        def __contains__(self, pair):
            return self.get(pair) is not None

    bpe = BytePairEncoder([(a, b) for a in string.ascii_lowercase for b in string.ascii_lowercase])
    bpe._ranks = CountingRanks(bpe._ranks)
    assert len(bpe.split(random_letters(5000))) < 3000
    assert 0 < bpe._ranks.looks < 3 * 5000


def test_equal_dictionaries_are_not_compared_for_each_word():
    class Dictionary(frozenset):
        __hash__ = frozenset.__hash__

        def __eq__(self, other):
            pytest.fail("compared")

    bpe = BytePairEncoder([("a", "b</w>")])
    assert [bpe.split("Ab", Dictionary(["Ab"])) for _ in range(2)] == [["Ab"], ["Ab"]]


def learn_merges(counts, merges):
    return parse_merges(learn_codes(counts, merges))


def test_no_merge_is_learnt_from_a_word_of_over_a_thousand_letters():
    assert learn_merges({"hund": 2, "x" * 1001: 9}, 9) == learn_merges({"hund": 2}, 9)
    assert learn_merges({"x" * 1001: 9}, 9) == []
    assert learn_merges({"hund": 2, "x" * 1000: 9}, 1) == [("x", "x")]


@pytest.mark.parametrize("lang", ["en", "de", "zh"])
def test_tokens_and_punctuation_are_sacremoses(lang):
    tokenisers = Tokenizer(lang), MosesTokenizer(lang)
    normalisers = PunctuationNormalizer(lang), MosesPunctNormalizer(lang)
    parts = [*'....""  <,aÄ1猫', "DOT", "DOT", "MULTI", "z.B"]

    @settings(max_examples=200)
    @given(st.lists(st.sampled_from(parts), min_size=4, max_size=14).map("".join))
    def check(line):
        ours, stock = (each.tokenize(line) for each in tokenisers)
        assert ours == stock
        ours, stock = (each.normalize(line) for each in normalisers)
        assert ours == stock

    check()


@given(st.lists(st.text(MARKS, min_size=25, max_size=45) | st.text("aệǖ가 "), max_size=4))
def test_composing_is_nfc(parts):
    text = "a" * 500 + "".join(parts)
    assert compose(text) == unicodedata.normalize("NFC", text)


def test_every_kind_of_mark_reaches_unicodedata_in_order(monkeypatch):
    every = map(chr, range(sys.maxunicode + 1))
    marks = "".join(c for c in every if unicodedata.combining(unicodedata.normalize("NFD", c)[0]))
    ordered, normalize = unicodedata.normalize("NFD", marks), unicodedata.normalize
    monkeypatch.setattr(
        unicodedata,
        "normalize",
        lambda form, text: text if form == "NFC" else normalize(form, text),
    )
    assert compose(marks) == ordered != marks


@pytest.mark.full
@pytest.mark.parametrize(
    "line",
    [random_letters(999_000), "aB" * 499_000, "a.b. " * 199_000 + "x", "DOT" * 333_000 + "."],
    ids=["letters", "mixed case", "abbreviations", "DOT"],
)
def test_a_line_at_the_limit_comes_back_exactly(text_model, line):
    assert join_subwords(text_model.encoder("de").encode(line)) == line
