"""Numbers in translation, with the model's part played by the test."""

import re
from functools import cache

import pytest
from babel import localedata
from hypothesis import given
from hypothesis import strategies as st
from scripted_model import GUESSING, SURE, translated, writing
from support import DATA, needs_real_text

from wmt17_plugin.corpus.pairs import fault_of
from wmt17_plugin.io.lines import normalise, read_lines
from wmt17_plugin.languages.conventions import CURRENCIES, UNITS, plural_endings
from wmt17_plugin.protect.numbers import Numbers, have_other_numbers
from wmt17_plugin.protect.pipeline import Pipeline
from wmt17_plugin.text.learning import learn_text_model


@cache
def pipeline_for(direction, *lines):
    """Its model knows the characters of those lines, and the digits."""
    text = [*lines, "0 1 2 3 4 5 6 7 8 9 , . 25 26 25 26"]
    languages = direction.split("-")
    return Pipeline(learn_text_model(dict.fromkeys(languages, text), 0, [], True), languages)


def finished(direction, line, written, confidence):
    """The model writes the same for every variant."""
    pipeline = pipeline_for(direction, line, written)
    return translated(pipeline, line, writing(pipeline, written), confidence)


# What can be seen to agree, however unsure the model is.
MATCHING = [
    ("ja-en", "彼女は3月25日に来ました。", "She came on March 25."),
    ("en-ja", "She came on March 25.", "彼女は3月25日に来ました。"),
    ("ja-en", "本が２５冊あります。", "There are 25 books."),
    ("ar-en", "عندي ٢٥ كتابا.", "I have 25 books."),
    ("en-fa", "I have 25 books.", "من ۲۵ کتاب دارم."),
    ("en-zh", "About 20.4 million came.", "大约2040万人来了。"),
    ("ja-en", "1億2,500万ポンドで売った。", "It sold for £125m."),
    ("ko-en", "3만 4천 명이 왔다.", "Some 34,000 came."),
    ("ja-en", "価格は1億2345万6789円です。", "It costs 123,456,789 yen."),
    ("en-he", "Some 15,000 came.", "באו 15 אלף איש."),
    ("en-th", "It was in 2018.", "ในปี 2561"),
    ("en-sv", "in the 19th century", "på 1800-talet"),
    ("en-vi", "on December 25", "vào ngày 25/12"),
    ("en-de", "at 12:30 a.m. today", "um 0:30 Uhr"),
    ("en-de", "Use 10 mg/l of it", "Nimm 10 Milligramm pro Liter"),
    ("en-fr", "It costs 50 US dollars.", "Il coûte 50 $US."),
    ("hi-en", "वहाँ 2 करोड़ लोग थे।", "There were 20 million."),
    ("en-ru", "A crowd of 25,000 came.", "Пришла 25-тысячная толпа."),
    ("en-de", "The town is 40 miles away.", "Die Stadt ist 64 Kilometer entfernt."),
    ("en-de", "The town is 40 miles away.", "Die Stadt ist 40 Meilen entfernt."),
    ("fr-en", "Il pèse 250 kg ici.", "It weighs 250 kilograms."),
    ("en-cs", "It was 80 degrees.", "Bylo 27 stupňů."),
    ("en-de", "pay 4,750 now", "zahle 4.750 jetzt"),
    ("en-de", "pay 4,750 now", "zahle 4750 jetzt"),
    ("en-fr", "pay 4,750.50 now", "paie 4 750,5 ici"),
    ("en-de", "at 10 p.m. today", "um 22 Uhr heute"),
    ("en-de", "at 10:30 pm today", "um 22.30 Uhr heute"),
    ("en-de", "at 11:20 PM today", "um 11:20 Uhr abends"),
    ("en-fr", "at 5:30 pm today", "à 17h30 ce jour"),
    ("ja-en", "午後5時30分に来た。", "He came at 5:30 p.m."),
    ("en-de", "the 3:40 show", "die Vorstellung um 15:40"),
    ("en-de", "open until 12am", "bis 00:00 Uhr offen"),
    ("en-de", "between 5 and 6 pm", "zwischen 17 und 18 Uhr"),
    ("en-de", "in the 1990s", "in den 90ern"),
    ("en-de", "in 1998-99 too", "auch 1998/1999"),
    ("en-de", "on 12/25/2020 too", "am 25.12.2020 auch"),
    ("de-en", "am 25.12.2020 auch", "on December 25, 2020"),
    ("en-de", "a 50% cut", "eine 50%ige Kürzung"),
    ("en-tr", "a rise of 5%", "%5 artış"),
    ("tr-en", "fiyat %5 arttı", "a rise of 5 percent"),
    ("en-fi", "pay $500 now", "maksa 500 dollaria"),
    ("en-de", "It costs $5 now", "Es kostet 5 Dollar"),
    ("en-de", "a 25-year-old man", "ein 25-jähriger Mann"),
    ("en-de", "Python 3.11 is out", "Python 3.11 ist da"),
]
# What only the model can vouch for.
IN_OTHER_WORDS = [
    ("en-fr", "I have 12 eggs.", "J'ai douze œufs."),
    ("en-de", "Add 1/2 cup of milk.", "Gib eine halbe Tasse Milch dazu."),
    ("en-de", "the twenty-five men", "die 25 Männer"),
    ("en-de", "in a fortnight", "in 14 Tagen"),
    ("en-de", "all 1,000 men", "alle tausend Männer"),
    ("en-de", "from 2010-2015 on", "von 2010 bis 2015"),
    ("en-es", "in the 19th century", "en el siglo XIX"),
    ("en-de", "it is -20 now", "es ist minus 20"),
    ("en-de", "a carbon tax", "eine CO2-Steuer"),
    ("ja-en", "約1時間後だった。", "It was about an hour later."),
    ("en-de", "It costs $0.99 each.", "Es kostet je 99 Cent."),
    ("en-de", "He came on March 25.", "Er kam am 25.3. an."),
    ("en-fr", "He is 1.85 tall.", "Il mesure 1 m 85."),
    ("en-de", "I am 150 tall", "Ich bin 1,50 m groß"),
    ("en-de", "in 15 minutes", "in 1/4 Stunde"),
    ("en-tr", "Some 3,250 came.", "3 bin 250 kişi geldi."),
    ("en-de", "see section 5.101 now", "siehe Abschnitt 5.101 nun"),
    ("en-ja", "It was in 2018.", "平成30年だった。"),
]


