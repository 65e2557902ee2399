"""What is done to a line before and after the model, with the model's part played by the test."""

import random
import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from xml.dom.minidom import parseString

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted_model import SURE, translated, writing

from wmt17_plugin.io.lines import normalise
from wmt17_plugin.protect.glossary import Glossary
from wmt17_plugin.protect.hypothesis import Output
from wmt17_plugin.protect.numbers import Numbers
from wmt17_plugin.protect.pipeline import Pipeline, Rules
from wmt17_plugin.protect.placeholders import LEARNT_LETTERS, add_placeholders, teach_placeholders
from wmt17_plugin.protect.source import LONGEST_SENTENCE
from wmt17_plugin.protect.span import Kind
from wmt17_plugin.text.learning import learn_text_model
from wmt17_plugin.text.model import TextModel

TEXT = [
    "Tom and John see the man. Tom und John sehen den Mann, 35 oder 45!",
    "We see them. So then we go, then we see die Antwort, der Ort, die Tat, der Tatort.",
    'abcdefghijklmnopqrstuvwxyzäöüß 0123456789 (a-b/c: d; e\'s "f"? %&$+{}@_<>.)',
]
RULES = Rules(
    glossary=Glossary([("hard disk", "Festplatte"), ("car", "Wagen"), ("car", "Auto")]),
    protected=[re.compile(r"\[\[.*?\]\]")],
)


@pytest.fixture(scope="module")
def model():
    return learn_text_model({"en": TEXT * 3, "de": TEXT * 3}, 150, [], joined_dictionary=True)


@pytest.fixture(scope="module")
def taught(model, tmp_path_factory):
    """The text model with the placeholders that can be learnt."""
    model.save(folder := tmp_path_factory.mktemp("taught"))
    add_placeholders(folder)
    return TextModel.load(folder)


@pytest.fixture(scope="module")
def pipeline(model):
    return Pipeline(model, ["en", "de"], RULES)


def echo(subwords):
    return subwords, range(len(subwords))


def sentences(pipeline, line):
    """As the line has them, whatever the model's typography."""
    prepared = pipeline.prepare(line)
    starts = [prepared.bare.origins[sentence.start] for sentence in prepared.sentences]
    return [line[start:end].strip() for start, end in pairwise([*starts, None])]


@pytest.mark.parametrize(
    ("lang", "line"),
    [
        ("en", "Tom went home.|Mary stayed!|Why?|“Nobody knows.”|So do we.|25 came."),
        ("en", "Dr. Smith came at 5 p.m. on Friday, Sept. 11 to see J. R. Doe in the U.S. Senate."),
        ("en", "Is it 3.5? he asked.|See www.a.org/B.|Then [[Stop. Now]] go."),
        ("en", "We met at 5 p.m.|Then we saw Mt. Everest."),
        ("en", "I am here.|you are there."),
        ("en", "MR. DOE CAME.|HE PAID APPROX. 50 TIMES.|GO."),
        ("de", "Es ist der 100. Geburtstag inkl. Torte."),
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
    variants = [r for sentence in pipeline.prepare(line).sentences for r in sentence.variants]
    assert max(len(variant.subwords) for variant in variants) <= LONGEST_SENTENCE
    found = translated(pipeline, line, echo).text.replace("4.750", "4,750")
    assert found.replace(" ", "") == line.replace(" ", "")


@pytest.mark.parametrize(
    "line", [":)", "...", "\t4,750", "www.a.org", "- %s", "<b>{0}</b>", "東京 😀", "* * *", ""]
)
def test_a_line_without_words_is_copied(pipeline, line):
    assert translated(pipeline, line, pytest.fail).text == line


@pytest.mark.parametrize("start", ["- ", "\t\t", "  * ", "12. ", "a) ", "> > ", "- [x] ", "1.2. "])
def test_indents_bullets_and_list_numbers_stay(pipeline, start):
    found = translated(pipeline, f"{start}the man", writing(pipeline, "der Mann"))
    assert found.text == f"{start}der Mann"
    assert found.alignment == [(n, n) for n in range(len(found.text.split()))]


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
        ("the ⟦man⟧ sees", "der Mann sieht", None, "der ⟦Mann⟧ sieht"),
        ("the 東京 man", "der Mann", [0, 2], "der 東京 Mann"),
        ("the Erdoğan man", "der Tisch Mann", None, "der Erdoğan Mann"),
        ("the man 😀", "der Mann", None, "der Mann 😀"),
        ("see www.a.org/b_(c).", "siehe Tom.", None, "siehe www.a.org/b_(c)."),
        ("%s has %d men", "Tom hat 35 Mann", None, "%s hat %d Mann"),
        ("the hard disks go", "die Festplatten gehen", [0, 1, 3], "die Festplatten gehen"),
        ("the hard disk goes", "die Scheibe geht", [0, 2, 3], "die Festplatte geht"),
        ("the hard disk goes", "die harte Scheibe geht", None, "die Festplatte geht"),
        ("the car goes", "das Auto geht", None, "das Auto geht"),
        ("I don&#39;t know", "Ich weiß nicht", None, "Ich weiß nicht"),
        ("man &amp; dog", "Mann und Hund", None, "Mann &amp; Hund"),
        ("a good<sup>1</sup> man", "ein guter Mann", None, "ein guter<sup>1</sup> Mann"),
        ("<td nowrap>a man</td>", "ein Mann", None, "<td nowrap>ein Mann</td>"),
        ("see [a man](a/b.md) go", "sieh einen Mann an", None, "sieh [einen Mann](a/b.md) an"),
        ("{n, plural, one {man} other {men}}", "Er", None, "{n, plural, one {Er} other {Er}}"),
        ("%d men", "dreißig Männer", None, "%d Männer"),
        ("a car", "ein Sportauto", None, "ein Wagen"),
        ("Car", "wagen", None, "Wagen"),
        ("%s has %d", "35 hat Tom", None, "%2$d hat %1$s"),
        ("{} has {:d} men", "John hat Tom Mann", None, "{1:d} hat {0} Mann"),
        ("%s has %*d", "35 hat Tom", None, "%s hat %*d"),
        ("-I see /month", "-Ich sehe", None, "-Ich sehe"),
        ("%s has %s", "%s hat %s", [2, 1, 0], "%s hat %s"),
        ("%d new men", "%d neue %nachrichten", None, "%d neue nachrichten"),
        ("{a} has men", "{a} hat { Mann", None, "{a} hat Mann"),
        ("man\tdog", "Tier", None, "Tier\tTier"),
        ("the old\nman", "der alte Mann", None, "der alte\nMann"),
        ("man \r\n\r\nThe dog \n", "Tier", None, "Tier \r\n\r\nTier \n"),
    ],
)
def test_a_span_goes_where_the_alignment_says(pipeline, line, written, words, expected):
    assert translated(pipeline, line, writing(pipeline, written, words)).text == expected


