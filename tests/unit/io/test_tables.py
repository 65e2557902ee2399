"""TSV, CSV, JSONL and zips: which column is which language."""

import csv
import io
import json
import random
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, installed, lines_of, needs_real_text, wmt17, write_lines

from wmt17_plugin.corpus.segments import Side, read_segments
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import normalise, read_lines
from wmt17_plugin.recipe.config import load_config
from wmt17_plugin.recipe.corpora.gathering import gather
from wmt17_plugin.recipe.corpora.locating import locate_sources
from wmt17_plugin.recipe.corpora.sizing import expected_corpora

PAIRS = [
    ("The weather is fine today, isn't it?", "Das Wetter ist heute schön, nicht wahr?"),
    ('She said "no" and left the house.', 'Sie sagte "nein" und verließ das Haus.'),
    ("We would like to pay; please bring the bill.", "Wir möchten zahlen; bitte die Rechnung."),
    ("My brother works in a small town.", "Mein Bruder arbeitet in einer kleinen Stadt."),
]
SWAPPED = [pair[::-1] for pair in PAIRS]
BOTH_WAYS = [("English", "German", *x) for x in PAIRS] + [
    ("German", "English", *x) for x in SWAPPED
]
FRENCH = [
    "Il fait beau aujourd'hui, n'est-ce pas ?",
    "Elle a dit non et elle a quitté la maison.",
    "Nous voudrions payer ; apportez l'addition.",
    "Mon frère travaille dans une petite ville.",
]


