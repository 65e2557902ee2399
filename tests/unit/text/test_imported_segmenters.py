"""SentencePiece and subword-nmt as text models, against fairseq's own wrappers of those tools."""

from dataclasses import astuple

import pytest
from hypothesis import given
from hypothesis import strategies as st
from other_tools import (
    fairseqs_moses,
    fairseqs_sentencepiece,
    fairseqs_subword_nmt,
    learn_codes,
    learn_sentencepiece,
    subword_counts,
)
from scripted_model import translated
from support import lines_of, write_lines

from wmt17_plugin.errors import UserError
from wmt17_plugin.protect.pipeline import Pipeline, Rules
from wmt17_plugin.text.encoder import words_of
from wmt17_plugin.text.imported import SentencePiece, SubwordCodes
from wmt17_plugin.text.model import TextModel

ODD = [
    'He said: "It\'s a well-known e-mail & more (really)..."',
    "Don't pay 3.50 or 1,000 <now>, Mr. Smith's dog - ok?",
]


@pytest.fixture(scope="module")
def lines(demo_corpus):
    return lines_of(demo_corpus / "train.en")[:300] + ODD * 30


def stored(segmenter, encoded, folder):
    TextModel(segmenter, {"en": subword_counts(encoded)}).save(folder / "text-model")
    return Pipeline(TextModel.load(folder / "text-model"), ["en", "en"], Rules(splits=False))


def echoed(pipeline, line):
    """The line's translation by a model that writes what it reads."""
    return translated(pipeline, line, lambda subwords: (subwords, range(len(subwords))))


def check_against(pipeline, lines, encode, decode):
    encoder = pipeline.encoders[0]
    for line in lines[-40:] + lines[:40]:
        subwords = encode(line).split()
        assert encoder.encode(line) == subwords
        assert encoder.decode(subwords) == decode(" ".join(subwords))
        assert encoder.decode(subwords[::-1]) == " ".join(decode(" ".join(subwords[::-1])).split())
    for line in (each for each in lines[:40] if not each.isupper()):  # or it is recased
        subwords = encode(line).split()
        assert pipeline.prepare(line).sentences[0].variants[0].subwords == subwords
        assert echoed(pipeline, line).text == decode(" ".join(subwords))


@pytest.mark.parametrize(
    "options",
    [{}, {"model_type": "bpe"}, {"split_by_whitespace": False}, {"add_dummy_prefix": False}],
    ids=str,
)
def test_sentencepiece_reads_and_writes_as_in_fairseq(lines, tmp_path, options):
    file = learn_sentencepiece(tmp_path, lines, **options)
    stock = fairseqs_sentencepiece(file)
    pipeline = stored(SentencePiece.of_files({"en": file}), map(stock.encode, lines), tmp_path)
    check_against(pipeline, lines, stock.encode, stock.decode)
    text, _, alignment, *_ = astuple(echoed(pipeline, ODD[0]))
    assert text == ODD[0]
    assert alignment[-1] == (len(text.split()) - 1,) * 2


@pytest.mark.parametrize(
    "options", [None, {}, {"moses_no_escape": True}, {"moses_no_dash_splits": True}], ids=str
)
def test_subword_nmt_reads_and_writes_as_in_fairseq_with_any_moses(lines, tmp_path, options):
    moses = None if options is None else fairseqs_moses("en", "en", **options)
    tokenise, detokenise = (moses.encode, moses.decode) if moses else (str, str)
    file = learn_codes(tmp_path, list(map(tokenise, lines)))
    stock = fairseqs_subword_nmt(file)

    def encode(line):
        return stock.encode(tokenise(line))

    pipeline = stored(
        SubwordCodes.of_files({"en": file}, bool(moses)), map(encode, lines), tmp_path
    )
    check_against(pipeline, lines, encode, lambda subwords: detokenise(stock.decode(subwords)))


