"""`wmt17 back-translate`, against fairseq's own commands."""

import gzip
import json
import os
import re
import shlex
import shutil
import signal
import subprocess

import pytest
import torch
from recipe_runs import wait_until
from support import BIN, fairseq, installed, lines_of, overriding, results_of, wmt17, write_lines

from wmt17_plugin.back_translation.out_folder import DataBin, OutFolder
from wmt17_plugin.corpus.pairs import choose_tag
from wmt17_plugin.io.storage import file_digest

SHORT = ["--max-len-a", 0, "--max-len-b", 6]
PLUGIN = """
from pathlib import Path
from fairseq.models import register_model_architecture
from fairseq.models.transformer import base_architecture
from fairseq.tasks import register_task
from fairseq.tasks.translation import TranslationTask

register_model_architecture("transformer", "their_transformer")(base_architecture)

@register_task("their_task")
class TheirTask(TranslationTask):
    @staticmethod
    def add_args(parser):
        from fairseq.dataclass.utils import gen_parser_from_dataclass
        from fairseq.tasks.translation import TranslationConfig
        gen_parser_from_dataclass(parser, TranslationConfig())
        parser.add_argument("--their-word")

    def inference_step(self, *args, **kwargs):
        word = self.tgt_dict.index(Path(self.cfg.their_word).read_text().strip())
        beams = super().inference_step(*args, **kwargs)
        for beam in beams:
            beam[0]["tokens"][:-1] = word
        return beams
"""


@pytest.fixture
def english(small_bin):
    return lines_of(small_bin.parent / "text.en")


@pytest.fixture
def arguments(small_bin, small_transformer, english, tmp_path):
    """Those of a plain run, with `more` in place of some."""
    write_lines(tmp_path / "mono", english)

    def given(*more, files=(tmp_path / "mono",), out=tmp_path / "out"):
        model = ["--path", small_transformer, "--data-bin", small_bin, "-s", "en", "-t", "de"]
        return overriding(["back-translate", *files, *model, "--out", out], *more)

    return given


def succeed(arguments):
    result = wmt17(*arguments)
    assert result.exit_code == 0, result.output
    return result


def contents(folder):
    """Of the results, or of a user's data-bin."""
    paths = [*folder.glob("*"), *folder.glob("data-bin/**/*")]
    return {str(p.relative_to(folder)): file_digest(p) for p in paths if p.is_file()}


def edited(checkpoint, out, **options):
    state = torch.load(checkpoint, weights_only=False)
    vars(state["cfg"]["model"]).update(options)
    torch.save(state, out)
    return out


def train_with(line, epochs=1):
    """The sizes of the training parts that the printed line loads, and of its first epoch."""
    command, *words = shlex.split(line)
    assert command == "fairseq-train"
    one_batch = ["--batch-size=9999", "--required-batch-size-multiple=1", "--max-tokens=999999"]
    output = fairseq("train", *words, *one_batch, "--log-format=json", f"--max-epoch={epochs}")
    parts = re.findall(r" train\d* de-en (\d+) examples", output.stdout)
    return [*map(int, parts)], float(re.search(r'"train_bsz": "(.*?)"', output.stdout)[1])


