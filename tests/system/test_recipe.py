"""The recipe as users run it."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import torch
from installing import copy_of_the_checkout
from recipe_runs import outcome_of, results_in, settings
from sacrebleu import corpus_bleu
from support import BIN, ROOT, fairseq, installed, lines_of, results_of, wmt17

from wmt17_plugin.compat.safe_loading import allow_checkpoint_types
from wmt17_plugin.text.encoder import join_subwords

PHASES = ("parallel", "synthetic", "specialised", "specialised-without-final")


def unshouted(translations, data):
    """Of the earlier test's lines, but for those in capitals, which the recipe recases."""
    both = zip(translations, lines_of(data / "demo" / "earlier-test.en"), strict=True)
    return [translation for translation, reference in both if not reference.isupper()]


def test_nothing_in_a_folders_name_is_run(run):
    assert not list(run.work.parent.rglob("ran"))


@pytest.mark.parametrize("direction", ["en-de", "de-en"])
def test_every_epoch_has_its_row(run, direction):
    rows = [row for row in results_in(run.work)["epochs"] if row["direction"] == direction]
    assert [row["data"] for row in rows] == ["P", "P", "P+M1", "P+M2", "P'+M'", "T", "T-final"]
    assert [row["lr"] for row in rows] == pytest.approx([1, 0.7, 1, 1, 0.7, 0.7, 0.7])
    assert all(row["seconds"] > 0 and row["ppl"] > 1 for row in rows)
    assert rows[4]["ppl"] < rows[0]["ppl"]
    assert rows[0]["updates"] < rows[2]["updates"] > 1.5 * rows[4]["updates"]


def test_an_epochs_bleu_is_its_own_checkpoints(run, data):
    output = fairseq(
        *("generate", ".", "-s", "de", "-t", "en", "--max-len-a", 2, "--max-len-b", 10),
        *("--path", "../../../checkpoints/de-en/shards/checkpoint1.pt", "--batch-size", 32),
        *("--required-batch-size-multiple", 1),
        before=lambda: os.chdir(run.work / "data-bin/de-en/earlier"),
    ).stdout
    found = [join_subwords(best.split()) for (best,) in results_of(output)]
    (saved,) = run.work.glob("checkpoints/de-en/shards/translations/*/1")
    assert unshouted(found, data) == unshouted(lines_of(saved), data)
    bleu = {(row["direction"], row["data"]): row["bleu"] for row in results_in(run.work)["epochs"]}
    reference = lines_of(data / "demo" / "earlier-test.en")
    assert bleu["de-en", "P+M1"] == pytest.approx(corpus_bleu(lines_of(saved), [reference]).score)


@pytest.mark.full
def test_pruning_loses_no_figure_and_more_epochs_go_on_from_it(run, rerun, work):
    shutil.rmtree(work / "translations/de-en/specialised")
    rerun(*settings("training.keep_checkpoints=0"))
    save_dir = work / "checkpoints/de-en/specialised"
    assert [path.name for path in save_dir.glob("*.pt")] == ["checkpoint_last.pt"]
    assert outcome_of(work) == outcome_of(run.work)
    rerun(*settings("directions=de-en", "specialise.epochs=2"))
    before, after = (
        [r for r in results_in(w)["epochs"] if (r["direction"], r["data"]) == ("de-en", "T")]
        for w in (run.work, work)
    )
    assert after[:1] == before
    assert after[1]["updates"] == after[0]["updates"]


