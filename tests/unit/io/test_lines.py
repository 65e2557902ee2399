import bz2
import gzip
import lzma

import pytest
from backports import zstd

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.lines import normalise, read_aligned, read_lines, zip_aligned

CLEAN = "Grüße.\n\nBZh9 € 5\n"


def read(tmp_path, content, **options):
    path = tmp_path / "file"
    path.write_bytes(content)
    return list(read_lines(path, **options))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        b"\xfe\xff" + CLEAN.encode("utf-16-be"),
        CLEAN.encode("utf-32"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.rstrip("\n").encode(),
        gzip.compress(CLEAN.encode("utf-16"), mtime=0),
        lzma.compress(CLEAN.encode()),
        bz2.compress(CLEAN.encode()),
        zstd.compress(CLEAN.encode()),
    ],
    ids=["bom", "utf16", "utf16be", "utf32", "crlf", "cr", "no-end", "gz", "xz", "bz2", "zst"],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, content):
    assert read(tmp_path, content) == ["Grüße.", "", "BZh9 € 5"]


def test_compression_is_known_by_content_whatever_the_name_says(tmp_path):
    for content in (b"text\n", lzma.compress(b"text\n")):
        (tmp_path / "a.gz").write_bytes(content)
        assert list(read_lines(tmp_path / "a.gz")) == ["text"]


def test_only_line_feeds_end_lines(tmp_path):
    lines = read(tmp_path, "red\rdoor\na\u2028b\x85c\x0cd\nnul\x00here\n".encode())
    assert list(map(normalise, lines)) == ["red door", "a b c d", "nul here"]


def test_a_stray_nul_in_the_first_line_is_text(tmp_path):
    assert read(tmp_path, b"nul\0here\n") == ["nul\0here"]


def test_another_encoding_is_refused_with_its_line_and_read_on_request(tmp_path):
    content = "plain\nGrüße\n".encode("cp1252")
    with pytest.raises(UserError, match=r"line 2.*--encoding"):
        read(tmp_path, content)
    assert read(tmp_path, content, encoding="cp1252") == ["plain", "Grüße"]


@pytest.mark.parametrize("text", ["plain text\n", "Привет\nмир\n", "\nplain\n"])
def test_utf16_without_a_mark_is_refused_and_read_on_request(tmp_path, text):
    with pytest.raises(UserError, match="utf-16-le"):
        read(tmp_path, text.encode("utf-16-le"))
    assert read(tmp_path, text.encode("utf-16-le"), encoding="utf-16-le") == text.splitlines()


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress, bz2.compress, zstd.compress])
def test_a_truncated_archive_is_refused(tmp_path, compress):
    with pytest.raises(UserError, match="cut short"):
        read(tmp_path, compress(CLEAN.encode() * 100)[:-12])


def test_files_of_different_lengths_are_refused_with_both_counts(tmp_path):
    (tmp_path / "a").write_text("x\n" * 100)
    (tmp_path / "b").write_text("x\n" * 99)
    with pytest.raises(UserError, match=r"a has 100 lines.*b has 99 lines"):
        list(read_aligned([tmp_path / "a", tmp_path / "b"]))


def test_normalising_composes_and_keeps_format_characters():
    assert normalise(" Tu\u0308r\ta\u00a0 b\u00adc\u200b ") == "Tür a b\u00adc\u200b"


def test_aligned_texts_that_can_be_read_only_once_are_counted_to_their_ends():
    texts = [("same", iter("abc")), (None, iter("abcde")), ("reference", iter("abc"))]
    with pytest.raises(UserError, match="standard input has 5 lines, but reference has 3 lines"):
        list(zip_aligned(texts))