@pytest.mark.parametrize(("direction", "line", "written"), MATCHING)
def test_a_number_that_agrees_stays_without_a_flag(direction, line, written):
    found = finished(direction, line, written, GUESSING)
    assert (found.text, found.flags) == (written, [])
    assert not have_other_numbers(line, written, Numbers(*direction.split("-")))


@pytest.mark.parametrize(("direction", "line", "written"), IN_OTHER_WORDS)
def test_a_sure_model_keeps_its_words_and_the_line_is_flagged(direction, line, written):
    found = finished(direction, line, written, SURE)
    assert (found.text, found.flags) == (written, ["unmatched_number"])


@pytest.mark.parametrize(
    ("line", "written", "expected"),
    [
        ("pay 4,750 now", "zahle 4,50 jetzt", "zahle 4.750 jetzt"),
        ("pay 4,750 now", "zahle 4,750 jetzt", "zahle 4.750 jetzt"),
        ("pay 4.5 now", "zahle 45 jetzt", "zahle 4,5 jetzt"),
        ("the 52 men", "die 25 Männer", "die 52 Männer"),
        ("in 2008 too", "in 2007 auch", "in 2008 auch"),
        ("in 1987 too", "in 1978 auch", "in 1987 auch"),
        ("up 150% now", "um 15 Prozent nun", "um 150 Prozent nun"),
        ("at 11:20 PM", "um 11:20", "um 11:20 PM"),
        ("wait 3-5 days", "warte 3 5 Tage", "warte 3-5 Tage"),
        ("at 13:20 today", "um 13 : 20 heute", "um 13:20 heute"),
        ("call 0176 5542 8891 now", "ruf 176 5542 8891 an", "ruf 0176 5542 8891 an"),
        ("at 1:40 a.m. today", "um 13:40 heute", "um 1:40 heute"),
    ],
)
def test_a_near_miss_is_mended_however_sure_the_model_is(line, written, expected):
    found = finished("en-de", line, written, 0.99)
    assert (found.text, "repaired" in found.flags) == (expected, True)


