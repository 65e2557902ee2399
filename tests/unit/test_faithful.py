"""What is done to a line before and after the model, with the model's part played by the test."""

import random
import re
from collections import Counter
from dataclasses import replace
from xml.dom.minidom import parseString

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted_model import translated

from wmt17_plugin.io.lines import normalise
from wmt17_plugin.text.faithful.glossary import Glossary
from wmt17_plugin.text.faithful.judging import fault_of
from wmt17_plugin.text.faithful.numbers import Numbers
from wmt17_plugin.text.faithful.pipeline import Pipeline, Rules
from wmt17_plugin.text.faithful.source import LONGEST_SENTENCE
from wmt17_plugin.text.faithful.stand_ins import ALL_LEARNT
from wmt17_plugin.text.faithful.teaching import with_stand_in_entries, with_stand_ins
from wmt17_plugin.text.learning import learn_text_model

TEXT = [
    "Tom and John see the man. Tom und John sehen den Mann, 30 oder 40!",
    'abcdefghijklmnopqrstuvwxyzäöüß 0123456789 (a-b/c: d; e\'s "f"? %&$+{}@_<>.)',
]
RULES = Rules(
    glossary=Glossary([("hard disk", "Festplatte"), ("car", "Wagen"), ("car", "Auto")]),
    protected=[re.compile(r"\[\[.*?\]\]")],
)


@pytest.fixture(scope="module")
def model():
    return learn_text_model({"en": TEXT * 3, "de": TEXT * 3}, 60, [], joined_dictionary=True)


@pytest.fixture(scope="module")
def pipeline(model):
    return Pipeline(model, ["en", "de"], RULES)


def echo(pieces):
    return pieces, range(len(pieces))


def writing(pipeline, text, words=None):
    """A model that always writes `text`. Its nth word attends to the reading's `words[n]`th."""
    encode, spell = pipeline.encoders[1].encode, pipeline.encoders[0].spell

    def write(read):
        starts, done = [], 0
        for token in spell(read):
            starts += [done] * (token.follows_space or not done)
            done += len(token.pieces)
        own = [encode(word) for word in text.split()]
        places = (starts[min(n, len(starts) - 1)] for n in words or range(len(own)))
        attended = [place for place, pieces in zip(places, own, strict=True) for _ in pieces]
        return encode(text), attended

    return write


def sentences(pipeline, line):
    return [sentence.text for sentence in pipeline.prepare(line).sentences]


@pytest.mark.parametrize(
    ("lang", "line"),
    [
        ("en", "Tom went home.|Mary stayed!|Why?|“Nobody knows.”|So do I.|25 came."),
        ("en", "Dr. Smith came at 5 p.m. on Friday, Sept. 11 to see J. R. Doe in the U.S. Senate."),
        ("en", "Is it 3.5? he asked.|See www.a.org/B.|Then [[Stop. Now]] go."),
        ("en", "We met at 5 p.m.|Then we saw Mt. Everest."),
        ("en", "I am here.|you are there."),
        ("de", "Er kam am 3. Mai, z. B. mit Prof. Müller.|„Gut.“|Es war 2016.|Dann ging er."),
    ],
)
def test_a_line_is_split_into_its_sentences(model, lang, line):
    pipeline = Pipeline(model, model.direction_from(lang), replace(RULES, longest=999))
    assert sentences(pipeline, line.replace("|", " ")) == line.split("|")
    whole = Pipeline(model, model.direction_from(lang), Rules(splits=False, longest=999))
    assert sentences(whole, line.replace("|", " ")) == [line.replace("|", " ")]


@pytest.mark.parametrize("line", ["the man sees, " * 60, "the 4,750 " * 90, "the," * 300])
def test_a_long_sentence_is_cut_and_nothing_is_lost(pipeline, line):
    readings = [r for sentence in pipeline.prepare(line).sentences for r in sentence.readings]
    assert max(len(reading.pieces) for reading in readings) <= LONGEST_SENTENCE
    found = translated(pipeline, line, echo)[0].replace("4.750", "4,750")
    assert found.replace(" ", "") == line.replace(" ", "")


@pytest.mark.parametrize(
    "line", [":)", "...", "\t4,750", "www.a.org", "- %s", "<b>{0}</b>", "東京 😀", "* * *", ""]
)
def test_a_line_without_words_is_copied(pipeline, line):
    assert translated(pipeline, line, pytest.fail)[0] == line


@pytest.mark.parametrize("start", ["- ", "\t\t", "  * ", "12. ", "a) ", "> > ", "- [x] ", "1.2. "])
def test_indents_bullets_and_list_numbers_stay(pipeline, start):
    text, alignment, _ = translated(pipeline, f"{start}the man", writing(pipeline, "der Mann"))
    assert text == f"{start}der Mann"
    assert alignment == [(n, n) for n in range(len(text.split()))]


