import itertools
import math
import re
import shutil
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DATA, needs_real_text
from tqdm import tqdm

from wmt17_plugin.errors import UserError
from wmt17_plugin.io import streaming
from wmt17_plugin.io.lines import normalise, read_lines
from wmt17_plugin.io.streaming import available_cores, map_in_order
from wmt17_plugin.text.bpe import BytePairEncoder
from wmt17_plugin.text.case import Case, case_of, cut_at_case_changes, lowercase, plain_casings
from wmt17_plugin.text.compounds import CompoundSplitter
from wmt17_plugin.text.encoder import join_subwords
from wmt17_plugin.text.learning import learn_text_model
from wmt17_plugin.text.model import TextModel
from wmt17_plugin.text.tokeniser import tokenise

HARD_LINES = [
    "type <s> or <unk> or </s> or <pad> here",
    "use @@ twice@@ @@",
    "￭ a￭b ￭￭ c￭ ￭d &#65517; ￭&#65517;￭ </w> @-@",
    "Tom's R&D [x] | y &amp; z",
    "Sie rief: „Halt!“ (für £3,50).",
    'He said "no" , twice .',
    "iPad GmbH McAdam AfD TVs",
    "I saw A4, 3D and 東京Tower",
    "İzmir Straße STRAßE STRAẞE ΟΔΟΣ οδός ǅ",
    "Das Treppenhaus der Arbeitsagentur",
    "US-Präsident, Ein- und Ausgang",
    "DOTMULTI wait... DOTDOTMULTI #fairseq:overwrite",
    "",
]
RESERVED = {"<s>", "</s>", "<unk>", "<pad>"}
FRAGMENTS = st.sampled_from([*" ￭@&#;<>-.'aAßİ1\u0308", "@@", "&#65517;", "<unk>", "Haus"])
ANY_LINE = st.text() | st.lists(FRAGMENTS).map("".join)


@pytest.fixture(scope="module")
def hard_model():
    return learn_text_model({"en": HARD_LINES * 2, "de": HARD_LINES * 2}, merges=200)


@pytest.mark.parametrize("lang", ["en", "de"])
@pytest.mark.parametrize("line", HARD_LINES)
def test_a_hard_line_comes_back_whether_or_not_it_was_learnt(text_model, hard_model, line, lang):
    for model in (text_model, hard_model):
        assert join_subwords(model.encoder(lang).encode(line)) == line
    assert set(hard_model.encoder(lang).encode(line)) <= set(hard_model.dictionaries[lang])


@pytest.mark.parametrize(("line", "back"), [("Tu\u0308r", "Tür"), ("a\tb\u00a0c", "a b c")])
def test_a_line_comes_back_normalised(text_model, line, back):
    assert join_subwords(text_model.encoder("de").encode(line)) == back


@settings(max_examples=600)
@given(line=ANY_LINE, lang=st.sampled_from(["en", "de"]))
def test_any_line_comes_back_from_plain_cased_unreserved_subwords(hard_model, line, lang):
    subwords = hard_model.encoder(lang).encode(line)
    assert " ".join(subwords).split() == subwords
    assert join_subwords(subwords) == normalise(line)
    assert RESERVED.isdisjoint(subwords)
    assert Case.MIXED not in map(case_of, subwords)


@given(st.text(alphabet=sorted(set("".join(HARD_LINES))), max_size=30))
def test_text_of_known_characters_has_only_known_subwords(hard_model, line):
    assert set(hard_model.encoder("de").encode(line)) <= set(hard_model.dictionaries["de"])


def test_the_joiner_goes_on_the_punctuation():
    assert " ".join(tokenise("(Tom's US-Reise), ok", "en")) == "(￭ Tom ￭'s US ￭-￭ Reise ￭) ￭, ok"


@pytest.mark.parametrize(
    "parts", ["i Phone", "Gmb H", "Mc Adam", "Af D", "TV s", "HTML Parser", "STRAßE", "A4"]
)
def test_words_are_cut_where_their_case_changes(parts):
    assert cut_at_case_changes(parts.replace(" ", "")) == parts.split()


@given(st.text(min_size=1))
def test_every_plain_cased_word_is_among_its_casings(word):
    assert len(lowercase(word)) == len(word)
    assert (word in plain_casings(word)) == (case_of(word) is not Case.MIXED)


def test_bpe_ignores_case(text_model):
    encode = text_model.encoder("de").encode
    assert [p.upper() for p in encode("die bibliothekslampen")] == encode("DIE BIBLIOTHEKSLAMPEN")


def test_the_dictionary_lists_casings_that_were_never_seen():
    dictionary = learn_text_model({"en": ["house house"]}, merges=10).dictionaries["en"]
    assert [dictionary[word] for word in ("house", "House", "HOUSE")] == [2, 0, 0]


