"""Catalogues are judged by gettext's own msgfmt, and read back by Babel."""

import io
import re

import pytest
from babel.messages.pofile import read_po
from documents import msgfmt_errors, needs_msgfmt, on_text, opened, shouting, through

from wmt17_plugin import UserError
from wmt17_plugin.languages.codes import Side

HEADER = """\
msgid ""
msgstr ""
"Language: de\\n"
"Content-Type: text/plain; charset=UTF-8\\n"
"Plural-Forms: nplurals=2; plural=(n != 1);\\n"

"""
CATALOGUE = (
    HEADER
    + """\
msgid   "_Done"
msgstr "_Fer"
       "tig"

#, fuzzy
msgid "A draft"
msgstr "Ein Entwurf"

#, fuzzy
#~ msgid "Gone"
#~ msgstr ""

#: a.c:1
#| msgid "Earlier"
msgctxt "menu"
msgid "Say \\"it\\"\\nnow\\a\\n"
msgstr ""

#, c-format
msgid "One file"
msgid_plural "%d files"
msgstr[0] ""
msgstr[1] "%d Dateien"
"""
)


def translation_of(message, translate, flag="", others=""):
    text = f'{HEADER}{others}#, {flag}\nmsgid "{message}"\nmsgstr ""\n'
    return read_po(io.StringIO(through(text, "po", translate)))[message].string


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_only_what_is_empty_is_filled_in_and_marked(end):
    expected = (
        CATALOGUE.replace("#| msgid", "#, fuzzy\n#| msgid")
        .replace('\\n"\nmsgstr ""\n', '\\n"\nmsgstr ""\n"SAY \\"IT\\"\\n"\n"NOW\\007\\n"\n')
        .replace("#, c-format", "#, fuzzy, c-format")
        .replace('[0] ""', '[0] "ONE FILE"')
    )
    assert through(CATALOGUE.replace("\n", end), "po", shouting) == expected.replace("\n", end)


def test_its_pairs_are_those_that_a_translator_has_accepted():
    catalogue = opened(CATALOGUE, "po")
    sources, targets = (
        catalogue.lines(Side(a, other_lang=b)) for a, b in [["en", "de"], ["de", "en"]]
    )
    pairs = [pair for pair in zip(sources, targets, strict=True) if pair[1]]
    assert pairs == [("Done", "Fertig"), ("%d files", "%d Dateien")]


@pytest.mark.parametrize(
    ("message", "read", "answer", "expected"),
    [
        ("Save _As", "Save As", "Speichern als", "Speichern _als"),
        ("E&xit", "Exit", "Beenden", "&Beenden"),
        ("_Save %s", "Save %s", "%s ablegen", "%s _ablegen"),
        ("&Find and go", "Find and go", "Suchen & finden", "Suchen && &finden"),
        ("_Open", "Open", "打开", "_打开"),
        ("Pre_ferences", "Preferences", "Vorlieben", "_Vorlieben"),
        ("Call AT&T", "Call AT&T", "Ruf AT&T an", "Ruf AT&T an"),
        ("Tom &amp; me", "Tom &amp; me", "Tom &amp; ich", "Tom &amp; ich"),
        ("Bad file_name", "Bad file_name", "Falscher file_name", "Falscher file_name"),
    ],
)
def test_an_accelerator_moves_to_a_letter_of_the_translation(message, read, answer, expected):
    assert translation_of(message, {read: answer}.get) == expected


def test_an_underscore_in_a_lowercase_word_is_an_accelerator_if_the_catalogue_has_the_word():
    others = 'msgid "Numbers"\nmsgstr "Zahlen"\n\n'
    assert translation_of("No nu_mbers", {"No numbers": "Nichts"}.get, others=others) == "_Nichts"


def test_variables_change_places_only_where_the_format_can_number_them():
    def translate(line):
        return "%2$d von %1$s" if "%" in line else line.upper()

    assert translation_of("%s has %d", translate, "c-format") == "%2$d von %1$s"
    assert translation_of("%s has %d", translate, "python-format") == "%s HAS %d"


FORMATTED = [
    ("c-format", "Copied % d of %-5.*lu at 100%% in %m to %<PRIuMAX>\\n"),
    ("python-format", "%(a)s has %(b)d"),
    ("python-brace-format", "{a} has {b}"),
    ("qt-format", "%1 has %2"),
    ("kde-kuit-format", "<b>%1</b> has it"),
    ("sh-format", "$HOME has ${A}"),
    ("java-format", "{0} has {1}"),
    ("no-c-format", "\\nIt is 5% done"),
]


@needs_msgfmt
@pytest.mark.parametrize(
    "translate",
    [
        *(shouting, str.upper, str.strip, lambda _: "", lambda line: line[::-1]),
        *(
            on_text(lambda text, x=x: text + x)
            for x in ("%", " %s", "{", "'", "$B", '"\\', "%3", " <")
        ),
    ],
)
def test_msgfmt_accepts_whatever_the_model_writes(translate):
    text = HEADER + "".join(f'#, {flag}\nmsgid "{x}"\nmsgstr ""\n\n' for flag, x in FORMATTED)
    assert not msgfmt_errors(text)
    found = through(text, "po", translate)
    assert not msgfmt_errors(found)
    assert all(
        message.string and message.fuzzy for message in list(read_po(io.StringIO(found)))[1:]
    )


@needs_msgfmt
@pytest.mark.parametrize(
    ("header", "forms"),
    [
        ("", ["ÖNE FILE", "%d FILES"]),
        (
            re.sub(r"de|(?<=charset=)UTF-8", "", HEADER.replace("=2", "=INTEGER")).replace(
                "t=", "t=CHARSET"
            ),
            ["ÖNE FILE", "%d FILES"],
        ),
        (re.sub('"Plural.*\n', "", HEADER.replace("de", "ru")), ["%d FILES"] * 3),
        (re.sub('"Plural.*\n', "", HEADER.replace("de", "ja")), ["%d FILES"]),
    ],
)
def test_a_template_gets_the_header_and_the_plural_forms_of_its_language(header, forms):
    entry = '#, c-format\nmsgid "One file"\nmsgid_plural "%d files"\nmsgstr[0] ""\nmsgstr[1] ""\n'
    found = through(header + entry, "po", lambda line: shouting(line).replace("O", "Ö"))
    assert not msgfmt_errors(found)
    assert re.findall(r'msgstr\[\d\] "(.*)"', found) == forms
    assert re.search(r"Language: (de|ru|ja)", found)


@pytest.mark.parametrize(
    "entry",
    [
        'msgid "a\nmsgstr ""',
        'msgid "a"\n\nmsgid "b"\nmsgstr ""',
        'msgid "a"',
        "Some text",
        'msgid "\\q"',
    ],
)
def test_a_broken_entry_is_refused_with_its_line(entry):
    with pytest.raises(UserError, match="line 7: "):
        through(HEADER + entry, "po", shouting)
