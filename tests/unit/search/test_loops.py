"""The rule for loops, against its plain definition."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wmt17_plugin.search.repetition import PHRASE, Allowed, LoopRule, Repeats, allowed_by, has_loop

SYMBOLS = ["a", "b", ",", "7"]
IDS = st.lists(st.integers(0, 2), max_size=14)
REPEATS = st.builds(Repeats, st.integers(2, 4), st.integers(2, 4))


def ends_in_a_loop(subwords, allowed):
    for period in range(1, len(subwords)):
        tail = subwords[-(allowed.in_a_row * period + 1) :]
        if len(tail) > allowed.in_a_row * period and tail[period:] == tail[:-period]:
            return True
    places = range(len(subwords) - PHRASE + 1)
    return sum(subwords[n : n + PHRASE] == subwords[-PHRASE:] for n in places) > allowed.in_all


def forbidden_after(written, allowed):
    """Of the ids of SYMBOLS. Words are counted without commas, and anew after a number."""
    since_a_number = "".join(map(str, written)).rpartition("3")[2]
    words = [int(each) for each in since_a_number if each != "2"]
    found = {each for each in range(4) if ends_in_a_loop([*written, each], allowed.of_subwords)}
    return found | {each for each in range(2) if ends_in_a_loop([*words, each], allowed.of_words)}


@given(IDS, REPEATS)
def test_the_search_forbids_them_with_and_without_punctuation_where_it_is_asked(written, allowed):
    words = [subword for subword in written if subword != 2]
    expected = {p for p in range(3) if ends_in_a_loop([*written, p], allowed)}
    expected |= {p for p in range(2) if ends_in_a_loop([*words, p], allowed)}
    beams = np.array([written] * 4, np.int64)
    rule = LoopRule([None, Allowed(allowed, allowed)], ["a", "b", ","])
    rows, subwords = rule.forbidden(beams, np.array([0, 0, 1, 1]))
    assert sorted(set(zip(rows, subwords, strict=True))) == [
        (r, p) for r in (2, 3) for p in sorted(expected)
    ]


@given(st.lists(st.lists(st.integers(0, 3), min_size=12, max_size=12), min_size=1), st.data())
def test_each_row_has_the_limits_of_its_own_sentence(rows, data):
    allowed = [Allowed(data.draw(REPEATS), data.draw(REPEATS)) for _ in rows]
    found = LoopRule(allowed, SYMBOLS).forbidden(np.array(rows), np.arange(len(rows)))
    assert set(zip(*found, strict=True)) == {
        (n, each) for n, row in enumerate(rows) for each in forbidden_after(row, allowed[n])
    }


@given(st.lists(st.integers(0, 3), max_size=16), st.lists(st.sampled_from(SYMBOLS), max_size=6))
def test_a_translation_loops_if_one_of_its_subwords_was_forbidden(written, source):
    allowed = allowed_by(source)
    expected = any(each in forbidden_after(written[:n], allowed) for n, each in enumerate(written))
    assert has_loop([SYMBOLS[each] for each in written], source) == expected


def test_punctuation_hides_no_loop_and_no_repeat_of_the_source():
    looping_line = ["oder", "Saft", "oder", "Saft", "￭,", "oder", "Saft"]
    assert has_loop(looping_line, ["tea", "￭,", "soda", "￭,", "or", "juice"])
    assert not has_loop(looping_line, ["or", "juice", "￭!", "or", "juice", "or", "juice"])


def test_repeated_signs_and_digits_let_no_word_loop_and_a_list_of_numbers_is_none():
    for source in ("what ￭? ￭? ￭? ￭?", "1 ￭,￭ 0@@ 0@@ 0 ￭,￭ 0@@ 0@@ 0 men"):
        assert has_loop(["was"] * 3, source.split())
    euros = [subword for number in "1234" for subword in (number, "Euro")]
    assert not has_loop(euros, ["€", *"1234"])


@given(IDS)
def test_a_source_allows_its_own_repeats(subwords):
    for symbols in ("ab,", "a1,"):
        source = [symbols[subword] for subword in subwords]
        assert not has_loop(source, source)


def test_it_allows_no_more_than_those():
    assert allowed_by(["ha"] * 7).of_words.in_a_row == 7
    assert has_loop(["ha"] * 8, ["ha"] * 7)