def as_tsv(*rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def as_csv(*rows, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows(rows)
    return stream.getvalue()


def as_jsonl(make, pairs=PAIRS):
    return "".join(json.dumps(make(*pair)) + "\n" for pair in pairs)


def as_zip(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return stream.getvalue()


def saved(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def pairs_in(folder, name, content, languages=("en", "de")):
    """As a config reads it."""
    path = saved(folder, name, content)
    sides = (Side(x, n, other_lang=languages[1 - n]) for n, x in enumerate(languages))
    return list(zip(*(read_segments(path, side) for side in sides), strict=True))


OPUS = {
    "README": "A corpus.",
    "Books.de-en.de": "".join(f"{de}\n" for _, de in PAIRS),
    "Books.de-en.en": "".join(f"{en}\n" for en, _ in PAIRS),
    "Books.de-en.xml": "<cesAlign/>",
    "__MACOSX/._Books.de-en.de": "\0",
}
HEADERS = [
    *(("German", "English"), ("deu", "eng"), ("DE-de", "en_US"), ("Deutsch", "Englisch")),
    *(("German (Germany)", "English (United States)"), ("deu_Latn", "eng_Latn"), ("ger", "eng")),
    *(("text_de", "text_en"), ("Target (de)", "Source (en)")),
    *(("GermanText", "EnglishText"), ("Target", "Source"), ("Translation", "English")),
    *(("German translation", "British English"), (" de ", " en "), ("allemand", "anglais")),
    *(("German - Germany", "English [en-US]"), ("german_sentences", "English words/sentences")),
    *(("German_Germany", "English_United_States"), ("title_de", "title_en"), ("DEUTSCH?", "EN")),
    *(("Texte cible", "Texte source"), ("译文", "原文"), ("translation", "text")),
    *(("Target text", "Source text"), ("tgt", "src"), ("de:", "en:")),
]
TABLES = {
    "title.tsv": "Our memory\n\n"
    + as_tsv(("Saved by", "the team"), ("", ""), ("de", "en"), *SWAPPED),
    "joined.tsv": as_tsv(("de", "en"), *SWAPPED[:2], ("de", "en"), *SWAPPED[2:]),
    "wide.tsv": as_tsv(
        ("id", "French", "German", "Note", "English"),
        *((str(n), FRENCH[n], de, "", en) for n, (en, de) in enumerate(PAIRS)),
    ),
    "by-position.tsv": as_tsv(*PAIRS),
    "manythings.tsv": as_tsv(*((*pair, "CC-BY 2.0 (France) Attribution: #1") for pair in PAIRS)),
    "Sentence pairs in German-English - 2024-01-01.tsv": as_tsv(
        *((str(n), de, str(n + 70), en) for n, (en, de) in enumerate(PAIRS))
    ),
    "quoted.tsv": as_csv(*PAIRS, delimiter="\t", quoting=csv.QUOTE_ALL),
    "spaced.jsonl": as_jsonl(lambda en, de: {"de": de, "en": en}).replace("\n", "\n\n"),
    "codes.tsv": as_tsv(*(("eng", en, "deu", de) for en, de in PAIRS)),
    "properties.csv": as_csv(
        ("Source:", "en-US"), ("Target:", "de-DE"), ("German", "English"), *SWAPPED
    ),
    "commented.tsv": as_tsv(("en_comment", "de", "en"), *(("Seen twice", *x) for x in SWAPPED)),
    "origin.csv": as_csv(("source", "translation", "text"), *(("web", *pair) for pair in SWAPPED)),
    "phrasebook.csv": as_csv(*(("English", "German", *pair) for pair in PAIRS)),
    "numbered.csv": as_csv(
        ("lang1", "lang2", "text1", "text2"), *(("en", "de", *x) for x in PAIRS)
    ),
    "domain.en-de.tsv": as_tsv(*(("News", *pair) for pair in PAIRS)),
    "pandas.csv": as_csv(("", 0, 1), *((n, *pair) for n, pair in enumerate(PAIRS))),
    "sentences.csv": as_csv(("sentence1", "sentence2"), *PAIRS),
    "covost.tsv": as_tsv(("path", "sentence", "translation"), *(("a_1.mp3", *x) for x in PAIRS)),
    "roles.csv": as_csv(
        ("Source language", "Target language", "Source text", "Target text"),
        *(("en", "de", *pair) for pair in PAIRS),
    ),
    "post-edited.jsonl": as_jsonl(
        lambda en, de: {"source": en, "original_target": "a b", "target": de}
    ),
    "mt.csv": as_csv(("source", "mt"), *PAIRS),
    "ragged.tsv": as_tsv(("en", "de", "note"), (*PAIRS[0], "checked"), *PAIRS[1:]),
    "my_en.tsv": as_tsv(*PAIRS),
    "my_de.tsv": as_tsv(*PAIRS),
    "keys.tsv": as_tsv(*((f"menu_{n}", *pair) for n, pair in enumerate(PAIRS))),
    "commas.csv": as_csv(("de", "en"), *SWAPPED),
    "semicolons.csv": as_csv(("A title, with a comma",), ("de", "en"), *SWAPPED, delimiter=";"),
    "bare.csv": as_csv(*PAIRS),
    "bare-semicolons.csv": as_csv(*PAIRS, delimiter=";"),
    "stated.csv": "sep=;\n" + as_csv(*PAIRS, delimiter=";", quoting=csv.QUOTE_ALL),
    "broken-lines.csv": as_csv(*((en.replace(" ", "\r\n", 1), de) for en, de in PAIRS)),
    "nested.jsonl": as_jsonl(lambda en, de: {"id": 1, "translation": {"de": de, "en": en}}),
    "flat.json": as_jsonl(lambda en, de: {"de": de, "url": "x", "en": en}),
    "roles": as_jsonl(lambda en, de: {"src_lang": "en", "target": de, "source": en}),
    "opus.txt.zip": as_zip(OPUS),
    "one.zip": as_zip({"m.de-en.csv": as_csv(*SWAPPED)}),
}
NAMES = [
    *(
        "m.de-DE_en-US.tsv",
        "m.de-de_en-us.tsv",
        "deu-eng.tsv",
        "DE_EN.TSV",
        "German to English.tsv",
    ),
    *("my-de-en.tsv", "de2en.tsv", "m.de.en.tsv", "de_CH-en_CA.tsv", "m.deen.tsv", "m_de-EN.tsv"),
]


@pytest.mark.parametrize("header", HEADERS, ids=" ".join)
def test_a_header_in_any_usual_spelling_gives_the_column(tmp_path, header):
    assert pairs_in(tmp_path, "m.tsv", as_tsv(header, ("Haus", "house"))) == [("house", "Haus")]


@pytest.mark.parametrize("name", NAMES)
def test_a_name_gives_the_column(tmp_path, name):
    assert pairs_in(tmp_path, name, "Haus\thouse\n") == [("house", "Haus")]


@pytest.mark.parametrize("name", TABLES)
def test_each_kind_of_table_gives_its_pairs(tmp_path, name):
    assert pairs_in(tmp_path, name, TABLES[name]) == PAIRS


@pytest.mark.parametrize(
    ("name", "rows", "languages"),
    [
        ("a.tsv", [("German", "Deutsch"), ("English", "Englisch")], ("en", "de")),
        ("a.tsv", [("house", "Haus"), ("to", "zu"), ("French fries", "Pommes")], ("en", "de")),
        ("a.en-de.tsv", [("to", "zu"), ("source", "Quelle")], ("en", "de")),
        ("a.tsv", [("casa", "house"), ("es", "is")], ("es", "en")),
        ("a.tsv", [('"Hi', "Hallo"), ("Go.", 'Geh."')], ("en", "de")),
        ("a.tsv", [("house", "Haus"), ("reference", "Quelle"), ("cat", "Katze")], ("en", "de")),
        ("a.tsv", [("input", "Eingabe"), ("German shepherd", "Schäferhund")], ("en", "de")),
        ("a.tsv", [("German shepherd", "Schäferhund"), ("text", "Text")], ("en", "de")),
        ("a.tsv", [("text", "Text"), ("cat", "Katze")], ("en", "de")),
        ("a.tsv", [("Go", "Geh"), ("Go", "Lauf")], ("en", "de")),
        ("a.fr-CA.tsv", [("house", "maison")], ("en", "fr")),
    ],
)
def test_text_that_looks_like_a_label_or_a_quote_stays_text(tmp_path, name, rows, languages):
    assert pairs_in(tmp_path, name, as_tsv(*rows), languages) == rows


@pytest.mark.parametrize(
    "rows",
    [
        [("File", "Datei"), ("English", "Deutsch"), ("Help", "Hilfe")],
        [PAIRS[0], ("English", "German"), PAIRS[1]],
        [("Exported by", "the team"), ("English", "German"), PAIRS[0]],
        [("Source", "Target"), ("English", "German"), PAIRS[0]],
    ],
)
def test_a_later_row_that_may_be_a_header_is_refused_until_there_is_one(tmp_path, rows):
    with pytest.raises(UserError, match=r"row 2 \(English, .*Add a header"):
        pairs_in(tmp_path, "a.tsv", as_tsv(*rows))
    assert pairs_in(tmp_path, "a.tsv", as_tsv(("en", "de"), *rows)) == rows


@pytest.mark.parametrize(
    ("header", "languages"),
    [
        (("fr_CA", "fr"), ("fr", "fr_CA")),
        (("Portuguese (Brazil)", "Portuguese (Portugal)"), ("pt_PT", "pt_BR")),
        (("Chinese (Traditional)", "Simplified Chinese"), ("zh_CN", "zh_TW")),
        (("CZ", "EN"), ("en", "cs")),
        (("id", "en"), ("en", "id")),
        (("gloss", "xx1"), ("xx1", "gloss")),
    ],
)
def test_varieties_and_codes_of_ones_own_are_told_apart(tmp_path, header, languages):
    assert pairs_in(tmp_path, "a.tsv", as_tsv(header, "ba"), languages) == [("a", "b")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", as_tsv(("en", "de"), *SWAPPED), "column 1 would be en.*languages in its header"),
        ("a.en-de.csv", as_csv(*SWAPPED), "Swap the languages in its name"),
        ("a.jsonl", as_jsonl(lambda en, de: {"en": de, "de": en}), "Swap the languages"),
        ("a.tsv", as_tsv(*SWAPPED), "column 1 would be en, but it is in de"),
        ("a.csv", as_csv(*zip([en for en, _ in PAIRS], FRENCH, strict=True)), "it is in fr"),
        ("a.en-fr.tsv", "a\tb\n", "holds en and fr, not de"),
        ("a.tsv", "en\tde\tGerman\na\tb\tc\n", "'de' and 'German' could each be"),
        ("a.tsv", "en\tde\na\tb\nc\td\te\n", "line 3: the table has 2 columns, and this row 3"),
        ("a.tsv", "en\tde\na\tb\nc d\n", "line 3: the table has 2 columns, and this row 1"),
        ("a.tsv", 'en\tde\tnote\nOne\t"Eins\nzwei"\tok\n', "line 2: the table has 3 columns"),
        ("a.tsv", "id\ten\tde\tnote\n1\ta\tb\t\n2\ta\tb\t\n3\ta\tb\t\nc\td\tok\n", "line 5: the"),
        ("a.csv", "en,de,note\na,b,\nHello, world,Hallo,\n", "line 3: the table has 3 columns"),
        ("a.tsv", "id\ten\tfr\n1\ta\tb\n", "the columns are en and fr, not de"),
        ("a.csv", as_csv(*BOTH_WAYS * 3), "in several languages"),
        (
            "a.jsonl",
            '{"text": "Hi", "lang": "en"}\n{"text": "Ja", "lang": "de"}',
            "in several lang",
        ),
        ("a.tsv", "a b\nc d\n", "has one column"),
        ("a.tsv", "en,de\na,b\n", "has one column.*csv for commas"),
        ("a.csv", 'en,de\na,b\n"c,d\ne,f\n', "line 3: not valid CSV"),
        ("a.csv", "en,de\na,b\nYes, sir,Ja\n", "line 3: the table has 2 columns"),
        ("a.json", '[\n{"en": "a", "de": "b"}\n]', "line 1: not a whole JSON object"),
        ("a.jsonl", '{"en": "a", "de": "b"}\n{"en": "\\ud800"}', "line 2: not a whole JSON"),
        ("a.jsonl", '{"foo": "a", "bar": "b"}', r"line 1: none of its keys \(foo, bar\)"),
        ("deu.txt", as_tsv(*PAIRS, *PAIRS), "End its name in .tsv"),
        ("a.zip", as_zip({"a.en": "x", "b.en": "y"}), "2 of them end in .en"),
        ("a.zip", as_zip(OPUS)[:-30], "not a whole zip"),
        ("a.zip", as_zip({"a.docx": "x"}), "we do not read .docx"),
    ],
    ids=range(26),
)
def test_a_wrong_or_doubtful_table_is_refused_with_its_cure(tmp_path, name, content, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        pairs_in(tmp_path, name, content)


@pytest.mark.parametrize(
    "content",
    [
        "key\tGerman\nx_1\tHaus\nx_2\tTür\n",
        "1\tdeu\tHaus\n2\tdeu\tTür\n",
        "de\nHaus\nTür\n",
        "text\nHaus\nTür\n",
        "Key\tText\nmenu.open\tHaus\nmenu.shut\tTür\n",
        "id\tsentence\tlocale\n1\tHaus\tde\n2\tTür\tde\n",
        '{"text": "Haus", "source": "wikipedia"}\n{"text": "Tür", "source": "web"}\n',
    ],
)
def test_a_sole_column_of_text_is_read_on_either_side(tmp_path, content):
    for column in (0, 1, None):
        found = read_segments(saved(tmp_path, "a.tsv", content), Side("de", column))
        assert list(found) == ["Haus", "Tür"]


def test_a_label_stands_where_the_identifier_cannot_be_sure(tmp_path):
    glossary = [("Haus", "house"), ("die Katze", "the cat"), ("Eisenbahn", "railway")] * 20
    assert pairs_in(tmp_path, "a.en-de.tsv", as_tsv(*glossary)) == glossary
    close = [
        ("Jeg har ikke tid til at spise morgenmad i dag.", "Jeg har ikke tid til å spise frokost."),
        ("Hvad hedder din søster, og hvor bor hun nu?", "Hva heter søsteren din, og hvor bor hun?"),
    ]
    assert pairs_in(tmp_path, "a.nb-da.tsv", as_tsv(*close), ("nb", "da")) == close


@needs_real_text
@pytest.mark.parametrize(
    "corpus", ["chat/train", "tatoeba/train", "europarl/train", "tagged/dev", "multi30k/val"]
)
def test_real_text_raises_no_false_alarm_and_is_caught_when_swapped(tmp_path, corpus):
    sides = (map(normalise, read_lines(DATA / f"{corpus}.{lang}.gz")) for lang in ("en", "de"))
    pairs, draws = list(zip(*sides, strict=True)), random.Random(0)
    for size in (2, 5, 20, 100) * 5:
        start = draws.randrange(len(pairs) - size)
        assert len(pairs_in(tmp_path, "a.csv", as_csv(*pairs[start : start + size]))) == size
    with pytest.raises(UserError, match="Swap the languages"):
        pairs_in(tmp_path, "a.de-en.csv", as_csv(*pairs[:4000]))


cells = st.text(st.sampled_from('ab ,;|"\t\n\\é'), max_size=12)


@given(st.lists(st.tuples(cells, cells), min_size=1), st.sampled_from(",;\t"))
def test_any_text_comes_out_of_csv_as_it_went_in(tmp_path_factory, rows, delimiter):
    content = as_csv(("en", "de"), *rows, delimiter=delimiter)
    found = pairs_in(tmp_path_factory.getbasetemp(), "any.csv", content)
    assert [list(map(normalise, row)) for row in found] == [list(map(normalise, x)) for x in rows]


@pytest.mark.parametrize("name", ["title.tsv", "broken-lines.csv", "nested.jsonl"])
def test_selection_keeps_a_tables_header_and_columns(tmp_path, name):
    domain = write_lines(tmp_path / "domain", [PAIRS[3][0]] * 2)
    options = ["--in-domain", domain, "--top", 1, "--out", tmp_path / "out", "--lang", "en"]
    assert wmt17("select", saved(tmp_path, name, TABLES[name]), *options).exit_code == 0
    assert pairs_in(tmp_path, name, (tmp_path / "out" / name).read_bytes()) == [PAIRS[3]]


def test_a_hypothesis_and_its_reference_come_from_their_own_columns(tmp_path):
    path = saved(tmp_path, "a.csv", "source,hypothesis,reference\na,b,c\n")
    assert [next(read_segments(path, Side("de", 1, flag))) for flag in (True, False)] == ["b", "c"]


def test_a_redirected_file_is_known_by_its_name(tmp_path, text_model_folder):
    def encoded(path):
        with path.open() as stdin:
            command = ["text", "encode", text_model_folder, "--lang", "de"]
            return installed("wmt17", *command, stdin=stdin).stdout

    plain = write_lines(tmp_path / "plain", [de for _, de in PAIRS])
    assert encoded(saved(tmp_path, "a.csv", TABLES["commas.csv"])) == encoded(plain)


@pytest.mark.parametrize("name", ["commas.csv", "nested.jsonl", "opus.txt.zip"])
def test_a_config_takes_one_file_for_both_languages(tmp_path, name):
    saved(tmp_path, name, TABLES[name])
    saved(tmp_path, "valid.tsv", "Good night\tGute Nacht\n")
    keys = ['languages = ["en", "de"]', f'data = {{ parallel = "{name}", valid = "valid.tsv" }}']
    config = load_config(write_lines(tmp_path / "config.toml", keys))
    sources = locate_sources(config, tmp_path)
    assert expected_corpora(sources, config.data, None)[0]["parallel"][0].lines in (4, 5)
    gather(sources, tmp_path / "work", config)
    assert lines_of(tmp_path / "work/corpus/parallel.de") == [de for _, de in PAIRS]


def test_a_file_of_one_language_never_serves_as_both(tmp_path):
    saved(tmp_path, "a.jsonl", as_jsonl(lambda en, _: {"text": en}))
    keys = ['languages = ["en", "xx"]', 'data = { parallel = "a.jsonl", valid = "a.jsonl" }']
    config = load_config(write_lines(tmp_path / "config.toml", keys))
    with pytest.raises(UserError, match="the same text for en and xx"):
        gather(locate_sources(config, tmp_path), tmp_path / "work", config)


def test_a_column_of_numbers_is_no_language(tmp_path):
    assert pairs_in(tmp_path, "a.csv", "No,Source,Target\n1,hus,house\n", ("no", "en")) == [
        ("hus", "house")
    ]


def test_a_table_named_txt_is_refused_when_redirected_too_and_dialogue_is_not(
    tmp_path, text_model_folder
):
    with saved(tmp_path, "a.txt", as_tsv(*PAIRS * 2)).open() as stdin:
        command = ["text", "encode", text_model_folder, "--lang", "de"]
        assert "as a table does" in installed("wmt17", *command, stdin=stdin, check=False).stderr
    dialogue = write_lines(tmp_path / "b.txt", ["Anna:\tGuten Tag."] * 200)
    assert list(read_segments(dialogue, Side("de"))) == lines_of(dialogue)
