"""The model reads the typography and the case that it was trained on."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from other_tools import subword_counts
from scripted_model import SURE, translated, writing

from wmt17_plugin.io.lines import normalise
from wmt17_plugin.protect.pipeline import Pipeline, Rules
from wmt17_plugin.text.imported import SubwordCodes
from wmt17_plugin.text.learning import learn_text_model
from wmt17_plugin.text.model import TextModel

ENGLISH = [
    "Don't open the door, Tom.",
    'I found five flowers - and 25 dogs... He said "no" to the dog.',
    "We don't open the big door in the USA, and the dog can't.",
]
FRENCH = ["N’ouvre pas la porte, Tom.", "L’homme d’ici n’a qu’un chien… Il dit «non»."]
APOSTROPHES = "'’´ʼ`‘"


@pytest.fixture(scope="module")
def model():
    """Its one dictionary has the curly apostrophe more often than the straight one."""
    return learn_text_model({"en": ENGLISH * 20, "fr": FRENCH * 60}, 200, [], True)


def read(pipeline, line):
    (sentence,) = pipeline.prepare(line).sentences
    return pipeline.encoders[0].decode(sentence.variants[0].subwords)


@pytest.mark.parametrize("apostrophe", [*APOSTROPHES, "&rsquo;"])
def test_each_language_gets_its_own_apostrophe(model, apostrophe):
    for languages, line in ((["en", "fr"], ENGLISH[0]), (["fr", "en"], FRENCH[0])):
        typed = line.replace("'", apostrophe).replace("’", apostrophe)
        assert read(Pipeline(model, languages), typed) == line


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("I found ﬁve ﬂowers.", "I found five flowers."),
        ("the d\u00adog and the do\u200bor", "the dog and the door"),
        ("I found ２５ dogs and ٢٥ flowers", "I found 25 dogs and 25 flowers"),
        ("the ｄｏｇ—the door", "the dog - the door"),
        ("DON’T OPEN THE DOOR, TOM.", "Don't open the door, Tom."),
        ("THE DOG IN THE USA", "The dog in the USA"),
        ("Open The Big Door, Tom.", "Open the big door, Tom."),
        ("Open the Big Door in the USA", "Open the big door in the USA"),
        ("We found the Big Dog", None),
        ("USA", None),
    ],
)
def test_other_forms_and_cases_are_read_as_the_usual_ones(model, line, expected):
    assert read(Pipeline(model, ["en", "fr"]), line) == (expected or line)


def test_a_model_of_other_digits_and_signs_gets_those():
    text = {"ja": ["本が２５冊あります！"] * 5, "en": ["There are 25 books!"] * 5}
    pipeline = Pipeline(learn_text_model(text, 20), ["ja", "en"])
    assert read(pipeline, "本が25冊あります!") == text["ja"][0]


def test_a_name_in_a_script_without_case_is_neither_a_title_nor_capitals():
    text = ["本がthe dogあります。 NHK The Dog"] + ["the dog"] * 200
    pipeline = Pipeline(learn_text_model({"ja": text, "en": text}, 40, [], True), ["ja", "en"])
    assert read(pipeline, "本が The Dog あります。") == "本が The Dog あります。"
    assert translated(pipeline, "NHKがあります。", writing(pipeline, "the dog")).text == "the dog"


def test_capitals_come_back_throughout_but_for_what_is_copied(model):
    pipeline = Pipeline(model, ["en", "fr"])
    written = writing(pipeline, "N’ouvre pas la porte Tom")
    found = translated(pipeline, "DON'T OPEN THE DOOR {name}", written, SURE)
    assert found.text == "N’OUVRE PAS LA PORTE {name}"


def test_what_is_copied_keeps_its_own_typography(model):
    pipeline = Pipeline(model, ["en", "fr"])
    line = "Open <code>don’t ﬁ</code> and www.a.org/ﬁ"
    found = translated(pipeline, line, lambda subwords: (subwords, ()))
    assert found.text == line


def test_text_that_a_model_is_to_learn_keeps_every_form_that_it_knows(model):
    pipeline = Pipeline(model, ["en", "fr"], Rules(keeps_typography=True))
    assert read(pipeline, "Don’t Open The Big Door ﬁve") == "Don’t Open The Big Door five"


def test_an_exported_model_gets_what_moses_normaliser_made(tmp_path):
    codes = tmp_path / "codes"
    codes.write_text("#version: 0.2\nn o</w>\n")
    segmenter = SubwordCodes.of_files({"en": codes}, has_moses=True)
    letters = "D@@ o@@ n &@@ a@@ p@@ o@@ s@@ ;@@ t q@@ u@@ t@@ ; no ."
    model = TextModel(segmenter, {"en": subword_counts([letters])})
    pipeline = Pipeline(model, ["en", "en"])
    assert read(pipeline, "Don’t “no”.") == 'Don\'t "no".'


@given(st.text(APOSTROPHES + "“”„—–ﬁ２\u00ad Dont."))
def test_the_text_models_own_round_trip_stays_exact(model, line):
    encoder = model.encoder("en")
    assert encoder.decode(encoder.encode(line)) == normalise(line)


@pytest.mark.parametrize(
    ("lang", "line", "written", "expected"),
    [
        ("tr", "THE DOG", "iyi kız", "İYİ KIZ"),
        ("el", "THE DOG", "ο δρόμος", "Ο ΔΡΟΜΟΣ"),
        ("de", "THE DOG 25 mg", "der große 25 mg", "DER GROSSE 25 mg"),
        ("de", "USA", "Vereinigte Staaten", "Vereinigte Staaten"),
    ],
)
def test_capitals_are_the_target_languages_own(lang, line, written, expected):
    text = learn_text_model({"en": ENGLISH * 20, lang: [written]}, 200, [], True)
    pipeline = Pipeline(text, ["en", lang])
    assert translated(pipeline, line, writing(pipeline, written)).text == expected


def test_a_rare_word_gets_the_usual_apostrophe_although_the_model_has_met_the_others():
    english = ["Tom can't. He won't."] * 60 + ["Tom won’t. A t ʼ."] * 10 + ["He couldn't."] * 2
    pipeline = Pipeline(learn_text_model({"en": english, "de": ["a"]}, 50), ["en", "de"])
    assert read(pipeline, "He couldn’t.") == "He couldn't."


def test_a_stray_soft_hyphen_in_training_keeps_none_in_a_rare_word():
    english = ["so so so so so"] * 2000 + ["s\u00ado"] * 5 + ["ox"]
    pipeline = Pipeline(learn_text_model({"en": english, "de": ["so"]}, 9), ["en", "de"])
    assert read(pipeline, "so o\u00adx") == "so ox"


def test_a_rare_name_makes_no_title(model):
    assert read(Pipeline(model, ["en", "fr"]), "Tom Dopen") == "Tom Dopen"
