import json
import shutil

import pytest
from sacrebleu import corpus_bleu
from support import lines_of, wmt17, write_lines

from wmt17_plugin.corpus import sampling
from wmt17_plugin.corpus.pairs import encode_pairs
from wmt17_plugin.errors import UserError
from wmt17_plugin.protect.placeholders import LEARNT_LETTERS
from wmt17_plugin.recipe.layout import RunId
from wmt17_plugin.recipe.phases.scoring import summarise_selection
from wmt17_plugin.recipe.stages import Stage
from wmt17_plugin.text.compounds import MIN_COUNT
from wmt17_plugin.text.tokeniser import moses_tokens
from wmt17_plugin.translation.generation import collect
from wmt17_plugin.workflow import display
from wmt17_plugin.workflow.stage import Task


def test_unfit_pairs_are_left_out_and_counted(tmp_path, text_model_folder):
    pairs = [("the " * 80, "der"), ("", "der"), ("the " * 1100, ""), ("the", "der ₿")]
    for lang, lines in zip(("en", "de"), zip(*pairs, strict=True), strict=True):
        write_lines(tmp_path / f"raw.{lang}", lines)
    encode_pairs([tmp_path / "raw"], ["en", "de"], text_model_folder, tmp_path / "out", 80, True, 1)
    counts = json.loads((tmp_path / "out" / "counts.json").read_text())
    assert [counts[key] for key in ("kept", "empty", "too_long", "unknown_character")] == [1] * 4
    assert lines_of(tmp_path / "out" / "text.de") == ["der"]


def test_shards_hold_every_pair_once_and_only_the_last_is_short(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "SHARDS_AT_ONCE", 2)
    write_lines(tmp_path / "all.a", range(250))
    write_lines(tmp_path / "all.b", range(0, 500, 2))
    assert sampling.write_shards(tmp_path / "all", "ab", tmp_path / "out", size=100, seed=1) == 3
    a, b = ([list(map(int, lines_of(tmp_path / f"out/M{i}.{x}"))) for i in (1, 2, 3)] for x in "ab")
    assert list(map(len, a)) == [100, 100, 50]
    assert sorted(number for shard in a for number in shard) == list(range(250))
    assert b == [[2 * number for number in shard] for shard in a]
    assert max(a[0]) > 200


def test_monolingual_text_is_drawn_from_the_whole_file(tmp_path):
    text = write_lines(tmp_path / "mono", range(1000))
    sampling.sample_chunks(text, tmp_path / "out", limit=50, chunk_size=30, seed=1)
    chunks = [lines_of(chunk) for chunk in sorted(tmp_path.glob("out/0*"))]
    assert list(map(len, chunks)) == [30, 20]
    drawn = [int(line) for chunk in chunks for line in chunk]
    assert len(set(drawn)) == 50
    assert drawn[0] < 200 < 800 < drawn[-1]


def test_translations_are_put_in_order_with_copies_and_blank_lines(text_model_folder, tmp_path):
    output = ["a log line", "S-2\tx", "H-2\t-1\tHa@@ us da ￭.", "A-2\t0-0 0-1 1-2 2-3"]
    output += ["H-1\t-1\tjunk", "A-1\t", "H-0\t-1\tH-@@ x@@", "A-0\t0-0 0-1"]
    lines = ["the", "", "the 東京.", "the"]
    rest = text_model_folder, "en", tmp_path / "out", 0, write_lines(tmp_path / "printed", output)
    collect(write_lines(tmp_path / "source", lines[:3]), *rest)
    assert lines_of(tmp_path / "out") == ["H-x", "", "Haus 東京."]
    with pytest.raises(UserError, match="3 lines of 4"):
        collect(write_lines(tmp_path / "source", lines), *rest)


def test_a_line_of_far_too_many_subwords_is_not_decoded(text_model_folder, tmp_path):
    text = write_lines(tmp_path / "mono", ["the " + "1:0," * 500, "the"])
    options = [text, "--text-model", text_model_folder, "--lang", "en", "--blank-above", 240]
    wmt17("step", "encode-source", *options, "--out", tmp_path / "subwords")
    assert lines_of(tmp_path / "subwords") == ["", "the"]
    output = "H-0\t-1\tjunk\nA-0\t\nH-1\t-1\tder\nA-1\t0-0\n"
    wmt17("step", "collect", *options, "--out", tmp_path / "out", stdin=output)
    assert lines_of(tmp_path / "out") == ["", "der"]