def test_the_pairs_are_fairseq_generates_and_the_printed_line_trains_on_both_parts(
    arguments, english, small_bin, small_transformer, tmp_path
):
    odd = f"\ufeff{english[0]}\t\u2028 <pad> "
    unfit = ["", " ", "word " * 251, "one\rtwo"]
    first, second = tmp_path / "first.txt", tmp_path / "second.gz"
    first.write_bytes("\r\n".join([*english[:5], *unfit, odd, ""]).encode("utf-8-sig"))
    second.write_bytes(gzip.compress("\n".join(english[5:]).encode()))
    before, out = contents(small_bin), tmp_path / "out"
    command = arguments("--tag", "--precision=fp32", "--beam=2", files=(first, second))
    result = succeed(command)

    real = [*english[:5], odd, *english[5:]]
    assert (out / "synthetic.en").read_bytes() == "".join(f"{line}\n" for line in real).encode()
    ours = lines_of(out / "synthetic.de")
    flags = ["--beam=2", "--max-len-a=2", "--max-len-b=10", "--unkpen=1000"]
    stock = results_of(fairseq("generate", small_bin, "--path", small_transformer, *flags).stdout)
    assert ours[:5] + ours[6:] == [f"<s> {line}" for (line,) in stock]
    assert len(set(ours)) >= 10
    assert "Kept 13 pairs of 17 lines (2 empty, 1 line break, 1 too long)" in result.stderr
    assert json.loads((out / "counts.json").read_text())["dropped"]["too_long"] == 1
    assert contents(small_bin) == before
    assert "--encoder-embed-dim=32" in result.stdout
    assert train_with(result.stdout) == ([12, 13], 25)

    written = contents(out)
    again = succeed(command)
    assert ("starting" in again.stderr, again.stdout, contents(out)) == (
        False,
        result.stdout,
        written,
    )


