"""The rule for loops against its plain definition, and the search against the rule."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wmt17_plugin.search.beam_search import LoopRule
from wmt17_plugin.search.repetition import (
    PHRASE,
    Allowed,
    Repeats,
    allowed_by,
    forbidden_after,
    has_loop,
    looping,
)

PIECES = st.lists(st.integers(0, 2), max_size=14)
REPEATS = st.builds(Repeats, st.integers(2, 4), st.integers(2, 4))


def ends_in_a_loop(pieces, allowed):
    for period in range(1, len(pieces)):
        tail = pieces[-(allowed.in_a_row * period + 1) :]
        if len(tail) > allowed.in_a_row * period and tail[period:] == tail[:-period]:
            return True
    places = range(len(pieces) - PHRASE + 1)
    return sum(pieces[n : n + PHRASE] == pieces[-PHRASE:] for n in places) > allowed.in_all


@given(PIECES, REPEATS)
def test_the_looping_pieces_are_those_of_the_definition(written, allowed):
    expected = {piece for piece in range(3) if ends_in_a_loop([*written, piece], allowed)}
    assert looping(written, allowed) == expected


@given(PIECES, REPEATS)
def test_the_search_forbids_them_with_and_without_punctuation_where_it_is_asked(written, allowed):
    words = [piece for piece in written if piece != 2]
    expected = {p for p in range(3) if ends_in_a_loop([*written, p], allowed)}
    expected |= {p for p in range(2) if ends_in_a_loop([*words, p], allowed)}
    beams = np.array([written] * 4, np.int64)
    rule = LoopRule([None, Allowed(allowed, allowed)], ["a", "b", ","])
    rows, pieces = rule.forbidden(beams, np.array([0, 0, 1, 1]))
    assert sorted(zip(rows, pieces, strict=True)) == [
        (r, p) for r in (2, 3) for p in sorted(expected)
    ]


@given(st.lists(st.lists(st.integers(0, 3), min_size=12, max_size=12), min_size=1), st.data())
def test_the_search_forbids_in_each_row_what_the_check_of_a_translation_would_refuse(rows, data):
    symbols = ["a", "b", ",", "7"]
    allowed = [Allowed(data.draw(REPEATS), data.draw(REPEATS)) for _ in rows]
    found = LoopRule(allowed, symbols).forbidden(np.array(rows), np.arange(len(rows)))
    assert set(zip(*found, strict=True)) == {
        (n, piece)
        for n, row in enumerate(rows)
        for piece in forbidden_after(row, [symbols[each] for each in row], allowed[n])
    }


def test_punctuation_hides_no_loop_and_no_repeat_of_the_source():
    looping_line = ["oder", "Saft", "oder", "Saft", "￭,", "oder", "Saft"]
    assert has_loop(looping_line, ["tea", "￭,", "soda", "￭,", "or", "juice"])
    assert not has_loop(looping_line, ["or", "juice", "￭!", "or", "juice", "or", "juice"])


def test_repeated_signs_and_digits_let_no_word_loop_and_a_list_of_numbers_is_none():
    for source in ("what ￭? ￭? ￭? ￭?", "1 ￭,￭ 0@@ 0@@ 0 ￭,￭ 0@@ 0@@ 0 men"):
        assert has_loop(["was"] * 3, source.split())
    euros = [piece for number in "1234" for piece in (number, "Euro")]
    assert not has_loop(euros, ["€", *"1234"])


@given(PIECES)
def test_a_source_allows_its_own_repeats(pieces):
    for symbols in ("ab,", "a1,"):
        source = [symbols[piece] for piece in pieces]
        assert not has_loop(source, source)


def test_it_allows_no_more_than_those():
    assert allowed_by(["ha"] * 7).of_words.in_a_row == 7
    assert has_loop(["ha"] * 8, ["ha"] * 7)
