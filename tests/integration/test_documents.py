"""Documents through the commands, with a real model."""

import re
import textwrap

import lxml.etree
import pytest
from documents import (
    as_html,
    emptied,
    html_structure,
    msgfmt_errors,
    needs_msgfmt,
    with_numbered_anchors,
)
from support import DATA, first_valid_lines, lines_of, needs_real_text, wmt17

from wmt17_plugin import Translator
from wmt17_plugin.adaptation.request import Request, read_texts

DOCUMENTS = DATA / "documents"


@pytest.fixture(scope="module")
def sources(demo_corpus):
    return first_valid_lines(demo_corpus, "en")


@pytest.fixture
def translate(model_folder, tmp_path):
    def run(name, text, *options):
        (tmp_path / name).write_text(text)
        result = wmt17("translate", model_folder, "-i", tmp_path / name, *options)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    return run


def test_wrapped_text_is_translated_as_if_unwrapped(translate, model_folder, sources):
    paragraphs = [" ".join(sources[n : n + 4]) for n in range(0, 20, 4)]
    wrapped = "\n\n".join(textwrap.fill(each, 30) for each in paragraphs)
    expected = Translator(model_folder).translate(paragraphs)
    for found in (translate("a.txt", wrapped, "--paragraphs"), translate("a.md", wrapped)):
        assert [" ".join(each.split()) for each in found.split("\n\n")] == expected


def test_a_catalogue_that_is_all_translated_says_so(translate, caplog):
    translate("done.po", 'msgid "A dog."\nmsgstr "Ein Hund."\n')
    assert "done.po has nothing that is still to be translated" in caplog.text


def test_the_format_is_the_suffixs_unless_it_is_given(translate, sources):
    fenced = f"```\n{sources[0]}\n```\n"
    assert (
        translate("a.md", fenced)
        == translate("a.txt", fenced, "--input-format", "markdown")
        == fenced
    )
    assert (
        translate("a.md", fenced, "--input-format", "text") == translate("a.txt", fenced) != fenced
    )


@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("a.srt", "1\n00:00:01,000 --> 00:00:02,000\nA dog.\n\nmore", [], "a.srt, line 5: "),
        ("a.po", 'msgid ""\nmsgstr "Language: fr\\n"', [], "into fr, which does not fit en and de"),
        ("a.md", "A dog.", ["--nbest", 2], "--input-format text"),
        ("a.docx", "A dog.", [], "we do not read .docx"),
        ("a.pdf", "A dog.", ["--paragraphs"], "we do not read .pdf"),
    ],
)
def test_a_refused_file_leaves_no_output(model_folder, tmp_path, name, text, options, message):
    (tmp_path / name).write_text(text)
    result = wmt17(
        "translate", model_folder, "-i", tmp_path / name, "-o", tmp_path / "out", *options
    )
    assert result.exit_code == 1
    assert message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == [name]


@needs_real_text
@pytest.mark.parametrize(
    "name", ["videojs.README.md", "mousepad.README.md", "okapi.324.html", "okapi.form.html"]
)
def test_a_real_page_keeps_its_structure(translate, name):
    def render(text):
        return with_numbered_anchors(as_html(text)) if name.endswith("md") else text

    source = (DOCUMENTS / name).read_text()
    found = translate(name, source)
    assert found != source
    assert sorted(html_structure(render(found))) == sorted(html_structure(render(source)))


@needs_real_text
def test_real_subtitles_keep_their_cues(translate):
    source = (DOCUMENTS / "elephantsdream.captions.vtt").read_text()
    found = translate("a.vtt", source)
    assert found != source
    assert re.findall(r"\n\n\d+\n.*-->.*\n(?=.)", found) == re.findall(
        r"\n\n\d+\n.*-->.*\n(?=.)", source
    )


@needs_real_text
@needs_msgfmt
def test_a_real_catalogue_passes_msgfmt_with_its_accelerators(translate):
    source = emptied(DOCUMENTS / "mousepad.de.po")
    found = translate("a.po", source)
    assert not msgfmt_errors(found)
    labels = re.findall(r'msgid "[A-Za-z ]*\b_[A-Z][^_"]*"\nmsgstr "(.*)"', found)
    assert len(labels) > 50
    assert all(len(re.findall(r"(?<!_)_[^\W_]", label)) == 1 for label in labels)


@needs_real_text
@pytest.mark.parametrize("name", ["okapi.SF-12-Test02.v12.xlf", "okapi.test01.v20.xlf"])
def test_real_xliff_gets_a_target_with_all_its_codes(translate, name):
    source = re.sub(r'"(es|fr)"', '"de"', (DOCUMENTS / name).read_text("utf-8-sig"))
    tree = lxml.etree.fromstring(
        translate(name, re.sub(r"(?s)<target.*?</target>", "", source)).encode()
    )
    units = [*tree.iter("{*}trans-unit", "{*}segment")]
    assert units
    for unit in units:
        source, target = (unit.find(f"{{*}}{side}") for side in ("source", "target"))
        assert "".join(target.itertext())
        assert {(x.tag, x.get("id")) for x in source} == {(x.tag, x.get("id")) for x in target}


def test_adapt_reads_a_catalogue_as_pairs_and_a_document_as_a_source(
    model_folder, demo_corpus, tmp_path
):
    english, german = (lines_of(demo_corpus / f"valid.{lang}")[:8] for lang in ("en", "de"))
    entries = (f'msgid "{a}"\nmsgstr "{b}"\n\n' for a, b in zip(english, german, strict=True))
    (catalogue := tmp_path / "de.po").write_text("".join(entries))
    (guide := tmp_path / "guide.md").write_text(
        "# A *dog*\n\nThe [man](a)\nsees `it`.\n\n    code\n"
    )
    texts = read_texts(Request(model_folder, tmp_path / "new", [catalogue, guide], [catalogue]))
    assert [each.sides for each in texts.training] == [
        [english, german],
        [["A dog", "The man sees it."]],
    ]
    sources = ("--source", catalogue, "--target", catalogue, "--source", guide)
    result = wmt17("adapt", model_folder, *sources, "--out", tmp_path / "new")
    assert result.exit_code == 0, result.stderr
    assert wmt17("translate", tmp_path / "new", "-i", guide).stdout.endswith("\n\n    code\n")


def test_a_config_reads_them_too(demo_corpus, tmp_path):
    english, german = (lines_of(demo_corpus / f"train.{lang}")[:1500] for lang in ("en", "de"))
    units = (
        f"<trans-unit><source>{a}</source><target>{b}</target></trans-unit>"
        for a, b in zip(english, german, strict=True)
    )
    (tmp_path / "memory.xlf").write_text(
        f'<xliff><file source-language="en" target-language="de">{"".join(units)}</file></xliff>'
    )
    (tmp_path / "guide.html").write_text("".join(f"<p>{line}" for line in german[:20]))
    (config := tmp_path / "mine.toml").write_text(
        'version = 1\nlanguages = ["de", "en"]\ndirections = ["en-de"]\n[text]\nmerges = 300\n'
        '[data]\nparallel = ["memory.xlf"]\nmonolingual.de = ["guide.html"]\n'
    )
    result = wmt17("run", config, "--work", tmp_path / "work", "--until", "prepare")
    assert result.exit_code == 0, result.stderr
    kept = list(
        zip(*(lines_of(tmp_path / f"work/corpus/parallel.{x}") for x in ("en", "de")), strict=True)
    )
    assert len(kept) > 500
    assert set(kept) <= set(zip(english, german, strict=True))
