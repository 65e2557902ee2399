"""Several rounds of `wmt17 back-translate`, and what each leaves out."""

import json
import shlex
import tarfile

import pytest
from support import ROOT, fairseq, lines_of, wmt17, write_lines

from wmt17_plugin.back_translation.out_folder import CONTENTS, DataBin
from wmt17_plugin.corpus.pairs import clean_pairs, encode_pairs
from wmt17_plugin.errors import UserError

QUICK = ("--max-epoch=50", "--save-interval=50", "--disable-validation", "--num-workers=0")


def back_translate(text, checkpoint, data_bin, out, *more):
    reads = text.suffix[1:]
    model = ("--path", checkpoint, "-s", reads, "-t", {"en": "de", "de": "en"}[reads])
    result = wmt17("back-translate", text, *model, "--data-bin", data_bin, "--out", out, *more)
    assert result.exit_code == 0, result.output
    return result


def pairs_trained_on(line):
    """The sources and targets that the printed line's task loads."""
    from fairseq import options, tasks
    from fairseq.dataclass.utils import convert_namespace_to_omegaconf

    parsed = options.parse_args_and_arch(options.get_training_parser(), shlex.split(line)[1:])
    task = tasks.setup_task(convert_namespace_to_omegaconf(parsed).task)
    task.load_dataset("train", combine=True)
    rows = (task.dataset("train")[n] for n in range(len(task.dataset("train"))))
    return [(task.src_dict.string(x["source"]), task.tgt_dict.string(x["target"])) for x in rows]


@pytest.mark.full
def test_three_alternating_rounds_never_train_on_machine_output_as_the_target(
    small_bin, small_transformer, tmp_path
):
    checkpoint, data_bin = small_transformer, small_bin
    for number, lang in enumerate(("en", "de", "en"), 1):
        real, out = lines_of(small_bin.parent / f"text.{lang}"), tmp_path / f"round{number}"
        text = write_lines(tmp_path / f"mono.{lang}", real[number:])
        result = back_translate(text, checkpoint, data_bin, out, "--tag", "--keep-all")
        pairs = pairs_trained_on(result.stdout)
        assert [target for _, target in pairs] == real + real[number:]
        assert (f"train1 of {data_bin} is left out" in result.stderr) == (number > 1)
        fairseq("train", *shlex.split(result.stdout)[1:], *QUICK)
        checkpoint, data_bin = out / "checkpoints" / "checkpoint_last.pt", out / "data-bin"


def test_forward_translations_train_a_student_and_are_never_a_rounds_target(
    small_bin, small_transformer, tmp_path
):
    """That model has learnt the text by heart."""
    sources, targets = (lines_of(small_bin.parent / f"text.{lang}")[:5] for lang in ("en", "de"))
    text, out = write_lines(tmp_path / "mono.en", [*sources, ""]), tmp_path / "out"
    given = (text, "--path", small_transformer, "-s", "en", "-t", "de", "--data-bin", small_bin)
    result = wmt17("forward-translate", *given, "--out", out, "--tag")
    assert result.exit_code == 0, result.output
    assert "Kept 5 pairs of 6 lines (1 empty)" in result.stderr
    assert lines_of(out / "synthetic.en") == [f"<s> {line}" for line in sources]
    assert pairs_trained_on(result.stdout) == list(zip(sources, targets, strict=True))
    fairseq("train", *shlex.split(result.stdout)[1:], "--max-epoch=1", "--num-workers=0")
    assert wmt17("forward-translate", *given, "--out", out, "--tag").stdout == result.stdout
    assert "has the pairs for en-de" in wmt17("back-translate", *given, "--out", out).stderr
    assert DataBin(out / "data-bin", "en", "de").left_out == ["train"]


@pytest.fixture
def add_part(small_bin, tmp_path):
    """Extends a data-bin as a back-translation would, with `count` pairs."""

    def add(data_bin, src, tgt, count):
        out, new = tmp_path / f"bin{count}", tmp_path / f"new{count}"
        for lang in (src, tgt):
            write_lines(new / f"text.{lang}", lines_of(small_bin.parent / f"text.{lang}")[:count])
        given = (
            "--srcdict",
            small_bin / f"dict.{src}.txt",
            "--tgtdict",
            small_bin / f"dict.{tgt}.txt",
        )
        fairseq(
            "preprocess",
            "-s",
            src,
            "-t",
            tgt,
            *given,
            "--trainpref",
            new / "text",
            "--destdir",
            new,
        )
        written = DataBin(data_bin, src, tgt).extend(new, out)
        record = {"format_version": 2, "contents": [], "machine_output": written}
        (out / CONTENTS).write_text(json.dumps(record))
        return out

    return add


