"""What is done to a line before and after the model, with the model's part played by the test."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from wmt17_plugin.io.lines import normalise
from wmt17_plugin.text.marks import join_pieces
from wmt17_plugin.text.source import (
    LONGEST_SENTENCE,
    pieces_of,
    prepare_source,
    split_if_long,
    text_of,
)
from wmt17_plugin.text.target import copy_whole, render, restore

PARTS = [
    "the",
    "man",
    " ",
    " ",
    ".",
    ",",
    "₿",
    "ğ",
    "“",
    "@@",
    "￭",
    "<unk>",
    "www.a.org/x",
    "\ufffc",
]
LINES = st.lists(st.sampled_from(PARTS) | st.text(max_size=2), max_size=12).map("".join)


@pytest.fixture(scope="module")
def encoder(text_model):
    return text_model.encoder("en")


def visible(line):
    return normalise(normalise(line).translate(dict.fromkeys([0xAD, 0x200B, 0x2060, 0xFEFF])))


@given(LINES)
def test_the_tokens_spell_the_line(encoder, line):
    tokens = prepare_source(line, encoder)
    assert text_of(tokens) == render([copy_whole(tokens)])[0] == visible(line)


def test_the_pieces_are_the_encoders(encoder):
    line = "The iPad's table costs 5 ₿ Erdoğan."
    assert pieces_of(prepare_source(line, encoder)) == encoder.encode(line)


@pytest.mark.parametrize(
    ("line", "address"),
    [
        (
            "See https://de.example.org/wiki/Haus_(Bau)?a=1&b=@@.",
            "https://de.example.org/wiki/Haus_(Bau)?a=1&b=@@",
        ),
        ("(see WWW.Example.org/a-b), man", "WWW.Example.org/a-b"),
        ("Write to <first.last+tag@mail.example.org>!", "first.last+tag@mail.example.org"),
    ],
)
def test_an_address_is_one_copied_token(encoder, line, address):
    (token,) = (token for token in prepare_source(line, encoder) if "xample" in token.text)
    assert (token.text, token.pieces, token.is_copied) == (address, ("<unk>",), True)


@pytest.mark.parametrize(
    ("line", "pieces", "attended", "expected"),
    [
        ("the ₿ man.", "der Ti@@ sch Mann ￭.", [0, 1, 1, 2, 3], "der ₿ Mann."),
        ("the man ₿.", "der Mann ￭.", [0, 1, 2], "der Mann ₿."),
        ("the man ₿.", "der Tisch 5 ￭.", [0, 2, 1, 3], "der ₿ 5."),
        ("₿ the man", "der Mann", [1, 2], "₿ der Mann"),
        ("the man. ₿ ₿", "der Mann ￭.", [0, 1, 2], "der Mann. ₿ ₿"),
        ("the “man” sees", "der Mann sieht", [0, 2, 4], "der “Mann” sieht"),
        ("the man.www.a.org", "der Mann", [0, 1], "der Mann www.a.org"),
        ("the 東京 man", "der Mann", [0, 4], "der 東京 Mann"),
        ("the man", "<s> der <unk> ￭ Ma@@", [0, 0, 1, 1, 1], "derMa"),
    ],
)
def test_a_copy_goes_where_attention_says(encoder, line, pieces, attended, expected):
    source = prepare_source(line, encoder)
    first_pieces = [len(pieces_of(source[:token])) for token in attended]
    assert render([restore(source, pieces.split(), first_pieces, encoder)])[0] == expected


@given(line=LINES.filter(visible), data=st.data())
def test_whatever_the_model_writes_every_copy_is_there_and_no_mark(encoder, line, data):
    source, vocabulary = prepare_source(line, encoder), ["Haus", "Ha@@", "￭", "￭.", "(￭", "￭-￭"]
    assume(pieces_of(source))
    links = st.tuples(st.sampled_from(vocabulary), st.integers(0, len(pieces_of(source)) - 1))
    written = data.draw(st.lists(links, max_size=8))
    pieces, attended = [piece for piece, _ in written], [place for _, place in written]
    text, alignment = render([restore(source, pieces, attended, encoder)])
    copies = [token.text for token in source if token.is_copied]
    assert all(copy in text for copy in copies)
    assert text.count("￭") == line.count("￭")
    assert text.count("@") <= line.count("@")
    assert text == " ".join(text.split())
    assert all(a < len(visible(line).split()) and b < len(text.split()) for a, b in alignment)
    assert copies or text == join_pieces(pieces)


def test_a_long_line_is_split_at_sentence_ends_and_a_short_one_is_not(encoder):
    sentences = ["Mr. Smith sees the man.", '"The man sees the table!"', "Is it 3.5 tables?"]
    assert len(split_if_long(prepare_source(" ".join(sentences), encoder))) == 1
    parts = split_if_long(prepare_source(" ".join(sentences * 9), encoder))
    assert list(map(text_of, parts)) == sentences * 9


@pytest.mark.parametrize("unit", ["the ", "the man sees, ", "the-", "x", "東京", "www.a.org "])
def test_a_line_without_sentence_ends_is_cut_small_and_nothing_is_lost(encoder, unit):
    parts = split_if_long(prepare_source(unit * 1100, encoder))
    assert all(0 < len(pieces_of(part)) <= LONGEST_SENTENCE for part in parts)
    assert "".join(map(text_of, parts)).replace(" ", "") == unit.replace(" ", "") * 1100
    assert "," not in unit or all(text_of(part).endswith(",") for part in parts)
