"""SGML, XML, TMX and TSV, through the one reader and the commands that use it."""

import gzip
import json
import re
import tracemalloc
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sacrebleu.dataset.wmt_xml import WMTXMLDataset
from support import DATA, lines_of, needs_real_text, wmt17, write_lines

from wmt17_plugin.corpus.segments import Side, read_segments
from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import LONGEST_LINE, normalise
from wmt17_plugin.recipe.config import load_config
from wmt17_plugin.recipe.corpora.gathering import gather
from wmt17_plugin.recipe.corpora.locating import locate_sources

EN = ["A & B < C", "the man sees the table", "", 'He said "no".']
DE = ["Ä & B < C", "der Mann sieht den Tisch", "", "Er sagte „nein“."]


def as_sgml(lines):
    segments = "".join(f'<seg id="{n}">{line}</seg>\n' for n, line in enumerate(lines))
    return f'<refset setid="x">\n<doc sysid="ref">\n<p>\n{segments}</p>\n</doc>\n</refset>\n'


def as_tmx(en, de):
    units = "".join(
        f'<tu><tuv xml:lang="DE-at"><seg>{escape(b)}</seg></tuv>\n'
        f'<tuv xml:lang="en"><seg>{escape(a)}</seg></tuv></tu>\n'
        for a, b in zip(en, de, strict=True)
    )
    head = '<?xml version="1.0" encoding="UTF-16"?>\n<!DOCTYPE tmx SYSTEM "tmx14.dtd">\n'
    return f"{head}<tmx><header/><body>{units}</body></tmx>\n"


def as_wmt_xml(en, de):
    def side(kind, lang, lines):
        segments = "".join(f'<seg id="{n}">{escape(line)}</seg>\n' for n, line in enumerate(lines))
        return f'<{kind} lang="{lang}"><p>{segments}</p></{kind}>'

    others = side("ref", "de", ["second"] * len(de)) + side("hyp", "de", ["system"] * len(de))
    return f"<dataset><doc>{side('src', 'en', en)}{side('ref', 'de', de)}{others}</doc></dataset>"


def as_tsv(en, de):
    return "".join(f"{a}\t{b}\n" for a, b in zip(en, de, strict=True))


BILINGUAL = {
    "memory.tmx": as_tmx(EN, DE),
    "test.xml": as_wmt_xml(EN, DE),
    "news.de-en.tsv": as_tsv(DE, EN),
    "news.csv": "de;en\n" + as_tsv(DE, EN).replace("\t", ";"),
    "news.jsonl": "".join(
        json.dumps({"en": a, "de": b}) + "\n" for a, b in zip(EN, DE, strict=True)
    ),
    "headed.tsv": "DE\ten-US\n" + as_tsv(DE, EN),
}


def read(folder, name, content, lang="de", **side):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_segments(path, Side(lang, **side)))


@pytest.mark.parametrize("name", [*BILINGUAL, "ref.sgm"])
@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode("utf-16"),
        lambda text: gzip.compress(text.rstrip().encode()),
    ],
)
def test_each_format_gives_its_side_however_it_is_saved(tmp_path, name, save):
    content = save(BILINGUAL.get(name, as_sgml(DE)))
    assert read(tmp_path, name, content) == DE
    if name in BILINGUAL:
        assert read(tmp_path, name + ".gz", content, "en") == EN


def test_markup_is_recognised_without_a_suffix(tmp_path):
    for content in (as_sgml(DE), as_tmx(EN, DE), as_wmt_xml(EN, DE)):
        assert read(tmp_path, "file", content) == DE


