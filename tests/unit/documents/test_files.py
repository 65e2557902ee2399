"""Documents as other programs save them, and their languages."""

import gzip

import pytest
from documents import opened, shouting, through
from support import DATA, needs_real_text

from wmt17_plugin import UserError
from wmt17_plugin.documents.files import FORMATS, document_format
from wmt17_plugin.translation.user_files import sides_of

TEXTS = {
    "markdown": "# A café\n\nIt is *very*\nopen.\n",
    "html": "<p>A café</p>\n<p>It is <i>very</i>\nopen.\n",
    "srt": "1\n00:00:01,000 --> 00:00:02,000\nA café that is\n<i>very</i> open.\n",
    "vtt": "WEBVTT\n\n00:01.000 --> 00:02.000\nA café that is\n<i>very</i> open.\n",
    "paragraphs": "A café that is\nvery open.\n",
}
PO = 'msgid ""\nmsgstr "Language: {}\\nContent-Type: text/plain; charset={}\\n"\n\nmsgid "{}"\nmsgstr ""\n'
XLIFF = (
    '<?xml version="1.0" encoding="{}"?><xliff><file source-language="{}" target-language="{}">'
    "<body><trans-unit><source>A café</source></trans-unit></body></file></xliff>"
)


@pytest.mark.parametrize("kind", TEXTS)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "cp1252"])
def test_a_file_comes_back_as_it_was_saved(kind, end, encoding):
    def saved(text):
        return ("\ufeff" * (encoding != "cp1252") + text.replace("\n", end)).encode(encoding)

    text = TEXTS[kind]
    assert through(saved(text), kind, str, "cp1252") == saved(text)
    assert through(saved(text), kind, shouting, "cp1252") == saved(through(text, kind, shouting))
    assert "CAFÉ" in through(text, kind, shouting)


def test_a_compressed_file_is_read():
    assert through(gzip.compress(b"\xef\xbb\xbfa"), "markdown", shouting) == b"\xef\xbb\xbfA"


@pytest.mark.parametrize(
    ("kind", "saved", "expected"),
    [
        ("html", b"<meta charset=latin1>caf\xe9", b"<meta charset=latin1>\xe4&#1078;"),
        ("html", b"<meta charset=latin1>cafe", b"<meta charset=latin1>&#228;&#1078;"),
        ("html", b"<html>cafe", b"<html>&#228;&#1078;"),
        ("html", b"<?xml encoding='latin1'?>caf\xe9", b"<?xml encoding='latin1'?>\xe4&#1078;"),
        ("html", b"<meta charset=utf-8>cafe", "<meta charset=utf-8>äж".encode()),
        ("html", "<meta charset=latin1>café".encode(), "<meta charset=latin1>äж".encode()),
    ],
)
def test_a_page_stays_readable_in_the_encoding_that_it_declares(kind, saved, expected):
    assert through(saved, kind, lambda _: "äж") == expected


def test_subtitles_become_utf_8_if_their_encoding_cannot_hold_the_translation():
    found = through(TEXTS["srt"].encode("cp1252"), "srt", lambda x: x + " ж", "cp1252")
    assert found.startswith(b"\xef\xbb\xbf")
    assert found.decode().endswith(" ж\n")


@pytest.mark.parametrize(
    ("kind", "text"),
    [("po", PO.format("de", "{}", "A café")), ("xliff", XLIFF.format("{}", "en", "de"))],
)
def test_a_bilingual_file_becomes_utf_8_and_says_so(kind, text):
    found = through(text.format("ISO-8859-1").encode("latin-1"), kind, shouting)
    assert found.decode() == through(text.format("UTF-8"), kind, shouting)
    assert "A CAFÉ" in found.decode()


def test_bytes_that_are_not_text_are_refused_with_their_line():
    with pytest.raises(UserError, match=r"line 3: not valid utf-8.*--encoding"):
        through(TEXTS["srt"].encode("cp1252"), "srt", shouting)


ENGLISH = "The file could not be opened, because there is not enough memory left for it."


@pytest.mark.parametrize(
    ("kind", "text", "model", "fits"),
    [
        ("xliff", XLIFF.format("UTF-8", "en-GB", "de-AT"), "en de", True),
        ("xliff", XLIFF.format("UTF-8", "en", "fr"), "src tgt", True),
        ("xliff", XLIFF.format("UTF-8", "en", "fr"), "en de", False),
        ("xliff", XLIFF.format("UTF-8", "fr", "de"), "en de", False),
        ("xliff", XLIFF.format("UTF-8", "de", "en"), "en de", False),
        ("xliff", XLIFF.format("UTF-8", "en", "pt-PT"), "en pt_BR", False),
        ("po", PO.format("de_DE@euro", "UTF-8", ENGLISH), "en de", True),
        ("po", PO.format("", "UTF-8", ENGLISH), "en de", True),
        ("po", PO.format("fr", "UTF-8", ENGLISH), "en de", False),
        ("po", PO.format("de", "UTF-8", ENGLISH), "de en", False),
        ("po", PO.format("de", "UTF-8", ENGLISH), "fr de", False),
    ],
)
def test_a_file_must_have_the_models_languages(kind, text, model, fits):
    sides = sides_of(*model.split())
    if fits:
        opened(text, kind).require_direction(*sides)
    else:
        with pytest.raises(UserError, match=f"does not fit {' and '.join(model.split())}"):
            opened(text, kind).require_direction(*sides)


@needs_real_text
def test_real_files_come_back_byte_for_byte():
    paths = sorted((DATA / "documents").iterdir())
    kinds = {each: name for name, each in FORMATS.items() if name != "xliff"}
    found = [(x.read_bytes(), kinds.get(document_format(x.name))) for x in paths]
    found = [each for each in found if each[1]]
    assert len(found) >= 8
    for data, kind in found:
        assert through(data, kind, str) == data