def activity(work, log_lines):
    task = Task(Stage(name="parallel", phase="parallel", run=RunId()))
    write_lines(work / task.log, log_lines)
    return display.activity(work, task)


def test_a_log_gives_its_progress_and_its_cause_of_failure(tmp_path):
    stats = '{"epoch": 3, "update": 2.25, "lr": "0.7", "ppl": "9.1"}'
    lines = ["Error: old", "== training", f"now | INFO | train_inner | {stats}"]
    assert activity(tmp_path, lines) == "epoch 3, 25%, lr 0.7, ppl 9.1"
    lines += ["Traceback (most recent call last):", "  File x", "OSError: No space left on device"]
    cause = display.failure_cause(write_lines(tmp_path / "log", lines))
    assert cause.strip() == "OSError: No space left on device"


def test_a_half_written_log_line_is_passed_over(tmp_path):
    lines = ["== training", 'now | INFO | train_inner | {"epoch": 3, "upd warning {x}']
    assert activity(tmp_path, lines) == "training"


def test_the_demo_is_no_copy_task_and_its_tests_are_unseen(demo_corpus):
    english, german = (lines_of(demo_corpus / f"final-test.{lang}") for lang in ("en", "de"))
    assert corpus_bleu(english, [german]).score < 10
    for lang, test in (("en", english), ("de", german)):
        train = lines_of(demo_corpus / f"train.{lang}")
        assert len({w.lower() for line in train[:3000] for w in moses_tokens(line, lang)}) > 300
        assert not set(test) & {*train, *lines_of(demo_corpus / f"mono.{lang}")}


def test_the_demo_has_compounds_to_split(text_model):
    assert text_model.segmenter.compounds["de"].counts["bahnhof"] >= MIN_COUNT
    assert text_model.segmenter.compounds["de"].split("Bahnhofslampe") == ["Bahnhofs", "lampe"]


@pytest.mark.parametrize(("scores", "best", "worst"), [("1129349", "123", "349"), ("55", "5", "5")])
def test_a_selections_ends_show_a_repeated_line_once(tmp_path, scores, best, worst):
    write_lines(tmp_path / "lines", scores)
    summary = summarise_selection(tmp_path / "lines", tmp_path / "lines", 0.5)
    shown = ["".join(line["text"] for line in summary[end]) for end in ("best", "worst")]
    assert shown == [best, worst]


def test_back_translated_pairs_are_checked_and_teach_the_placeholders(text_model_folder, tmp_path):
    model = shutil.copytree(text_model_folder, tmp_path / "model")
    pairs = [("the 25 men", "die 25 Männer")] * 40 + [("the 2 men", "die 25 Männer")]
    pairs.append(("the man the man the man", "der Mann"))
    for name in ("translated", "own"):
        for lang, lines in zip(("en", "de"), zip(*pairs, strict=True), strict=True):
            write_lines(tmp_path / f"{name}.{lang}", lines)
    options = [tmp_path / "translated", tmp_path / "own", "--languages", "en", "de"]
    options += ["--text-model", model, "--stand-ins", "--back-translated"]
    for out in (tmp_path / "without", tmp_path / "with"):
        assert wmt17("step", "encode-pairs", *options, "--out", out).exit_code == 0
        counts = json.loads((out / "counts.json").read_text())
        assert (counts["kept"], counts["loop"], counts["other_numbers"]) == (82, 1, 1)
        is_taught = bool(set(LEARNT_LETTERS) & set((out / "text.de").read_text()))
        assert is_taught == (out.name == "with")
        wmt17("step", "add-placeholders", model)


def test_placeholders_are_taught_only_if_a_config_asks(tmp_path):
    def are_taught(*arguments):
        return "--stand-ins" in wmt17("run", *arguments, "--work", tmp_path, "--dry-run").stdout

    assert not are_taught("demo")
    assert are_taught("demo", "--set", "text.stand_ins=true")
