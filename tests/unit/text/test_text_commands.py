import json
import subprocess

import pytest
from support import BIN, installed, lines_of, wmt17, write_lines

from wmt17_plugin.io.streaming import CHUNK_SIZE


def test_learn_encode_and_decode_keep_every_line_in_its_place(tmp_path, demo_corpus):
    model = tmp_path / "model"
    corpora = [
        x for lang in ("en", "de") for x in ("--corpus", lang, demo_corpus / f"valid.{lang}")
    ]
    assert wmt17("text", "learn", *corpora, "--merges", 100, "--out", model).exit_code == 0
    encoded = wmt17("text", "encode", model, "--lang", "de", stdin="Hallo, Welt.\n\n  \nTschüs.")
    decoded = wmt17("text", "decode", model, "--lang", "de", stdin=encoded.stdout)
    assert "@@ " in encoded.stdout
    assert decoded.stdout == "Hallo, Welt.\n\n\nTschüs.\n"


def test_workers_change_nothing(tmp_path, demo_corpus, text_model_folder):
    for workers in (1, 3):
        arguments = ["-i", demo_corpus / "mono.de", "-o", tmp_path / str(workers)]
        wmt17("text", "encode", text_model_folder, "--lang", "de", "--workers", workers, *arguments)
    assert len(lines_of(tmp_path / "1")) > CHUNK_SIZE
    assert lines_of(tmp_path / "1") == lines_of(tmp_path / "3")


def test_a_failed_encode_leaves_the_old_output(tmp_path, text_model_folder):
    (tmp_path / "in").write_bytes(b"fine\nGr\xfc\xdfe\n")
    output = write_lines(tmp_path / "out", ["old"])
    arguments = ["--lang", "de", "-i", tmp_path / "in", "-o", output]
    result = wmt17("text", "encode", text_model_folder, *arguments)
    assert result.exit_code == 1
    assert "line 2" in result.stderr
    assert lines_of(output) == ["old"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]


def test_output_to_a_redirected_stdout_keeps_what_the_file_held(tmp_path, text_model_folder):
    log = write_lines(tmp_path / "log", ["before"])
    command = [BIN / "wmt17", "text", "decode", text_model_folder, "--lang=de", "-o", "/dev/stdout"]
    with log.open("a") as stream:
        subprocess.run(command, input=b"af@@ ter\n", stdout=stream, check=True)
    assert lines_of(log) == ["before", "after"]


def test_learn_never_replaces_a_folder_of_other_files(tmp_path):
    corpus = write_lines(tmp_path / "corpus.en", ["some text"])
    result = wmt17("text", "learn", "--corpus", "en", corpus, "--merges", 1, "--out", tmp_path)
    assert result.exit_code == 1
    assert corpus.exists()


@pytest.mark.parametrize("command", ["encode", "decode"])
def test_an_unknown_language_is_refused_with_the_known_ones(text_model_folder, command):
    result = wmt17("text", command, text_model_folder, "--lang", "fr", stdin="")
    assert result.exit_code == 1
    assert "en or de" in result.stderr


def test_stats_count_moses_tokens(tmp_path):
    path = write_lines(tmp_path / "text", ["A dog, a cat.", "A dog."])
    (row,) = json.loads(wmt17("text", "stats", path, "--lang", "en", "--json").stdout)
    assert row == {
        "file": str(path),
        "sentences": 2,
        "words": 9,
        "vocabulary": 6,
        "mean_length": 4.5,
    }


def test_no_command_imports_torch_or_fairseq_to_start():
    code = (
        "import sys; from wmt17_plugin.cli.main import COMMANDS, wmt17\n"
        "assert all(wmt17.get_command(None, name) for name in COMMANDS)\n"
        "print({'torch', 'fairseq'} & set(sys.modules))"
    )
    assert installed("python", "-c", code).stdout == "set()\n"


def test_a_blank_line_is_no_sentence(tmp_path):
    text = write_lines(tmp_path / "text", ["Ein Haus.", "", " "])
    (row,) = json.loads(wmt17("text", "stats", text, "--lang", "de", "--json").stdout)
    assert (row["sentences"], row["mean_length"]) == (1, 3)


def test_subwords_are_decoded_though_they_are_longer_than_a_raw_line_may_be(text_model_folder):
    result = wmt17("text", "decode", text_model_folder, "--lang", "de", stdin="a@@ " * 999_000)
    assert result.stdout == "a" * 999_000 + "\n"