@needs_real_text
def test_wmts_own_sgml_is_read_as_a_line_by_line_pattern_reads_it():
    for path in (DATA / "sgml").iterdir():
        expected = re.findall(r"<seg id=[^>]*>(.*)</seg>", path.read_text(encoding="utf-8"))
        assert len(expected) == 75
        assert list(read_segments(path, Side())) == [
            x.strip().replace("&amp;", "&") for x in expected
        ]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            "a.sgm",
            "<tstset><seg>a\nb &amp;lt;</seg><SEG id=2>c</SEG><seg /></tstset>",
            ["a b &lt;", "c", ""],
        ),
        ("a.sgm", as_sgml(["a"]) + as_sgml(["b"]).replace('"ref"', '"other"'), ["a"]),
        (
            "a.xml",
            "<mteval><refset><doc><seg>a</seg></doc></refset><refset><seg>b</seg></refset></mteval>",
            ["a"],
        ),
        (
            "a.tmx",
            "<tmx><tu/><tu><tuv lang='de'><seg>a\n"
            "<ph>&lt;br&gt;</ph><hi>b</hi></seg></tuv></tu></tmx>",
            ["", "a b"],
        ),
        (
            "a.tmx",
            "<!DOCTYPE tmx [<!ENTITY me 'Firma'>]>"
            "<tmx><tu><tuv lang='de'><seg>&me;</seg></tuv></tu></tmx>",
            ["Firma"],
        ),
        ("a.en-de.tsv", 'x\t"Er: ""nein"""\n\ny\t"Ja."\n', ['Er: "nein"', "", '"Ja."']),
        ("a.tsv", '"en"\t"de"\n"x"\t"Ja."\n"y"\t"Er: ""nein"""\n', ["Ja.", 'Er: "nein"']),
        ("a.tsv", "en\tde\t\nx\tJa.\t\n", ["Ja."]),
        ("a.txt", "one\ttab\n<seg>text</seg>\n", ["one\ttab", "<seg>text</seg>"]),
    ],
)
def test_the_corners_of_the_formats(tmp_path, name, content, expected):
    assert read(tmp_path, name, content) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.sgm", as_sgml(DE)[:-20], "line 8.*whole copy"),
        ("a.sgm", as_sgml(DE).replace("</seg>", "", 1), "line 5.*do not pair"),
        ("a.tmx", as_tmx(EN, DE)[:-9], "not valid XML"),
        ("a.tmx", as_tmx(EN, DE).replace("DE-at", "fr"), "no text in de"),
        ("a.tmx", as_tmx(EN, DE).replace("&amp;", "&nbsp;"), "line 3.*nbsp"),
        ("a.xml", "<html/>", "neither TMX nor"),
        ("a.en-de.tsv", "a\tb\nc\td\te\n", "line 2: the table has 2 columns, and this row 3"),
        ("a.tmx", "\n", "not valid XML"),
        ("a.tsv", "a\tb\n", "which column is de"),
        ("a.tsv", "en\tfr\na\tb\n", "the columns are en and fr"),
    ],
    ids=range(10),
)
def test_a_broken_file_is_refused_with_its_place(tmp_path, name, content, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read(tmp_path, name, content)


SEGMENT = "<tmx><tu><tuv lang='de'><seg>"


@pytest.mark.parametrize(
    ("name", "start", "filler"),
    [
        ("a.txt", "", "a"),
        ("a.txt", "one\r", "a"),
        ("a.sgm", "<srcset><seg>", "word " * 99 + "\n"),
        ("a.tmx", SEGMENT, "a"),
        ("a.tmx", "<tmx><!--", "a"),
        ("a.tmx", "<tmx a='", "a"),
        ("a.tmx", "<tmx>", "<a>"),
        ("a.tmx", f"<!DOCTYPE tmx [<!ENTITY a '{'a' * 100}'>]>{SEGMENT}", "&a;"),
        ("a.tmx", f"<!DOCTYPE tmx [<!ENTITY a 'a'><!ENTITY b '&a;&a;'>]>{SEGMENT}&b;", " "),
        ("a.tmx", f"<!DOCTYPE tmx [<!ENTITY a SYSTEM 'other.txt'>]>{SEGMENT}&a;", " "),
    ],
    ids=range(10),
)
def test_what_is_beyond_a_limit_is_refused_in_little_memory(tmp_path, name, start, filler):
    path = tmp_path / f"{name}.gz"
    path.write_bytes(gzip.compress((start + filler * (40_000_000 // len(filler))).encode(), 1))
    tracemalloc.start()
    with pytest.raises(UserError, match=r"line \d+: .*(over|at most) [\d,]+ "):
        list(read_segments(path, Side("de")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15_000_000


def test_the_limit_is_on_lines_and_not_on_files(tmp_path):
    assert read(tmp_path, "a", "a" * LONGEST_LINE + "\r\nb") == ["a" * LONGEST_LINE, "b"]
    assert read(tmp_path, "old-mac", "one line\r" * 300_000) == ["one line"] * 300_000
    on_one_line = as_tmx(EN * 5000, DE * 5000).replace("\n", "")
    assert len(on_one_line) > LONGEST_LINE
    assert read(tmp_path, "a.tmx", on_one_line) == DE * 5000


@given(st.lists(st.text(st.characters(exclude_categories=["Cs", "Cn"])).map(normalise), min_size=1))
def test_any_text_comes_out_of_tmx_and_xml_as_it_went_in(tmp_path_factory, lines):
    for write in (as_tmx, as_wmt_xml):
        assert read(tmp_path_factory.getbasetemp(), "any.xml", write(lines, lines)) == lines


@settings(max_examples=400)
@given(
    name=st.sampled_from([*BILINGUAL, "ref.sgm", "plain"]),
    edits=st.lists(
        st.tuples(
            st.integers(0, 900),
            st.integers(0, 30),
            st.binary(max_size=3)
            | st.sampled_from(
                [b"<seg>", b"</seg>", b"</tu>", b"<doc>", b"\t", b"\r", b"&", b"\xff\xfe"]
            ),
        ),
        max_size=4,
    ),
    compress=st.booleans(),
)
def test_a_mangled_file_is_read_or_refused_and_never_crashes(
    tmp_path_factory, name, edits, compress
):
    content = BILINGUAL.get(name, as_sgml(DE)).encode()
    content = gzip.compress(content, mtime=0) if compress else content
    for place, removed, inserted in edits:
        place %= len(content) + 1
        content = content[:place] + inserted + content[place + removed :]
    try:
        outcome = read(tmp_path_factory.getbasetemp(), name, content)
    except UserError as error:
        outcome = str(error)
    assert name in outcome if isinstance(outcome, str) else not any("\n" in x for x in outcome)


@pytest.mark.parametrize("name", BILINGUAL)
def test_every_command_and_a_config_read_the_format(tmp_path, text_model_folder, name):
    path, plain = tmp_path / name, write_lines(tmp_path / "plain", DE)
    path.write_text(BILINGUAL[name], encoding="utf-8")
    encode = ["text", "encode", text_model_folder, "--lang", "de", "-i"]
    assert wmt17(*encode, path).stdout == wmt17(*encode, plain).stdout != ""
    assert json.loads(wmt17("text", "stats", path, "--lang", "de", "--json").stdout)[0]["words"] > 9
    scores = json.loads(wmt17("score", plain, "--ref", path, "--lang", "de", "--json").stdout)
    assert scores[0]["bleu"] == pytest.approx(100)

    options = ["--in-domain", path, "--top", 3, "--out", tmp_path / "out", "--lang", "de"]
    assert wmt17("select", path, *options).exit_code == 0
    (chosen,) = (tmp_path / "out").glob("[!.]*")
    assert list(read_segments(chosen, Side("de"))) == [line for line in DE if line]

    (tmp_path / "valid.en-de.tsv").write_text("Good night\tGute Nacht\n")
    lines = ['languages = ["en", "de"]', "[data]", f'parallel = "{name}"']
    lines.append('valid = "valid.en-de.tsv"')
    config = tmp_path / "config.toml"
    config.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    loaded = load_config(config)
    gather(locate_sources(loaded, tmp_path), tmp_path / "work", loaded)
    for lang, expected in (("en", EN), ("de", DE)):
        assert lines_of(tmp_path / "work/corpus" / f"parallel.{lang}") == list(
            filter(None, expected)
        )


def test_a_hypothesis_in_wmts_xml_is_the_systems_output(tmp_path):
    assert read(tmp_path, "a.xml", as_wmt_xml(EN, DE), is_hypothesis=True) == ["system"] * 4


def tmx_of(*variants):
    inside = "".join(f"<tuv xml:lang='{code}'><seg>{text}</seg></tuv>" for code, text in variants)
    return f"<tmx><tu>{inside}</tu></tmx>"


@pytest.mark.parametrize(
    ("segment", "expected"),
    [
        ("Hi <ph>{0}</ph>, wait.<ph>&lt;br/&gt;</ph>Go.", "Hi {0}, wait. Go."),
        ("<bpt>&lt;li></bpt>one<ept>&lt;/li></ept><it>&lt;li></it>two", "one two"),
        ("(<bpt>{\\b </bpt>bold<ept>}</ept>), a<ut>&lt;i></ut>.NET", "(bold), a .NET"),
        ("one<ph x='1'/>two <hi><ph>%s</ph></hi>%", "one {1} two %s%"),
        (
            "Hi <ut>{0}</ut> <ph>&lt;mq:rxt val='%s'/></ph>, go<ph x='1' type='lb'/>on",
            "Hi {0} %s, go on",
        ),
        ("See<ph>&lt;img alt='<sub>a <ph>%d</ph> cat</sub>'></ph>here", "See a %d cat here"),
    ],
)
def test_an_inline_code_is_text_or_a_space(tmp_path, segment, expected):
    assert read(tmp_path, "a.tmx", tmx_of(("de", segment))) == [expected]


@pytest.mark.parametrize(
    ("lang", "codes", "expected"),
    [
        ("fr_CA", ["fr", "fr-CA"], "fr-CA"),
        ("fr", ["fr-CA", "fr-FR", "fr"], "fr"),
        ("fr", ["fr-CA", "fr-FR"], "fr-FR"),
        ("pt_BR", ["pt-PT", "pt"], "pt"),
        ("zh_CN", ["zh-Hant", "zh-Hans-CN"], "zh-Hans-CN"),
        ("deu", ["en", "DE-at"], "DE-at"),
        ("no", ["da", "nb-NO"], "nb-NO"),
    ],
)
def test_the_closest_language_is_taken(tmp_path, lang, codes, expected):
    assert read(tmp_path, "a.tmx", tmx_of(*zip(codes, codes, strict=True)), lang) == [expected]
    references = "".join(f"<ref lang='{code}'><seg id='1'>{code}</seg></ref>" for code in codes)
    assert read(tmp_path, "a.xml", f"<dataset><doc>{references}</doc></dataset>", lang) == [
        expected
    ]


def test_test_suites_are_left_out_as_sacrebleu_leaves_them(tmp_path):
    document = (
        "<doc id='d' origlang='en' {0}><src lang='en'><p><seg id='1'>{1}</seg></p></src>"
        "<ref lang='de' translator='A'><p><seg id='1'>{1}</seg></p></ref></doc>"
    )
    documents = [("", "news"), ("testsuite='gender'", "suite"), ("", "more news")]
    content = f"<dataset>{''.join(document.format(*each) for each in documents)}</dataset>"
    found = read(tmp_path, "a.xml", content)
    assert found == WMTXMLDataset._unwrap_wmt21_or_later(tmp_path / "a.xml")["ref:A"]
    assert found == ["news", "more news"]


@pytest.mark.parametrize(
    ("declared", "real", "text"),
    [
        ("ISO-8859-1", "latin-1", "Grüße"),
        ("ISO-8859-1", "cp1252", "„groß“"),
        ("Shift_JIS", "shift_jis", "日本語"),
        ("ISO-8859-1", "utf-8", "Grüße"),  # an editor saved it again
        ("UTF-8", "utf-16", "Grüße"),
    ],
)
def test_xml_is_read_in_the_encoding_that_it_declares_or_was_saved_in(
    tmp_path, declared, real, text
):
    content = f'<?xml version="1.0" encoding="{declared}"?>{tmx_of(("de", text))}'
    assert read(tmp_path, "a.tmx", content.encode(real)) == [text]


@pytest.mark.parametrize("suffix", ["mo", "de.ASS", "tar.gz", "docx", "pdf"])
def test_a_format_that_we_do_not_read_is_refused_by_name(tmp_path, text_model_folder, suffix):
    name = f"a.{suffix}"
    path = write_lines(tmp_path / name, ["text"])
    for command in ("encode", "decode"):
        result = wmt17("text", command, text_model_folder, "--lang", "de", "-i", path)
        assert re.search(f"{name}: we do not read .*TSV, CSV, JSONL, TMX", result.stderr)


def test_a_suffix_that_is_the_language_is_no_format(tmp_path):
    assert read(tmp_path, "train.tar", "Kuira.", "tar") == ["Kuira."]


def test_a_memory_loses_only_the_characters_that_xml_forbids(tmp_path, caplog):
    texts = ["E&#x1E;Mail", "one&#11;two\x0cthree", "&#x1f;a\x02&#x41;&#10;&#x1F600;&#32;&#xD;b"]
    units = "".join(f'<tu><tuv xml:lang="en"><seg>{text}</seg></tuv></tu>' for text in texts)
    (path := tmp_path / "a.tmx").write_text(f"<tmx><body>{units}</body></tmx>")
    assert list(read_segments(path, Side("en"), "utf-8")) == ["EMail", "one two three", "aA 😀 b"]
    assert "left out 5 control character(s)" in caplog.text