@pytest.mark.parametrize(
    ("line", "written", "expected"),
    [
        ("pay 4,750 now", "zahle 4.750 jetzt", None),
        ("pay 4,750 now", "zahle 4750 jetzt", None),
        ("pay 4,750.25 now", "zahle 4,750.25 jetzt", "zahle 4.750,25 jetzt"),
        ("pay 4,750 now", "zahle 4,50 jetzt", "zahle 4.750 jetzt"),
        ("pay 4.5 now", "zahle 45 jetzt", "zahle 4,5 jetzt"),
        ("pay 150 now", "zahle 150 150", "zahle 150"),
        ("get version 3.12 now", "hol Version 3,12 jetzt", "hol Version 3.12 jetzt"),
        ("get 3.12.7 now", "hol 3,12.19 jetzt", "hol 3.12.7 jetzt"),
        ("call 0176 5542 8891 now", "ruf 176 542 891 an", "ruf 0176 5542 8891 an"),
        ("order 88213-AX7.", "bestelle 823-Axl.", "bestelle 88213-AX7."),
        ("at 10 p.m. today", "um 22 Uhr heute", None),
        ("at 10:30 pm today", "um 22.30 Uhr heute", None),
        ("at 1:40 a.m. today", "um 13:40 Uhr heute", "um 1:40 Uhr heute"),
        ("at 13:20 today", "um 13: 20 heute", "um 13:20 heute"),
        ("the 3 men", "die drei Männer", None),
        ("the 3 men", "die 5 Männer", "die 3 Männer"),
        ("the 11 men", "die elf Männer", "die 11 Männer"),
        ("the twenty-five men", "die 25 Männer", None),
        ("the six men", "die 13 Männer", "die Männer"),
        ("in the 1990s", "in den 90ern", None),
        ("a 25-year-old man", "ein 25-jähriger Mann", None),
        ("from 2010-2015 on", "von 2010 bis 2015", None),
        ("the old man", "der 000 Mann", "der Mann"),
        ("the old man", "der 1960er Mann", "der Mann"),
        ("a carbon tax", "eine CO2-Steuer", None),
        ("in a fortnight", "in 14 Tagen", None),
        ("a 50% cut", "eine 50%ige Kürzung", None),
        ("it came (2020-12-25).", "es kam (2020-12-25).", None),
        ("on 12/25/2020 too", "am 25.12.2020 auch", None),
        ("Python 3.11 is out", "Python 3.11 ist da", None),
        ("Only 3.11 are out", "Etwa 3.11 sind da", "Etwa 3,11 sind da"),
        ("sections 3.1 and 3.2", "Abschnitte 3,1 und 3,2", "Abschnitte 3.1 und 3.2"),
        ("10 men for a decade", "10 Männer für zehn Jahre", None),
        ("all 1,000 men", "alle tausend Männer", None),
        ("a 10-YEAR-OLD boy", "ein 10-jähriger Junge", None),
        ("between 5 and 6 pm", "zwischen 17 und 18 Uhr", None),
        ("only .5 percent", "nur 5 Prozent", "nur 0,5 Prozent"),
        ("it is -20 now", "es ist 20 jetzt", "es ist -20 jetzt"),
        ("pay $500 now", "zahle 500 Dollar", None),
        ("take 8 pills", "Achtung nimm Pillen", "Achtung 8 nimm Pillen"),
    ],
)
def test_the_digits_are_the_sources_in_the_targets_marks(model, line, written, expected):
    pipeline = Pipeline(model, ["en", "de"])
    assert translated(pipeline, line, writing(pipeline, written))[0] == (expected or written)


def test_german_marks_become_english_ones(model):
    found = translated(Pipeline(model, ["de", "en"]), "nur 1.250,5 oder 10 000 am 3.10.2016", echo)
    assert found[0] == "nur 1,250.5 oder 10,000 am 3.10.2016"