@pytest.mark.parametrize(
    ("line", "written", "expected"),
    [
        ("pay 4,750.25 now", "zahle 4,750.25 jetzt", "zahle 4.750,25 jetzt"),
        ("pay 150 now", "zahle 150 150", "zahle 150"),
        ("get 3.12.7 now", "hol 3.12.7.19 jetzt", "hol 3.12.7 jetzt"),
        ("get 3.12 now", "hol 84 jetzt", "hol 3.12 jetzt"),
        ("call 0176 5542 8891 now", "ruf 176 542 891 an", "ruf 0176 5542 8891 an"),
        ("p = .001 here", "p = .001 hier", "p = 0,001 hier"),
        ("use 10 mg/l", "nimm 10 mg", "nimm 10 mg/l"),
        ("it is 85 dB", "es ist 85", "es ist 85 dB"),
        ("it has 75 m²", "es hat 75", "es hat 75 m²"),
        ("the 3 men", "die 5 Männer", "die 3 Männer"),
        ("the 12 men", "die zwanzig Männer", "die 12 Männer"),
        ("the 40 miles", "die 64 Meilen", "die 40 Meilen"),
        ("the old man", "der 000 Mann", "der Mann"),
        ("the old man", "der 1960er Mann", "der Mann"),
        ("it is -$250 now", "es ist 250 $ jetzt", "es ist -$250 jetzt"),
        ("take 250 mg", "nimm 250 Uhr", "nimm 250 mg"),
        ("up 15% now", "um 15 jetzt", "um 15% jetzt"),
        ("it is 16°C now", "es ist 16 jetzt", "es ist 16°C jetzt"),
    ],
)
def test_another_fault_is_mended_only_if_the_model_was_unsure(line, written, expected):
    unsure, sure = (finished("en-de", line, written, each) for each in (GUESSING, SURE))
    assert (unsure.text, sure.text) == (expected, written)
    assert {"repaired", "forced"} & {*unsure.flags}
    assert sure.flags == ["unmatched_number"]


def test_one_unsure_subword_is_evidence_only_at_the_number():
    pipeline = pipeline_for("en-de", "up 15% now", "um 15 jetzt")
    found = [
        translated(pipeline, "up 15% now", writing(pipeline, "um 15 jetzt"), {place: 0.1}).text
        for place in (0, 3)
    ]
    assert found == ["um 15 jetzt", "um 15% jetzt"]


def test_a_lone_digit_is_neither_hidden_nor_forced_in():
    line = "約1時間後に150人来た。"
    pipeline = pipeline_for("ja-en", line, "An hour later 150 came.")
    (sentence,) = pipeline.prepare(line).sentences
    assert "1時間" in pipeline.encoders[0].decode(sentence.variants[-1].subwords)
    assert finished("ja-en", line, "An hour later 150 came.", GUESSING).text.count("1") == 1


@pytest.mark.parametrize("direction", ["source-target", "src-tgt", "src-de", "en-trg"])
@pytest.mark.parametrize("written", ["3,125 Kilogramm", "3.125 Kilogramm", "312 Kilogramm", "viel"])
def test_where_a_name_is_no_language_numbers_stay_as_the_model_wrote_them(direction, written):
    assert finished(direction, "It weighs 3.125 kilograms", written, GUESSING).text == written