def test_only_the_parts_of_the_other_direction_are_left_out(add_part, small_bin):
    twice = add_part(add_part(small_bin, "de", "en", 1), "de", "en", 2)
    assert DataBin(twice, "de", "en").size == 12 + 1 + 2
    assert DataBin(twice, "en", "de").left_out == ["train1", "train2"]
    turned = DataBin(add_part(twice, "en", "de", 4), "en", "de")
    assert (turned.size, turned.machine_output()) == (12 + 4, {"train1": "en"})


def test_a_data_bin_of_version_1_shows_its_machine_output_by_its_files(add_part, small_bin):
    users = add_part(small_bin, "de", "en", 1)  # whose train1 is real, as it has no record
    (users / CONTENTS).unlink()
    ours = add_part(users, "de", "en", 2)
    (ours / CONTENTS).write_text(json.dumps({"format_version": 1, "contents": []}))
    assert DataBin(ours, "en", "de").left_out == ["train2"]
    shard = add_part(users, "de", "en", 3).rename(ours / "P+M1")
    (shard / CONTENTS).unlink()
    assert DataBin(shard, "en", "de").left_out == ["train2"]


def test_so_does_the_data_bin_of_a_run(tmp_path):
    with tarfile.open(ROOT / "tests/promises/stored/v5.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    folder = tmp_path / "work/data-bin/de-en/P+M"
    assert [DataBin(folder, *x).left_out for x in (("de", "en"), ("en", "de"))] == [[], ["train1"]]


def test_fairseq_trains_on_both_parts_without_upsample_primary(add_part, small_bin, train):
    flags = ("-s", "de", "-t", "en", "--max-epoch=1", "--log-format=json", "--batch-size=99")
    assert '"train_bsz": "15"' in train(*flags, data=add_part(small_bin, "de", "en", 3)).stdout


REAL = ["a b", "c 1987", "d\te", "", "f", "g", "h " * 9]
WRITTEN = ["A B", "C 1978", "D " * 7, "", "", "A B C D E F G H I", "H"]


def cleaned(folder, written=WRITTEN, real=REAL, **options):
    for lang, lines in {"de": written, "en": real}.items():
        write_lines(folder / f"text.{lang}", lines)
        write_lines(folder / f"dict.{lang}.txt", ["a 1"])
    out = folder / "out"
    clean_pairs(folder / "text", ("de", "en"), folder, out, 8, False, 1, False, False, 1, **options)
    return lines_of(out / "synthetic.en"), [x.split("\t") for x in lines_of(out / "dropped.tsv")]


def test_what_is_left_out_can_be_read_with_its_reason(tmp_path):
    kept, (header, *dropped) = cleaned(tmp_path)
    assert (kept, header) == (["a b"], ["reason", "line", "de", "en"])
    assert dropped[:2] == [
        ["other_numbers", "2", "C 1978", "c 1987"],
        ["loop", "3", "D D D D D D D", "d e"],
    ]
    assert [row[0] for row in dropped[2:]] == ["empty", "empty_translation", *["too_long"] * 2]


def test_keep_all_judges_no_translation_that_can_be_trained_on(tmp_path):
    kept, (_, *dropped) = cleaned(tmp_path, keep_all_up_to=20)
    assert kept == [*REAL[:3], "g"]
    assert [row[0] for row in dropped] == ["empty", "empty_translation", "too_long"]


def test_a_model_that_only_loops_is_named_as_the_cause(text_model_folder, tmp_path):
    with pytest.raises(UserError, match=r"\(2 loop\)\. The model .* only repeats itself"):
        cleaned(tmp_path, ["der " * 90] * 2, ["the man", "the dog"])
    with pytest.raises(UserError, match=r"\(2 loop\)\. The model .* only repeats itself"):
        encode_pairs(
            *([tmp_path / "text"], ("de", "en"), text_model_folder, tmp_path / "x", 80, False),
            back_translated=True,
        )