@pytest.mark.parametrize(
    ("line", "written", "words", "expected"),
    [
        (
            "Click <b>Save</b> now.",
            "Jetzt Sichern klicken.",
            [2, 1, 0],
            "Jetzt <b>Sichern</b> klicken.",
        ),
        (
            "<i>a <b>red</b> car</i> here",
            "hier ein Auto rot",
            [3, 0, 2, 1],
            "hier <i>ein Auto <b>rot</b></i>",
        ),
        ("the <a href='x y'>man</a>.", "der Mann.", [0, 1], "der <a href='x y'>Mann</a>."),
        ("<b>S</b>ave it", "es sichern", [1, 0], "es <b>sichern</b>"),
        ("<li>a man</li><li>a dog</li>", "ein Tier", None, "<li>ein Tier</li><li>ein Tier</li>"),
        ("<p>Go on. Go on.</p>", "Los jetzt.", None, "<p>Los jetzt. Los jetzt.</p>"),
        ("Hello,<br/>old man", "Hallo, alter Mann", None, "Hallo,<br/>alter Mann"),
        ("man &amp; dog", "Mann & Hund", None, "Mann &amp; Hund"),
        ("the&nbsp;man", "der Mann", None, "der&nbsp;Mann"),
        ("the “man” sees", "der Mann sieht", None, "der “Mann” sieht"),
        ("the 東京 man", "der Mann", [0, 2], "der 東京 Mann"),
        ("the Erdoğan man", "der Tisch Mann", None, "der Erdoğan Mann"),
        ("the man 😀", "der Mann", None, "der Mann 😀"),
        ("see www.a.org/b_(c).", "siehe Tom.", None, "siehe www.a.org/b_(c)."),
        ("%s has %d men", "Tom hat 30 Mann", None, "%s hat %d Mann"),
        ("the hard disks go", "die Festplatten gehen", [0, 1, 3], "die Festplatten gehen"),
        ("the hard disk goes", "die Scheibe geht", [0, 1, 2], "die Festplatte geht"),
        ("the car goes", "das Auto geht", None, "das Auto geht"),
        ("I don&#39;t know", "Ich weiß nicht", None, "Ich weiß nicht"),
        ("man &amp; dog", "Mann und Hund", None, "Mann &amp; Hund"),
        ("a good<sup>1</sup> man", "ein guter Mann", None, "ein guter<sup>1</sup> Mann"),
        ("<td nowrap>a man</td>", "ein Mann", None, "<td nowrap>ein Mann</td>"),
        ("see [a man](a/b.md) go", "sieh einen Mann an", None, "sieh [einen Mann](a/b.md) an"),
        ("{n, plural, one {man} other {men}}", "Er", None, "{n, plural, one {Er} other {Er}}"),
        ("%d men", "30 dreißig Männer", None, "%d Männer"),
    ],
)
def test_a_span_goes_where_the_alignment_says(pipeline, line, written, words, expected):
    assert translated(pipeline, line, writing(pipeline, written, words))[0] == expected


def test_the_plain_reading_is_kept_if_it_passes_and_a_stand_in_is_tried_if_not(model):
    for text_model, stand_in in ((model, "30"), (with_stand_in_entries(model), ALL_LEARNT[4])):
        pipeline = Pipeline(text_model, ["en", "de"])
        (sentence,) = pipeline.prepare("the 4750 men").sentences
        plain, other = (pipeline.encoders[0].decode(r.pieces) for r in sentence.readings)
        assert (plain, other) == ("the 4750 men", f"the {stand_in} men")
        for first, expected in (("a 4750", "a 4750"), ("a 475", "b 4750")):
            models = [writing(pipeline, first), writing(pipeline, f"b {stand_in}")]
            found = translated(pipeline, "the 4750 men", lambda read, m=models: m.pop(0)(read))
            assert found[0] == expected


SPANS = {  # with what the translation must have
    **{each: each for each in ("%s", "%1$d", "{name}", "${x}", "{{ a }}", "www.a.org/x?y=1")},
    **{
        each: each for each in ("a.b@c.de", "[[do. Not]]", "&amp;", "&nbsp;", "<br/>", "東京", "😀")
    },
    **{each: each for each in ("88213-AX7", "3.12.7", "2016", "“", "<x id='1'/>", "Erdoğan")},
    **{each: each for each in ("%zu", "%1$,d", "portal_id", "a.yaml", "H<sub>2</sub>O", "`a b`")},
    **{"4,750.25": "4.750,25", "hard disk": "Festplatte"},
}
WORDS = st.sampled_from([*SPANS, *["the", "man", "Tom", "sees", "it.", "Go!", "and,"] * 3])
MARKED_UP = st.recursive(
    WORDS,
    lambda inner: st.tuples(st.sampled_from(["", "b", "i", "li"]), st.lists(inner, max_size=4)).map(
        lambda each: f"<{each[0]}>{' '.join(each[1])}</{each[0]}>" if each[0] else " ".join(each[1])
    ),
    max_leaves=10,
)