def test_a_subword_of_the_other_language_is_split_back():
    corpora = {"en": ["tab", "bat"], "de": ["batt batt batt"]}
    model = learn_text_model(corpora, merges=10)
    assert model.encoder("de").encode("batt") == ["batt"]
    subwords = model.encoder("en").encode("batt")
    assert len(subwords) > 1
    assert set(subwords) <= set(model.dictionaries["en"])
    joined = learn_text_model(corpora, merges=10, joined_dictionary=True)
    assert joined.encoder("en").encode("batt") == ["batt"]


@pytest.mark.parametrize("lines", [["a"], ["ab ab"], ["."]])
def test_a_corpus_with_nothing_to_merge_still_makes_a_model(tmp_path, lines):
    learn_text_model({"en": lines}, merges=50).save(tmp_path / "model")
    assert TextModel.load(tmp_path / "model").encoder("en").encode(lines[0]) == lines[0].split()


@pytest.mark.parametrize(
    "parts",
    ["Treppen haus", "Arbeits agentur", "Tages zeit", "Haustür", "Eiszeit", "Rarhaus", "Öle haus"],
)
def test_compounds_split_into_frequent_long_parts(parts):
    counts = dict.fromkeys(["treppen", "haus", "arbeit", "agentur", "tage", "zeit"], 50)
    counts |= {"tür": 90, "haustür": 5, "eis": 90, "rarh": 4, "öle": 9}
    assert CompoundSplitter(counts).split(parts.replace(" ", "")) == parts.split()


@given(
    counts=st.dictionaries(st.text("ab", min_size=4, max_size=8), st.integers(5, 500), min_size=1),
    data=st.data(),
)
def test_the_split_has_the_highest_geometric_mean_of_all(counts, data):
    word = "".join(data.draw(st.lists(st.sampled_from(sorted(counts)), min_size=2, max_size=3)))

    def splits(rest):
        if not rest:
            yield []
        for part in filter(rest.startswith, counts):
            yield from ([part, *others] for others in splits(rest[len(part) :]))

    def mean(parts):
        return math.prod(counts[part] for part in parts) ** (1 / len(parts))

    best = counts.get(word) or max(map(mean, splits(word)))
    assert mean(CompoundSplitter(counts).split(word)) == pytest.approx(best)


def test_only_the_chosen_languages_have_compounds_split():
    lines = ["treppen haus"] * 5
    model = learn_text_model({"en": lines, "de": lines}, merges=20)
    assert model.encoder("de").encode("Treppenhaus") == ["Treppen", "￭", "haus"]
    assert model.encoder("en").encode("Treppenhaus")[0] != "Treppen"


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("bpe.codes", lambda text: text[:100], "damaged"),
        ("text_model.json", lambda text: text[:20], "damaged"),
        ("text_model.json", lambda text: text.replace('version": ', 'version": 9'), "Upgrade"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(text_model_folder, tmp_path, name, edit, message):
    folder = shutil.copytree(text_model_folder, tmp_path / "model")
    (folder / name).write_text(edit((folder / name).read_text()))
    with pytest.raises(UserError, match=message):
        TextModel.load(folder)


def test_a_model_that_came_through_windows_is_the_same(text_model, text_model_folder, tmp_path):
    folder = shutil.copytree(text_model_folder, tmp_path / "model")
    for path in folder.iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert TextModel.load(folder) == text_model


@needs_real_text
@pytest.mark.parametrize("step", [40, pytest.param(1, marks=pytest.mark.full)])
def test_real_lines_come_back(step):
    def every_step(path):
        return itertools.islice(read_lines(path), 0, None, step)

    corpora = {lang: every_step(DATA / f"europarl/train.{lang}.gz") for lang in ("en", "de")}
    model = learn_text_model(corpora, merges=4000 // step, workers=available_cores())
    files = sorted(path for path in DATA.rglob("*") if path.is_file())
    assert files
    for path in files:
        encode = model.encoder("de" if ".de." in path.name else "en").encode

        def lost(line, encode=encode):
            return join_subwords(encode(line)) != normalise(line) and line

        assert not any(map_in_order(lost, every_step(path), available_cores())), path


def test_learning_merges_shows_its_progress(monkeypatch, capsys):
    monkeypatch.setattr(streaming, "_bar", partial(tqdm, mininterval=0, miniters=1))
    assert len(learn_text_model({"en": ["abcdef abcdef"]}, merges=3).segmenter.bpe.merges) == 3
    assert re.search("learning merges: 100%.* 3/3", capsys.readouterr().err)


def test_a_casing_that_the_dictionary_lacks_is_split_back_into_known_subwords():
    bpe = BytePairEncoder([("d", "o"), ("do", "g</w>")])
    known = frozenset({"dog", "Do@@", "g", "D@@", "O@@", "G"})
    split = [bpe.split(word, known) for word in ("dog", "Dog", "DOG")]
    assert split == [["dog"], ["Do@@", "g"], ["D@@", "O@@", "G"]]
    assert bpe.split("Dog", frozenset({"Dog"})) == ["Dog"]