def test_the_plain_variant_is_kept_if_it_passes_and_a_placeholder_is_tried_if_not(model, taught):
    for text_model, placeholder in ((model, "35"), (taught, LEARNT_LETTERS[4])):
        pipeline = Pipeline(text_model, ["en", "de"])
        (sentence,) = pipeline.prepare("the 4750 men").sentences
        plain, other = (pipeline.encoders[0].decode(r.subwords) for r in sentence.variants)
        assert (plain, other) == ("the 4750 men", f"the {placeholder} men")
        for first, expected in (("a 4750", "a 4750"), ("a 475", "b 4750")):
            models = [writing(pipeline, first), writing(pipeline, f"b {placeholder}")]
            found = translated(pipeline, "the 4750 men", lambda read, m=models: m.pop(0)(read))
            assert found.text == expected


SPANS = {  # with what the translation must have
    **{each: each for each in ("%s", "%1$d", "{name}", "${x}", "{{ a }}", "www.a.org/x?y=1")},
    **{
        each: each for each in ("a.b@c.de", "[[do. Not]]", "&amp;", "&nbsp;", "<br/>", "東京", "😀")
    },
    **{each: each for each in ("88213-AX7", "3.12.7", "2016", "⟦", "<x id='1'/>", "Erdoğan")},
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
def test_whatever_the_model_writes_each_span_comes_once_and_tags_nest(
    model, taught, parts, seed, learnt
):
    pipeline = Pipeline(taught if learnt else model, ["en", "de"], RULES)
    line, rng = normalise(f"the {' '.join(parts)}"), random.Random(seed)
    junk = ["Haus", "Tom", "30", "4", "2016", "%s", "{name}", "<b>", "www.a.org", ".", ",", "-"]

    def at_random(read):
        own = [[subword] for subword in read if subword not in "<>&"] if rng.random() < 0.5 else []
        own += [pipeline.encoders[1].encode(each) for each in rng.sample(junk, rng.randrange(6))]
        subwords = [subword for each in own if rng.random() < 0.8 for subword in each]
        return subwords, [rng.randrange(len(read)) for _ in subwords]

    found = translated(pipeline, line, at_random)
    has_words = pipeline.prepare(line).queries or "hard disk" in line
    text = re.sub(r"%\d+\$(?=s|zu)", "%", found.text)
    assert found.text == text or line.count("%s") + line.count("%zu") > 1
    ungrouped = text.replace("2 016", "2016")  # the same number, as German may write it
    for source, wanted in SPANS.items():
        if wanted == "Festplatte" or has_words:
            assert ungrouped.count(wanted) == line.count(source), (wanted, text)
    tags = re.compile(r"</?(?:b|i|li)>")
    assert Counter(tags.findall(text)) == Counter(tags.findall(line))
    assert nesting("".join(tags.findall(text))) == nesting("".join(tags.findall(line)))
    assert text == " ".join(text.split())
    assert not set(text) & {*LEARNT_LETTERS, "￭", "\0"}
    assert all(a < len(line.split()) and b < len(text.split()) for a, b in found.alignment)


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
    found = translated(pipeline, line, echo)
    sizes = len(normalise(line).split()), len(found.text.split())
    assert all(a < sizes[0] and b < sizes[1] for a, b in found.alignment)


def test_what_both_sides_of_a_pair_have_alike_teaches_the_placeholders():
    pair = ("In 2016 Anna Lee paid 4,750.5 to Paris.", "Anna Lee zahlte 2016 4.750,5 an Lyon.")
    rng, numbers = random.Random(1), Numbers("en", "de")
    found = [teach_placeholders(*pair, numbers, rng) for _ in range(300)]
    assert all(set(a) & set(LEARNT_LETTERS) == set(b) & set(LEARNT_LETTERS) for a, b in found)
    assert set("".join(a for a, _ in found)) >= set(LEARNT_LETTERS)
    shapes = Counter(re.sub(f"[{LEARNT_LETTERS}]", "_", " | ".join(each)) for each in found)
    assert [shape for shape, _ in shapes.most_common()] == [
        " | ".join(pair),
        "In _ Anna Lee paid _ to Paris. | Anna Lee zahlte _ _ an Lyon.",
        "In _ _ paid _ to Paris. | _ zahlte _ _ an Lyon.",
    ]


@given(
    st.lists(st.sampled_from([*SPANS, "€", "$5", "-20", ".5", "10 pm", "Anna", "."]), max_size=6)
)
def test_any_pair_can_be_taught_from(parts):
    line, numbers, rng = " ".join(parts), Numbers("en", "en"), random.Random(1)
    for _ in range(10):
        source, target = teach_placeholders(line, line, numbers, rng)
        assert set(source) & set(LEARNT_LETTERS) == set(target) & set(LEARNT_LETTERS)


def test_a_single_variant_hides_the_syntax_but_no_number(model):
    pipeline = Pipeline(model, ["en", "de"], replace(RULES, searches_once=True))
    (sentence,) = pipeline.prepare("%s has 4750").sentences
    assert [pipeline.encoders[0].decode(r.subwords) for r in sentence.variants] == ["Tom has 4750"]


def test_a_word_that_the_model_cannot_read_hides_nothing_else(pipeline):
    (sentence,) = pipeline.prepare("Erdoğan has 4750 of %s").sentences
    assert pipeline.encoders[0].decode(sentence.variants[0].subwords) == "Tom has 4750 of %s"


@pytest.mark.parametrize(
    "syntax",
    [
        *("%<PRIuMAX>", "%n", "$1", "{ $name }", "--dry-run", "/home/user/music", "~/a.b"),
        *("<code>delete <b>all</b></code>", "<span translate='no'>the man</span>"),
    ],
)
def test_syntax_comes_through_whatever_a_sure_model_writes(pipeline, syntax):
    found = translated(pipeline, f"see {syntax}.", writing(pipeline, "sieh alles."), SURE)
    assert (found.text, "forced" in found.flags) == (f"sieh {syntax}.", True)


@pytest.mark.parametrize(
    ("line", "written", "expected"),
    [
        ("the venue", "die Antwort", "die Ort"),
        ("the venues", "die Orte", None),
        ("the venue", "der Tatort", None),
        ("the venue of the man that we see", "der Mann sieht die Orte", "der Ort sieht die Orte"),
        ("Save", "speichern", "Speichern"),
        ("see Save", "sieh das", "sieh Speichern"),
        ("We Then Save", "wir dann das", "wir dann speichern"),
        ("SAVE THE MAN", "speichere den Mann", "SPEICHERE DEN MANN"),
        ("the don’t", "das da", "das Verbot"),
    ],
)
def test_a_term_is_a_word_or_a_real_compound_in_the_sources_case(model, line, written, expected):
    terms = Glossary([("venue", "Ort"), ("save", "speichern"), ("don’t", "Verbot")])
    pipeline = Pipeline(model, ["en", "de"], Rules(terms))
    words = [0, 1, 2, 3, 99][: len(written.split())]
    assert translated(pipeline, line, writing(pipeline, written, words)).text == (
        expected or written
    )


@pytest.mark.parametrize(
    ("line", "expected"), [("the venue", "der Ort"), ("the Hill", "Kapitol")], ids=["word", "name"]
)
def test_a_common_term_keeps_the_article_that_a_model_drops_before_a_name(model, line, expected):
    pipeline = Pipeline(
        model, ["en", "de"], Rules(Glossary([("venue", "Ort"), ("Hill", "Kapitol")]))
    )

    def write(read):
        has_a_name = "Tom" in pipeline.encoders[0].decode(read)
        return writing(pipeline, *(("Tom", [1]) if has_a_name else ("der Mann",)))(read)

    assert translated(pipeline, line, write).text == expected


NEAR_TOM = ["Tom", "tom", "Tomaten", "Atom", "Toms", "John", "Johnny", "man", "Mann", "an", "Ann"]


@given(st.lists(st.sampled_from(NEAR_TOM), min_size=2, max_size=6), st.data())
def test_protecting_one_word_changes_no_other(model, words, data):
    """The model reverses each word, but for the placeholders, and for the words that it copies."""
    word, copies = data.draw(st.sampled_from(words)), data.draw(st.booleans())
    pattern = re.compile(data.draw(st.sampled_from([word, rf"\b{word}\b"])))
    pipeline = Pipeline(model, ["en", "de"], Rules(protected=[pattern]))
    line = " ".join(["then", *words])
    placeholders = pipeline.placeholders.for_kind(Kind.NAME, line)

    def translation(each):
        return each if copies or each in placeholders else f"x{each[::-1].lower()}"

    def write(read):
        text = " ".join(map(translation, pipeline.encoders[0].decode(read).split()))
        return writing(pipeline, text)(read)

    expected = [each if each == word else translation(each) for each in line.split()]
    assert translated(pipeline, line, write).text.split() == expected


@pytest.mark.parametrize(
    ("line", "written", "flags"),
    [
        ("", "", []),
        ("the <b>man</b>", "der Mann", []),
        ("www.a.org", "", ["copied"]),
        ("the Erdoğan", "der Tom", ["copied"]),
        ("the www.a.org", "der Tom", ["repaired"]),
        ("the www.a.org", "der Mann", ["forced"]),
        ("the 3 men", "die drei Mann", ["unmatched_number"]),
        ("the man sees, " * 60, "der Mann", ["cut"]),
    ],
)
def test_flags_say_what_happened(pipeline, line, written, flags):
    assert translated(pipeline, line, writing(pipeline, written)).flags == flags


def test_a_percentage_in_a_format_string_is_escaped(pipeline):
    found = translated(pipeline, "%s has half", writing(pipeline, "%s hat 5 %"), SURE)
    assert found.text == "%s hat 5 %%"


def test_an_unknown_character_hides_no_clause_of_a_script_without_spaces():
    text = ["彼は本を読んだ。 Tom 彼は Tom abc"] * 3
    pipeline = Pipeline(learn_text_model({"ja": text, "en": text}, 9, [], True), ["ja", "en"])
    (sentence,) = pipeline.prepare("彼は薔薇をabğcは読んだ。").sentences
    assert [span.written for span in sentence.spans] == ["薔薇", "abğc"]


def test_columns_stay_apart_even_if_sentences_are_not_split(model):
    pipeline = Pipeline(model, ["en", "de"], Rules(splits=False))
    assert translated(pipeline, "a\tman\tb", writing(pipeline, "ein Tier")).text.count("r\te") == 2


def test_a_span_that_begins_like_an_entity_is_copied_once_beside_an_unknown_word(model):
    pipeline = Pipeline(model, ["en", "de"], Rules(protected=[re.compile("& 5")]))
    assert translated(pipeline, "the man & 5ğ", echo).text == "the man & 5ğ"


def test_a_variant_that_loops_is_searched_again_before_the_next_is_tried(pipeline):
    line, asked = pipeline.prepare("the 4750 men"), []

    def model(queries):
        for query in queries:
            asked.append((query.attempt, query.stops_loops))
            text = "b 35" if query.attempt else "a 475" if query.stops_loops else "4750 a a a"
            yield [Output(pipeline.encoders[1].encode(text), loops=text.endswith("a a"))]

    (found,) = pipeline.finish(line, pipeline.search([line], model))
    assert (found.text, asked) == ("b 4750", [(0, False), (0, True), (1, False)])