@pytest.mark.full
def test_several_processes_share_the_batch(run, rerun, work, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    for top in ("checkpoints", "models"):
        shutil.rmtree(work / top / "de-en/specialised")
    assert rerun(*settings("training.processes=2")).stages == {"specialise.de-en.specialised"}
    allow_checkpoint_types()
    one, two = (
        torch.load(each / "checkpoints/de-en/specialised/checkpoint_last.pt")
        for each in (run.work, work)
    )
    assert two["cfg"]["distributed_training"]["distributed_world_size"] == 2
    assert (one["cfg"]["dataset"]["batch_size"], two["cfg"]["dataset"]["batch_size"]) == (8, 4)
    assert len({state["optimizer_history"][-1]["num_updates"] for state in (one, two)}) == 1


def test_scores_say_what_training_saw(run):
    scores = results_in(run.work)["scores"]
    assert len(scores) == 16
    assert {(s["phase"], s["test_set"], s["seen_in_training"]) for s in scores} == {
        ("parallel", "earlier-test", "none"),
        ("parallel", "final-test", "none"),
        ("synthetic", "earlier-test", "source"),
        ("synthetic", "final-test", "source"),
        ("specialised", "earlier-test", "reference"),
        ("specialised", "final-test", "source"),
        ("specialised-without-final", "earlier-test", "reference"),
        ("specialised-without-final", "final-test", "source"),
    }


def test_the_scores_are_sacrebleus_for_the_saved_translations(run, data):
    for score in results_in(run.work)["scores"]:
        name = f"{score['test_set']}.{score['direction'][3:]}"
        found = lines_of(run.work / "translations" / score["direction"] / score["phase"] / name)
        reference = (data / "demo" / name).read_bytes().decode().replace("\0", "").split("\n")[:-1]
        assert len(found) == 20
        assert score["bleu"] == pytest.approx(corpus_bleu(found, [reference]).score)
        assert score["test_set"] != "final-test" or (found[1] == "" and found[2] and found[3])
        assert f"{score['bleu']:.2f}" in run.stdout


def test_monolingual_text_stays_the_target_and_no_unknown_subword_is_trained_on(run, data):
    mono = lines_of(run.work / "corpus" / "mono-en.en")
    assert mono[2:] == lines_of(data / "demo" / "mono.en")[-106:]
    assert lines_of(run.work / "back-translated/de-en/text.en") == mono
    assert "<unk>" not in (run.work / "back-translated/de-en/text.de").read_text()
    counts = {row["data"]: row for row in results_in(run.work)["filtering"]}
    assert counts["de-en/synthetic"]["unknown_character"] == 2
    dropped = {row["role"]: row["dropped"] for row in results_in(run.work)["corpora"]}["mono-en"]
    assert dropped == {"empty": 1, "too_long": 1, "length_mismatch": 0, "test_copy": 0}


def test_t_has_our_own_translation_of_the_final_test_and_not_its_references(run, data):
    def decoded(name):
        text = (run.work / "encoded" / "de-en" / name / "text.en").read_text()
        result = wmt17("text", "decode", run.work / "text-model", "--lang", "en", stdin=text)
        return result.stdout.splitlines()

    earlier = lines_of(data / "demo" / "earlier-test.en")
    own = lines_of(run.work / "translations/de-en/synthetic/final-test.en")
    assert decoded("specialised-without-final") == earlier
    assert decoded("specialised") == earlier + own[4:]


def test_each_phase_goes_on_from_the_one_before(run):
    allow_checkpoint_types()
    starts = {
        path.parent.name: torch.load(path)["cfg"]["checkpoint"]["finetune_from_model"]
        for path in run.work.glob("checkpoints/de-en/*/checkpoint_last.pt")
    }
    assert starts == {
        "parallel": None,
        "shards": "models/de-en/parallel/model.pt",
        "synthetic": "checkpoints/de-en/shards/checkpoint_last.pt",
        "specialised": "models/de-en/synthetic/model.pt",
        "specialised-without-final": "models/de-en/synthetic/model.pt",
    }


@pytest.mark.parametrize("phase", PHASES)
def test_a_model_folder_translates_when_copied_elsewhere(run, data, tmp_path, phase):
    model = shutil.copytree(run.work / "models" / "de-en" / phase, tmp_path / "model")
    source = ["-i", data / "demo" / "earlier-test.de"]
    subwords = wmt17("text", "encode", model / "text-model", "--lang", "de", *source).stdout
    output = fairseq(
        *("interactive", model, "--path", model / "model.pt", "-s", "de", "-t", "en"),
        *("--max-len-a", 2, "--max-len-b", 10),
        stdin=subwords,
    ).stdout
    subwords = "\n".join(best for (best,) in results_of(output))
    found = wmt17("text", "decode", model / "text-model", "--lang", "en", stdin=subwords).stdout
    saved = lines_of(run.work / "translations" / "de-en" / phase / "earlier-test.en")
    assert unshouted(found.splitlines(), data) == unshouted(saved, data)


def test_a_rerun_of_a_moved_folder_runs_nothing(run, rerun, work):
    assert rerun().stages == set()
    assert results_in(work) == results_in(run.work)


@pytest.mark.full
def test_a_changed_setting_reruns_just_its_stages(rerun, work):
    result = rerun(*settings("directions=de-en", "specialise.lr=0.1"))
    assert result.stages - {"statistics"} == {
        f"{s}.de-en.{p}" for s in ("specialise", "score") for p in PHASES[2:]
    }
    assert results_in(work)["epochs"][-1]["lr"] == 0.1


@pytest.mark.full
def test_a_failed_stage_shows_its_cause_and_its_log(rerun, work):
    (work / "data-bin/de-en/final/dict.en.txt").write_text("no count\n")
    result = rerun(*settings("directions=de-en", "specialise.lr=0.1"), check=False)
    assert result.returncode == 1
    assert "ValueError: Incorrect dictionary format" in result.stderr
    assert str(work / "logs" / "specialise.de-en.specialised.log") in result.stderr
    assert "Traceback" not in result.stderr


def test_a_phase_script_runs_alone(rerun, work):
    translation = work / "translations/de-en/parallel/final-test.en"
    before = translation.read_text()
    translation.unlink()
    command = [ROOT / "scripts/phases/score.sh", work, "de-en", "parallel"]
    subprocess.run(command, env={"PATH": f"{BIN}:/usr/bin:/bin"}, check=True, capture_output=True)
    assert translation.read_text() == before


@pytest.mark.full
def test_a_users_own_config_with_a_reverse_model_synthetic_data_and_no_tests(run, data, tmp_path):
    config = f"""
        languages = ["en", "de"]
        directions = ["en-de"]
        text = {{ merges = 300, split_compounds = [], joined_dictionary = true }}
        model = {{ arch = "systran_lstm_tiny", no_case_factor = true }}
        parallel.epochs = 1
        synthetic.decay_epochs = 1
        [data]
        parallel = [{{ en = "demo/train.en", de = "demo/train.de" }}]
        valid = "demo/valid.{{lang}}"
        monolingual.de = "demo/mono.de"
        synthetic.en-de = "demo/earlier-test.{{lang}}"
        reverse_model.en-de = {json.dumps(str(run.work / "models/de-en/parallel"))}
    """
    (tmp_path / "own.toml").write_text(config)
    result = installed("wmt17", "run", "own.toml", "--data", data, cwd=tmp_path)
    results = results_in(tmp_path / "work" / "own")
    assert "skipping specialise" in result.stderr
    assert results["unfinished"] == []
    assert [row["data"] for row in results["epochs"]] == ["P", "P+M1", "P+M"]
    counts = {row["data"]: row for row in results["filtering"]}["en-de/synthetic"]
    assert counts["kept"] + counts["loop"] + counts["other_numbers"] == 106 + 20
    assert [path.name for path in (tmp_path / "work/own/models").iterdir()] == ["en-de"]


@pytest.mark.full
def test_a_final_test_without_references_is_translated_and_specialised_on(data, tmp_path):
    options = ["directions=de-en", "data.monolingual=", "data.tests=", "parallel.epochs=2"]
    options += ["training.batch_size=16", "parallel.force_anneal=2"]
    options += ["data.final_test=demo/final-test.de"]
    installed("wmt17", "run", "demo", "--data", data, "--work", tmp_path, *settings(*options))
    assert results_in(tmp_path)["scores"] == results_in(tmp_path)["unfinished"] == []
    assert len(lines_of(tmp_path / "translations/de-en/specialised/final-test.en")) == 20


@pytest.mark.full
def test_the_whole_demo_learns_its_task(whole_demo):
    final = [s for s in results_in(whole_demo)["scores"] if s["test_set"] == "final-test"]
    assert len(final) == 8
    assert min(score["bleu"] for score in final) > 80


@pytest.mark.full
def test_an_edit_or_from_reruns_a_stage_and_a_comment_does_not(run, cut, work, tmp_path):
    shutil.copytree(run.work, work, symlinks=True)
    checkout = copy_of_the_checkout(tmp_path / "checkout")
    script, name = checkout / "scripts/phases/specialise.sh", "specialise.de-en.specialised"
    released, model = script.read_text(), "models/de-en/specialised/model.pt"

    def again(*options):
        only = settings("directions=de-en", "data.monolingual.de=")
        command = [sys.executable, "-m", "wmt17_plugin", *cut, *only, "--work", work, *options]
        done = subprocess.run(command, cwd=checkout, capture_output=True, text=True, check=True)
        return dict(re.findall(r"\] (\S+): ((?:starting|resuming).*)", done.stderr))

    script.write_text(f"{released}# a comment\n")
    assert again().keys() <= {"statistics"}
    script.write_text(released.replace('--lr "$lr"', '--lr "$lr" --momentum 0.5'))
    started = again()
    assert started[name] == "starting again, as specialise.sh changed"
    assert started.keys() == {f"{s}.de-en.{p}" for s in ("specialise", "score") for p in PHASES[2:]}
    assert outcome_of(work)[model] != outcome_of(run.work)[model]
    script.write_text(released)
    assert "set aside" in again()[name]
    assert outcome_of(work)[model] == outcome_of(run.work)[model]
    last = "score.de-en.specialised"
    assert again("--from", last) == {last: "starting again, as --from names it"}
    assert again() == {}


@pytest.mark.full
def test_each_training_is_a_run_of_its_own_for_tensorboard_and_wandb(cut, work):
    flags = 'training.flags=["--tensorboard-logdir=curves", "--wandb-project=mine"]'
    installed("wmt17", *cut, "--set", flags, "--set", "directions=de-en", "--work", work)
    logs = "".join(path.read_text() for path in work.glob("logs/*.log"))
    names = {str(path.relative_to(work / "checkpoints")) for path in work.glob("checkpoints/*/*")}
    assert len(names) == 6
    assert {*re.findall(r"'tensorboard_logdir': 'curves/(.*?)'", logs)} == names
    assert {*re.findall(r"WANDB_NAME=(\S+)", logs)} == names