@settings(max_examples=300)
@given(
    parts=st.lists(MARKED_UP, min_size=1, max_size=4),
    seed=st.integers(0, 10**6),
    learnt=st.booleans(),
)
def test_whatever_the_model_writes_each_span_comes_once_and_tags_nest(model, parts, seed, learnt):
    pipeline = Pipeline(with_stand_in_entries(model) if learnt else model, ["en", "de"], RULES)
    line, rng = normalise(f"the {' '.join(parts)}"), random.Random(seed)
    junk = ["Haus", "Tom", "30", "4", "2016", "%s", "{name}", "<b>", "www.a.org", ".", ",", "-"]

    def at_random(read):
        own = [[piece] for piece in read if piece not in "<>&"] if rng.random() < 0.5 else []
        own += [pipeline.encoders[1].encode(each) for each in rng.sample(junk, rng.randrange(6))]
        pieces = [piece for each in own if rng.random() < 0.8 for piece in each]
        return pieces, [rng.randrange(len(read)) for _ in pieces]

    text, alignment, _ = translated(pipeline, line, at_random)
    prepared = pipeline.prepare(line)
    for source, wanted in SPANS.items():
        if wanted == "Festplatte" or not prepared.is_copied:
            assert text.count(wanted) == line.count(source), (wanted, text)
    tags = re.compile(r"</?(?:b|i|li)>")
    assert Counter(tags.findall(text)) == Counter(tags.findall(line))
    assert nesting("".join(tags.findall(text))) == nesting("".join(tags.findall(line)))
    assert text == " ".join(text.split())
    assert not set(text) & {*ALL_LEARNT, "￭", "\0"}
    assert all(a < len(line.split()) and b < len(text.split()) for a, b in alignment)


def nesting(tags):
    """Each element's path. It raises if they are not well nested."""

    def paths(node, path):
        return [path, *(p for c in node.childNodes for p in paths(c, f"{path}/{c.nodeName}"))]

    return sorted(paths(parseString(f"<line>{tags}</line>"), ""))


@given(
    st.lists(st.sampled_from([*SPANS, *"<>&%{}.,/ 0a@", "</b>", "<b>", "￭"]) | st.text(max_size=2))
)
def test_any_line_gives_a_translation_with_an_alignment_inside_both(pipeline, parts):
    line = "".join(parts)
    text, alignment, _ = translated(pipeline, line, echo)
    assert all(a < len(normalise(line).split()) and b < len(text.split()) for a, b in alignment)


def test_what_both_sides_of_a_pair_have_alike_teaches_the_stand_ins():
    pair = ("In 2016 Anna Lee paid 4,750.5 to Paris.", "Anna Lee zahlte 2016 4.750,5 an Lyon.")
    rng, numbers = random.Random(1), Numbers("en", "de")
    found = [with_stand_ins(pair, numbers, rng) for _ in range(300)]
    assert all(set(a) & set(ALL_LEARNT) == set(b) & set(ALL_LEARNT) for a, b in found)
    assert set("".join(a for a, _ in found)) >= set(ALL_LEARNT)
    shapes = Counter(re.sub(f"[{ALL_LEARNT}]", "_", " | ".join(each)) for each in found)
    assert [shape for shape, _ in shapes.most_common()] == [
        " | ".join(pair),
        "In _ Anna Lee paid _ to Paris. | Anna Lee zahlte _ _ an Lyon.",
        "In _ _ paid _ to Paris. | _ zahlte _ _ an Lyon.",
    ]


@pytest.mark.parametrize(
    ("real", "translation", "fault"),
    [
        ("▁Nur ▁4 . 750 ▁um ▁22 ▁Uhr", "▁Only ▁4 , 750 ▁at ▁10 ▁pm", None),
        ("Nur 3 Hun@@ de", "Only three dogs", None),
        ("Nur 4.@@ 750", "Only 4,@@ 50", "other_numbers"),
        ("Nur -1,5 °C", "Only minus 1.5 degrees", None),
        ("Nur 16°C", "Only 16 pm", "other_numbers"),
        ("Nur Hunde", "Only 15 dogs", "other_numbers"),
        ("Nur Hunde", "the dog the dog the dog", "loop"),
        ("ha ha ha", "ha ha ha", None),
    ],
)
def test_a_back_translation_with_a_loop_or_other_numbers_is_found(real, translation, fault):
    assert fault_of(translation.split(), real.split(), Numbers("de", "en")) == fault


@given(
    st.lists(st.sampled_from([*SPANS, "€", "$5", "-20", ".5", "10 pm", "Anna", "."]), max_size=6)
)
def test_any_pair_can_be_taught_from_and_judged(parts):
    line, numbers, rng = " ".join(parts), Numbers("en", "en"), random.Random(1)
    for _ in range(10):
        source, target = with_stand_ins((line, line), numbers, rng)
        assert set(source) & set(ALL_LEARNT) == set(target) & set(ALL_LEARNT)
    assert fault_of([*parts, "777"], parts, numbers)


def test_a_single_reading_has_stand_ins_from_the_start(model):
    pipeline = Pipeline(model, ["en", "de"], replace(RULES, has_one_reading=True))
    (sentence,) = pipeline.prepare("%s has 4750").sentences
    assert [pipeline.encoders[0].decode(r.pieces) for r in sentence.readings] == ["Tom has 30"]