@pytest.fixture(scope="module", params=["sentencepiece", "moses", "words"])
def pipeline(request, lines, tmp_path_factory):
    folder = tmp_path_factory.mktemp("segmenter")
    if request.param == "sentencepiece":
        file = learn_sentencepiece(folder, lines)
        encoded = map(fairseqs_sentencepiece(file).encode, lines)
        return stored(SentencePiece.of_files({"en": file}), encoded, folder)
    has_moses = request.param == "moses"
    tokenised = list(map(fairseqs_moses("en", "en").encode, lines)) if has_moses else lines
    file = learn_codes(folder, tokenised)
    encoded = map(fairseqs_subword_nmt(file).encode, tokenised)
    return stored(SubwordCodes.of_files({"en": file}, has_moses), encoded, folder)


WORDS = ["the", "man", "www.a.org/b", "(a@b.de),", "東京", "₿5", "e-mail", '"', "&", "x" * 1200]


@given(words=st.lists(st.sampled_from(WORDS), min_size=1, max_size=6), data=st.data())
def test_addresses_and_unknown_words_are_copied_whatever_the_model_writes(pipeline, words, data):
    line = " ".join(words)
    subwords = data.draw(st.lists(st.sampled_from(sorted(pipeline.encoders[0].known)), max_size=6))
    text = translated(pipeline, line, lambda _: (subwords, [])).text
    for copy in ("www.a.org/b", "a@b.de", "東京", "₿"):
        assert text.count(copy) == line.count(copy)
    assert "▁" not in text


def test_a_subword_that_the_dictionary_lacks_is_spelt_with_shorter_ones(lines, tmp_path):
    file = learn_sentencepiece(tmp_path, lines)
    segmenter, encode = SentencePiece.of_files({"en": file}), fairseqs_sentencepiece(file).encode
    assert encode("the") == "▁the"
    assert segmenter.encoder("en", {"▁t", "▁", "t", "h", "e"}).encode("the") == ["▁t", "h", "e"]


def test_bytes_are_read_and_written_as_their_character(lines, tmp_path):
    file = learn_sentencepiece(tmp_path, lines, 450, byte_fallback=True)
    encoded = map(fairseqs_sentencepiece(file).encode, [*lines, "the caf€ man"])
    pipeline = stored(SentencePiece.of_files({"en": file}), encoded, tmp_path)
    assert "<0xE2>" in (subwords := pipeline.encoders[0].encode("the caf€ man"))
    assert translated(pipeline, "the man", lambda _: (subwords, [])).text == "the caf€ man"


def test_a_model_of_lowercased_text_is_given_lowercased_text(lines, tmp_path):
    moses = fairseqs_moses("en", "en")
    tokenised = [moses.encode(line).lower() for line in lines]
    stock = fairseqs_subword_nmt(file := learn_codes(tmp_path, tokenised))
    encoded = list(map(stock.encode, tokenised))
    pipeline = stored(SubwordCodes.of_files({"en": file}, True), encoded, tmp_path)
    assert [" ".join(pipeline.encoders[0].encode(line)) for line in lines] == encoded


def test_codes_of_fastbpe_and_from_windows_mean_the_same(lines, tmp_path):
    file = learn_codes(tmp_path, lines)
    counted = write_lines(tmp_path / "fast", (f"{merge} 7" for merge in lines_of(file)[1:]))
    (windows := tmp_path / "windows").write_text(file.read_text(), "utf-8-sig", newline="\r\n")
    first, *others = (SubwordCodes.of_files({"en": f}, False) for f in (file, counted, windows))
    assert others == [first, first]


def test_another_file_is_refused_by_name(lines, tmp_path):
    text = write_lines(tmp_path / "train.en", lines)
    with pytest.raises(UserError, match=r"train\.en is not a SentencePiece model"):
        SentencePiece.of_files({"en": text})
    with pytest.raises(UserError, match=r"train\.en, line 1: not a merge"):
        SubwordCodes.of_files({"en": text}, False)


@pytest.mark.parametrize("line", ["▁A ▁do g ▁ 5 .", "A do@@ g 5 ￭.", "A do@@ g 5@@ ."])
def test_subwords_are_grouped_by_word_in_any_marks(line):
    assert [len(word.split()) for word in words_of(line)] in ([1, 2, 3], [1, 2, 2])
