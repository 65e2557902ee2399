import json
import os
import shutil
import signal
import subprocess
from functools import partial

import pytest
import torch
from fairseq.models import BaseFairseqModel
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    BIN,
    fairseq,
    first_valid_lines,
    installed,
    lines_of,
    results_of,
    wmt17,
    write_lines,
)

from wmt17_plugin import Translator, UserError
from wmt17_plugin.io.lines import normalise
from wmt17_plugin.model.decoder import InputFeedingDecoder


@pytest.fixture(scope="module")
def translator(model_folder):
    return Translator(model_folder)


@pytest.fixture(scope="module")
def sources(demo_corpus):
    return first_valid_lines(demo_corpus, "en")


@pytest.fixture
def copied(model_folder, tmp_path):
    return shutil.copytree(model_folder, tmp_path / "my model; $(date) 'ü'")


def start(*arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    # Tests that were started with & inherit Ctrl-C as ignored.
    hear_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    command = [BIN / "wmt17", "translate", *arguments]
    return subprocess.Popen(command, text=True, preexec_fn=hear_ctrl_c, **pipes)


def test_the_installed_command_translates_without_fairseq(copied, demo_corpus, sources):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    result = installed("wmt17", "translate", copied, input="\n".join(sources), env=environment)
    pairs = zip(result.stdout.split("\n"), first_valid_lines(demo_corpus, "de"), strict=False)
    assert sum(found == expected for found, expected in pairs) >= 32
    assert " onnxruntime." in result.stderr
    assert "fairseq" not in result.stderr


@pytest.mark.parametrize("ensemble", [False, True])
def test_the_subwords_are_fairseq_generates(
    demo_bin, demo_model, model_folder, sources, tmp_path, ensemble
):
    folders = [model_folder]
    if ensemble:
        folders.append(tmp_path / "earlier")
        options = ["--text-model", model_folder / "text-model", "--out", folders[1]]
        wmt17("export", demo_model.with_name("checkpoint4.pt"), *options)
    output = fairseq(
        *("generate", demo_bin, "--path", ":".join(f"{each}/model.pt" for each in folders)),
        *("--gen-subset", "valid", "--nbest", 5, "--batch-size", 1),
        *("--max-len-a", 2, "--max-len-b", 10, "--unkpen", 1000),
    ).stdout
    found = Translator(folders, exact=True).nbest(sources, 5)
    assert [[" ".join(each.pieces) for each in beam] for beam in found] == results_of(output)


def test_the_plain_modules_translate_as_the_tuned_ones(model_folder, sources, monkeypatch):
    steps, step = [], InputFeedingDecoder.step
    monkeypatch.setattr(InputFeedingDecoder, "step", lambda *a: steps.append(1) or step(*a))
    found, plain_steps = {}, {}
    for name in ("tuned", "plain"):
        steps.clear()
        result = wmt17(
            "translate", model_folder, "--implementation", name, stdin="\n".join(sources)
        )
        found[name], plain_steps[name] = result.stdout.splitlines(), len(steps)
    assert len(found["plain"]) == len(sources)
    assert found["plain"] == found["tuned"]
    assert plain_steps["plain"] > plain_steps["tuned"]


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_the_plain_modules_refuse_a_lower_precision(model_folder, precision):
    options = ["--implementation", "plain", "--precision", precision]
    result = wmt17("translate", model_folder, *options, stdin="The man.")
    assert (result.exit_code, result.stdout) == (1, "")
    assert f"plain implementation has no {precision}. Set the precision to fp32" in result.stderr


def test_an_unknown_implementation_is_refused(model_folder):
    with pytest.raises(UserError, match="tuned or plain"):
        Translator(model_folder, implementation="fast")


def test_hard_lines_keep_their_places(model_folder, translator, sources):
    long_line = " ".join(sources[:20] * 6)
    lines = [sources[0], "", "  ", long_line, "red\rdoor", "a\u2028b\x85c\x0cd\x00e", sources[1]]
    found = wmt17("translate", model_folder, stdin="\n".join(lines)).stdout.split("\n")[:-1]
    alone = translator.translate([*sources[:20], "red door", "a b c d e"])
    assert found == [alone[0], "", "  ", " ".join(alone[:20] * 6), *alone[20:], alone[1]]


def test_what_the_model_cannot_write_comes_through(translator):
    kept = ["₿", "Erdoğan", "https://example.org/A_b?c=1&d=2", "a.b@example.org", "👩‍💻"]
    lines = [f"The man sees the {each}." for each in kept]
    for each, found in zip(kept, translator.translate(lines), strict=True):
        assert each in found
        assert "Mann" in found
    assert translator.translate(kept) == kept


@settings(max_examples=40)
@given(st.lists(st.text(st.characters(exclude_categories=["Cs"]), max_size=12), max_size=4))
def test_any_lines_give_as_many_lines_without_marks(translator, lines):
    for line, found in zip(lines, translator.translate(lines), strict=True):
        assert bool(found.strip()) == bool(normalise(line))
        assert [found.count(gap) for gap in "\t\n"] == [line.count(gap) for gap in "\t\n"]
        assert all(mark in line or mark not in found for mark in ("￭", "@@", "<unk>", "<s>"))


def test_nbest_and_jsonl_carry_scores_and_alignments(model_folder, translator):
    text, options = "The man sees the table.\n\n", ["translate", model_folder, "--nbest", 3]
    rows = [row.split("\t") for row in wmt17(*options, stdin=text).stdout.splitlines()]
    first, blank = map(
        json.loads, wmt17(*options, "--format", "jsonl", stdin=text).stdout.splitlines()
    )
    assert [row[0] for row in rows] == ["1", "1", "1", "2"]
    assert [(float(s), t) for _, s, t in rows[:3]] == [
        (e["score"], e["translation"]) for e in first["nbest"]
    ]
    assert 0 > first["score"] > first["nbest"][1]["score"]
    assert first["translation"] == "Der Mann sieht den Tisch."
    assert {target for _, target in first["alignment"]} == set(range(5))
    assert [4, 4] in first["alignment"]
    assert (blank["line"], blank["translation"], blank["alignment"]) == (2, "", [])


def test_a_document_keeps_its_sentences_spans_and_terms(model_folder, translator, tmp_path):
    glossary = write_lines(tmp_path / "terms.csv", ["English,German", "table,Tafel"])
    sentences = ["The man sees <b>the table</b>.", "The man sees 4,750 doors and ~the man~."]
    line, options = "  - " + " ".join(sentences), ("--glossary", glossary, "--protect", "~.*?~")
    command = ("translate", model_folder, *options, "--format=jsonl", "--nbest", 3)
    row = json.loads(wmt17(*command, stdin=line).stdout)
    assert row["translation"].startswith("  - Der Mann sieht <b>den Tafel</b>. ")
    for each in row["nbest"]:
        words = each["translation"].split()
        for span in ("<b>", "</b>", "Tafel", "4.750", "~the man~"):
            assert each["translation"].count(span) == 1
        (number,) = (words[b] for a, b in each["alignment"] if a == 9 and "4" in words[b])
        assert "4.750" in number
    twice = "The man sees the table. The man sees the table."
    assert translator.translate([twice]) == ["Der Mann sieht den Tisch. Der Mann sieht den Tisch."]
    unsplit = json.loads(wmt17(*command[:2], "--no-split", "--format=jsonl", stdin=twice).stdout)
    (whole,) = next(Translator(model_folder, split=False).nbest([twice], 1))
    assert unsplit["translation"] == whole.text != translator.translate([twice])[0]


def test_white_space_is_kept_except_in_rows_that_tabs_separate(model_folder, translator):
    source, target = "The man sees the table.", "Der Mann sieht den Tisch."
    forms = ["{}\n", "{0}\t{0}", " {} "]
    assert translator.translate(x.format(source) for x in forms) == [
        x.format(target) for x in forms
    ]
    rows = wmt17("translate", model_folder, "--nbest", 1, stdin=f"\t{source}\t{source}").stdout
    assert rows.split("\t")[2:] == [f"{target} {target}\n"]


def test_flags_are_in_each_object_and_are_counted_at_the_end(model_folder):
    text = "The man sees the table.\nwww.example.org\nThe man sees Erdoğan.\n"
    result = wmt17("translate", model_folder, "--format=jsonl", stdin=text)
    flags = [json.loads(row)["flags"] for row in result.stdout.splitlines()]
    assert [each[:1] for each in flags] == [[], ["copied"], ["copied"]]
    assert "Flagged lines: 2 copied" in result.stderr


def test_a_glossary_has_its_own_encoding(model_folder, tmp_path):
    (tmp_path / "terms.tsv").write_text("table\tTäfel\n", encoding="cp1252")
    command = ("translate", model_folder, "--glossary", tmp_path / "terms.tsv")
    line = "The man sees the table and Erdoğan."
    refusal = wmt17(*command, stdin=line)
    assert (refusal.exit_code, "--glossary-encoding=cp1252" in refusal.stderr) == (1, True)
    found = wmt17(*command, "--glossary-encoding=cp1252", stdin=line).stdout
    assert ("Täfel" in found, "Erdoğan" in found) == (True, True)


@pytest.mark.parametrize(
    ("name", "rows", "cause"),
    [
        ("a.txt", ["table"], "not a glossary"),
        ("a.tsv", ["door\tTür", "table\t"], "'table' is alone"),
    ],
)
def test_a_glossary_without_both_columns_is_refused(model_folder, tmp_path, name, rows, cause):
    glossary = write_lines(tmp_path / name, rows)
    result = wmt17("translate", model_folder, "--glossary", glossary, stdin="The man.")
    assert (result.exit_code, result.stdout, cause in result.stderr) == (1, "", True)


def test_attention_is_drawn_with_the_users_text_as_text(model_folder, translator, tmp_path):
    line, picture = "The man sees $ \\frac $ ₿.", tmp_path / "attention.svg"
    result = wmt17("translate", model_folder, "--plot-attention", picture, stdin=f"\n{line}\n")
    assert result.exit_code == 0
    assert "<!-- Mann -->" in picture.read_text()
    source, target, weights = translator.attention(line)
    torch.testing.assert_close(
        torch.tensor(weights) @ torch.ones(len(source)), torch.ones(len(target))
    )


def test_a_waiting_pipe_gets_each_answer_and_a_closed_one_ends_it_quietly(
    model_folder, translator, sources
):
    with start(model_folder) as process:
        signal.alarm(120)  # a hang must not outlast the tests
        for line in (sources[0], "", sources[1]):
            print(line, file=process.stdin, flush=True)
            assert process.stdout.readline() == f"{translator.translate([line])[0]}\n"
        process.stdout.close()
        print(sources[2], file=process.stdin, flush=True)
        assert process.stderr.read() == ""
        signal.alarm(0)


def test_ctrl_c_leaves_no_output(model_folder, sources, tmp_path):
    with start(model_folder, "-o", tmp_path / "out") as process:
        process.stdin.write(f"{sources[0]}\n" * 4000)  # more than a pipe holds, so it has started
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert (process.returncode, list(tmp_path.iterdir())) == (1, [])


def test_a_bad_line_leaves_an_earlier_output_as_it_was(model_folder, sources, tmp_path):
    output = write_lines(tmp_path / "out", ["earlier"])
    text = "\n".join([*sources, "Grüße"]).encode("cp1252")
    result = wmt17("translate", model_folder, "-o", output, stdin=text)
    assert "line 41" in result.stderr
    assert (result.exit_code, lines_of(output), list(tmp_path.iterdir())) == (
        1,
        ["earlier"],
        [output],
    )


@pytest.mark.parametrize(
    "name", ["model.pt", "dict.de.txt", "manifest.json", "text-model/bpe.codes"]
)
@pytest.mark.parametrize("damage", ["missing", "truncated", "empty"])
def test_a_damaged_folder_is_refused_by_name(copied, name, damage):
    content = (copied / name).read_bytes()
    (copied / name).unlink()
    if damage != "missing":
        (copied / name).write_bytes(content[: len(content) // 2 * (damage == "truncated")])
    result = wmt17("translate", copied, stdin="The man.")
    assert (result.exit_code, result.stdout) == (1, "")
    assert name.split("/")[-1] in result.stderr


def test_a_newer_folder_or_checkpoint_is_refused(copied):
    state = torch.load(copied / "model.pt")
    state["model"]["format_version"] += 1
    torch.save(state, copied / "model.pt")
    with pytest.raises(UserError, match=r"model\.pt.*Upgrade"):
        Translator(copied)
    (copied / "manifest.json").write_text('{"format_version": 2}')
    with pytest.raises(UserError, match=r"manifest\.json.*Upgrade"):
        Translator(copied)


def test_loading_runs_no_code_from_the_folder(copied, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": Trap()}, copied / "model.pt")
    with pytest.raises(UserError, match=r"holds a pickled posix\.mkdir"):
        Translator(copied)
    assert not (tmp_path / "ran").exists()


def test_models_with_different_vocabularies_make_no_ensemble(model_folder, copied):
    codes = copied / "text-model" / "bpe.codes"
    codes.write_text("\n".join([*lines_of(codes)[:-1], "q z", ""]), encoding="utf-8")
    result = wmt17("translate", model_folder, copied, stdin="The man.")
    assert (result.exit_code, "different vocabularies" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    "options",
    [
        ["--nbest", 6],
        ["--device", "cuda:99"],
        ["--plot-attention", "a.txt"],
        ["--beam", 9999],
        ["--length-penalty", "nan"],
        ["--protect", "[a"],
    ],
)
def test_an_impossible_option_is_refused(model_folder, options):
    result = wmt17("translate", model_folder, *options, stdin="The man.")
    assert (result.exit_code, result.stdout) == (1, "")


def test_fairseqs_own_routes_take_raw_text(copied, sources):
    translator = Translator(copied, exact=True)
    lines = [*sources[:2], "", "- The man sees <b>the table</b>.", "{name} sees 4,750 doors.", ":)"]
    hub = BaseFairseqModel.from_pretrained(str(copied), user_dir="wmt17_plugin")
    hub.encode("A line that is never decoded, with {another}.")
    expected = hub.translate(lines)
    assert hub.translate(lines, verbose=True) == expected
    assert expected[:4] + expected[5:] == translator.translate(lines[:4] + lines[5:])
    assert [expected[4].count(span) for span in ("{name}", "4.750")] == [1, 1]
    output = fairseq(
        *("interactive", copied, "--path", copied / "model.pt", "--user-dir", "wmt17_plugin"),
        *("-s", "en", "-t", "de", "--bpe", "wmt17", "--nbest", 2, "--buffer-size", 4),
        *("--batch-size", 2, "--max-len-a", 2, "--max-len-b", 10, "--unkpen", 1000),
        stdin="\n".join(lines),
    ).stdout
    assert [best for best, _ in results_of(output, "D")] == expected


def test_each_line_of_fairseq_interactive_keeps_its_spans_however_few_hypotheses_it_has(
    copied, sources
):
    lines = [f"{line} www.example.org/{n}{n}x" for n, line in enumerate(sources[:6])]
    output = fairseq(
        *("interactive", copied, "--path", copied / "model.pt", "--user-dir", "wmt17_plugin"),
        *("-s", "en", "-t", "de", "--bpe", "wmt17", "--nbest", 5, "--buffer-size", 4),
        *("--model-overrides", "{'shortcuts': True}"),
        stdin="\n".join(lines),
    ).stdout
    beams = results_of(output, "D")
    assert min(map(len, beams)) < 5
    for number, beam in enumerate(beams):
        assert all(f"/{number}{number}x" in each for each in beam)