@pytest.mark.parametrize(
    ("real", "translation", "fault"),
    [
        ("▁Nur ▁4 . 750 ▁um ▁22 ▁Uhr", "▁Only ▁4 , 750 ▁at ▁10 ▁pm", None),
        ("Nur 3 Hun@@ de", "Only three dogs", None),
        ("Nur 4.@@ 750", "Only 4,@@ 50", "other_numbers"),
        ("Nur 16 Hunde", "Only 42 dogs", "other_numbers"),
        ("Nur Hunde", "Only 153 dogs", "other_numbers"),
        ("Hunde seit 1987", "Dogs", "other_numbers"),
        ("Nur Hunde", "the dog the dog the dog", "loop"),
        ("ha ha ha", "ha ha ha", None),
    ],
)
def test_a_back_translation_with_a_loop_or_other_numbers_is_found(real, translation, fault):
    assert fault_of(translation.split(), real.split(), ("en", "de")) == (fault or "")


@pytest.mark.parametrize("number", ["０ 234", "٠’123", "2，100,5", "1٬234,5", "1" * 30 + "万"])
def test_a_number_with_mixed_marks_or_very_many_digits_can_be_compared(number):
    assert have_other_numbers(f"{number} in 1987", "none", Numbers("zh", "en"))


PARTS = st.lists(st.sampled_from([*"0125.,:-/ %$万月a", "000", " km", " pm", " million", "٢"]))


@given(PARTS, PARTS, st.sampled_from(["en-de", "ja-en", "en-hi", "src-tgt"]))
def test_any_digits_can_be_compared_and_agree_with_themselves(one, other, direction):
    line, written = (normalise(f"a {''.join(parts)}") for parts in (one, other))
    pipeline = pipeline_for(direction, "0125.,:-/ %$万月a km pm million ٢")
    assert translated(pipeline, line, writing(pipeline, written)).text
    same = Numbers(*[direction[:2]] * 2)
    assert not have_other_numbers(line, f"{line} or 7", same)


@needs_real_text
@pytest.mark.parametrize("lang", ["ar", "de", "es", "fr", "hi", "ja", "ko", "pl", "ru", "tr", "zh"])
def test_few_human_translations_have_other_numbers(lang):
    texts = (map(normalise, read_lines(DATA / f"ntrex/news.{each}.gz")) for each in ("en", lang))
    pairs = [pair for pair in zip(*texts, strict=True) if re.search(r"\d", "".join(pair))]
    dropped = sum(have_other_numbers(a, b, Numbers("en", lang)) for a, b in pairs)
    dropped += sum(have_other_numbers(b, a, Numbers(lang, "en")) for a, b in pairs)
    assert dropped <= 0.03 * 2 * len(pairs)


def test_a_model_that_knows_no_digits_and_no_placeholder_still_gets_its_numbers_through():
    text = {lang: ["the men die Männer"] for lang in ("en", "de")}
    pipeline = Pipeline(learn_text_model(text, 0, [], True), ["en", "de"])
    found = translated(pipeline, "the 4,750 men", writing(pipeline, "die Männer"), SURE)
    assert (found.text, found.flags) == ("die 4.750 Männer", ["forced"])


@pytest.mark.full
def test_every_language_of_cldr_can_be_compared():
    line = f"On 3 May at 5 pm, 2 million paid {' '.join(f'7 {x}' for x in (*UNITS, *CURRENCIES))}"
    for lang in (each for each in localedata.locale_identifiers() if "_" not in each):
        assert have_other_numbers(f"{line} 1987", "7 1978 " * 3, Numbers("en", lang)), lang
        assert have_other_numbers(f"{line} 1987", "7 1978", Numbers(lang, "en")), lang
        assert all(plural_endings(lang))