@pytest.mark.parametrize(
    ("more", "reason"),
    [
        (["-s", "de", "-t", "en"], "translates en into de, not de into en"),
        (["-t", "fr"], "has no dict.fr.txt"),
        (["--model", "folder"], "either --model"),
        (["--sampling-topk", 3], "needs --sampling"),
        (["--detach"], "need --engine slurm"),
        (["--tag", "--tag-text", "<BT>"], "cannot spell the tag <BT>"),
        (["--user-dir", "missing"], "There is no plugin"),
        (["--", "--lenpenn", 2], "rejects the flags after --: unrecognized arguments: --lenpenn"),
        (["--", "--remove-bpe"], "has --remove-bpe, which would work against"),
        (["--", "--nbest", 2], "one translation"),
        (["--", "--num-shards=2"], "--jobs"),
        (["--", "--model-overrides", "{precision"], "Write it like"),
        (["--precision", "int8", "--", "--fp16"], "--fp16 chooses the precision"),
        (["--", "more.txt"], "Put the files before --"),
        (["--", "-"], "Put the files before --"),
        (["--", "--lenpen '2"], "must close its quotes"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(arguments, tmp_path, more, reason):
    result = wmt17(*arguments(*more))
    assert (result.exit_code, (tmp_path / "out").exists()) == (1, False)
    assert reason in result.stderr


def test_dictionaries_of_another_size_are_refused(arguments, small_bin, tmp_path):
    other = shutil.copytree(small_bin, tmp_path / "other")
    write_lines(other / "dict.de.txt", lines_of(other / "dict.de.txt")[:-8])
    result = wmt17(*arguments("--data-bin", other))
    assert (result.exit_code, (tmp_path / "out").exists()) == (1, False)
    assert "dict.de.txt" in result.stderr


@pytest.mark.parametrize("mark", ["▁{}", "{}@@"])
def test_text_without_the_dictionarys_marks_is_refused_in_any_file(
    arguments, small_bin, tmp_path, mark
):
    marked = shutil.copytree(small_bin, tmp_path / "marked")
    words = [line.split()[0] for line in lines_of(marked / "dict.en.txt")]
    write_lines(marked / "dict.en.txt", (f"{mark.format(word)} 1" for word in words))
    unknown = write_lines(tmp_path / "unknown", [f"{mark.format('never')} seen before"])
    result = wmt17(*arguments("--data-bin", marked, files=(unknown, tmp_path / "mono")))
    assert (result.exit_code, (tmp_path / "out").exists()) == (1, False)
    assert f"{tmp_path / 'mono'} has no subword marks" in result.stderr


@pytest.mark.parametrize("own", ["synthetic.de", "counts.json", "work/notes", "data-bin/train.bin"])
def test_a_users_own_files_are_not_replaced(arguments, tmp_path, own):
    path = write_lines(tmp_path / "out" / own, ["mine"])
    result = wmt17(*arguments())
    assert (result.exit_code, lines_of(path)) == (1, ["mine"])
    assert "we did not write it" in result.stderr


def test_another_directions_pairs_are_not_replaced(arguments, tmp_path):
    for name in (".wmt17-lock", "settings/sample.en-de.sh"):
        write_lines(tmp_path / "out/work" / name, [])
    assert "has the pairs for en-de" in wmt17(*arguments()).stderr


def test_their_data_bin_is_no_place_for_the_output(arguments, small_bin, tmp_path):
    user_bin = shutil.copytree(small_bin, tmp_path / "data-bin")
    before = contents(user_bin)
    for out in (user_bin, user_bin / "synthetic", tmp_path):
        assert wmt17(*arguments("--data-bin", user_bin, out=out)).exit_code == 1
    assert (contents(user_bin), len(list(user_bin.iterdir()))) == (before, len(before))


def test_the_new_part_follows_the_last_one_that_fairseq_would_read(small_bin, tmp_path):
    user_bin, new = shutil.copytree(small_bin, tmp_path / "user_bin"), tmp_path / "new"
    for path in small_bin.glob("train.*"):
        shutil.copy(path, user_bin / path.name.replace("train.en-de", "train1.de-en"))
        shutil.copy(path, user_bin / path.name.replace("train", "train3"))  # after a gap
    write_lines(new / "train.de-en.de.idx", [])
    DataBin(user_bin, "de", "en").extend(new, tmp_path / "out")
    splits = {path.name.partition(".")[0] for path in (tmp_path / "out").iterdir()}
    assert splits == {"dict", "test", "valid", "train", "train1", "train2"}
    assert DataBin(user_bin, "de", "en").size == 24


def test_old_results_go_as_a_whole_when_new_ones_come(small_bin, tmp_path):
    out = OutFolder(tmp_path / "out", ("de", "en"))
    for run, user_bin in enumerate((small_bin, None)):
        pairs = tmp_path / f"pairs{run}"
        for name in ("synthetic.de", "synthetic.en", "dropped.tsv"):
            write_lines(pairs / name, [run])
        write_lines(pairs / "counts.json", ['{"format_version": 1}'])
        out.publish(pairs, user_bin, f"run {run}")
        assert out.is_published(f"run {run}", with_data_bin=bool(user_bin))
    assert (lines_of(out.path / "synthetic.de"), out.data_bin.exists()) == (["1"], False)


def test_a_raw_tag_is_one_that_the_text_model_can_spell(text_model, text_model_folder, tmp_path):
    shutil.copytree(text_model_folder, tmp_path / "text-model")
    shutil.copy(text_model_folder / "dict.de.txt", tmp_path)
    tag = choose_tag(tmp_path, "de", None)
    assert tag != "<BT>"  # the demo has no such brackets
    assert set(text_model.encoder("de").encode(tag)) <= set(text_model.dictionaries["de"])


@pytest.mark.full
def test_kills_and_the_number_of_jobs_change_nothing_and_new_text_meets_no_old_chunk(
    arguments, english, small_bin, tmp_path
):
    options = ["--sampling", "--noise", "--chunk-size=6", "--shard-size=8"]
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    line = succeed(arguments(*options, "--jobs=2", out=whole)).stdout
    assert train_with(line, epochs=2) == ([12, 8, 12, 4, 12, 8], 20)  # it loads an epoch ahead

    command = [BIN / "wmt17", *map(str, arguments(*options, "--jobs=1", out=killed))]
    for sign in ("work/back-translated/chunks/000000001", "work/pairs/counts.json"):
        with subprocess.Popen(command, start_new_session=True) as process:
            wait_until((killed / sign).exists, process)
            os.killpg(process.pid, signal.SIGKILL)
    subprocess.run(command, check=True)
    assert contents(killed) == contents(whole)
    log = (killed / "work/logs/back-translate.de-en.1.log").read_text()
    assert log.count("== chunk 1 of 2") == 1

    write_lines(tmp_path / "mono", english[::-1])
    succeed(arguments("--chunk-size=6", out=killed))
    assert lines_of(killed / "synthetic.de") == lines_of(small_bin.parent / "text.de")[::-1]
    assert not list(killed.glob("data-bin/P+M*"))


@pytest.mark.full
def test_their_plugin_flags_and_paths_reach_an_ensemble(
    arguments, small_bin, small_transformer, english, tmp_path
):
    write_lines(tmp_path / "their_plugin/__init__.py", [PLUGIN])
    word = lines_of(small_bin / "dict.de.txt")[3].split()[0]
    write_lines(tmp_path / "word", [word])
    names = {"arch": "their_transformer", "_name": "their_transformer"}
    limit = sorted(len(line.split()) for line in english)[5]
    edited(small_transformer, tmp_path / "a.pt", **names)
    edited(small_transformer, tmp_path / "b.pt", max_source_positions=limit + 1)
    twice = ("--max-len-a", 0, "--max-len-b", 2)  # more of their one word would be a loop
    command = arguments("--path", "a.pt:b.pt", "--", *twice, "--max-tokens", 100, out="out")
    refused = installed("wmt17", *command, cwd=tmp_path, check=False)
    assert "their_transformer, which fairseq does not know" in refused.stderr

    flags = ["--user-dir", "their_plugin", "--task", "their_task", "--their-word", "word"]
    result = installed("wmt17", *command, *flags, cwd=tmp_path)
    assert lines_of(tmp_path / "out/synthetic.en") == [
        x for x in english if len(x.split()) <= limit
    ]
    assert set((tmp_path / "out/synthetic.de").read_text().split()) == {word}
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    subprocess.run(
        f"{result.stdout.strip()} --max-epoch 1",
        shell=True,
        check=True,
        cwd=tmp_path,
        env=environment,
    )


@pytest.mark.full
def test_a_flag_that_fails_only_in_the_search_is_met_in_the_trial(arguments, tmp_path):
    result = wmt17(*arguments("--", "--sampling-topp", 0.9))
    assert (result.exit_code, (tmp_path / "out").exists()) == (1, False)
    assert "requires --sampling" in result.stderr


@pytest.mark.full
@pytest.mark.parametrize("implementation", ["raw", "lazy"])
def test_any_kind_of_data_bin_is_extended(arguments, small_bin, tmp_path, implementation):
    fairseq(
        *("preprocess", "-s", "de", "-t", "en", "--dataset-impl", implementation),
        *(f"--{split}pref={small_bin.parent / 'text'}" for split in ("train", "valid")),
        *("--destdir", tmp_path / "user_bin"),
    )
    result = succeed(arguments("--data-bin", tmp_path / "user_bin", "--shards=1", "--shard-size=5"))
    assert train_with(result.stdout) == ([12, 5], 17)


@pytest.mark.full
def test_raw_text_from_a_pipe_is_translated_as_by_wmt17_translate(
    model_folder, demo_bin, demo_corpus, tmp_path, monkeypatch
):
    lines = lines_of(demo_corpus / "valid.en")[:20]
    text = "".join(f"{line}\n" for line in lines)
    expected = wmt17("translate", model_folder, stdin=text).stdout.splitlines()
    assert wmt17("ensemble", model_folder, model_folder, "--out", tmp_path / "two").exit_code == 0
    command = ["back-translate", "-", "--model", "two", "--data-bin", demo_bin, "--out", "out"]
    result = installed("wmt17", *command, "--tag", "--precision=fp32", input=text, cwd=tmp_path)
    tag = re.search(r"begins with the tag (\S+)", result.stderr)[1]
    assert lines_of(tmp_path / "out/synthetic.en") == lines
    assert lines_of(tmp_path / "out/synthetic.de") == [f"{tag} {line}" for line in expected]
    assert "lacks" not in result.stderr
    monkeypatch.chdir(tmp_path)
    assert train_with(result.stdout)[0][1] == 20
