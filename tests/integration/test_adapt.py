import json
import random
import re
import shutil
import tarfile
from pathlib import Path

import pytest
import torch
from sacrebleu import corpus_bleu
from support import DATA, first_valid_lines, lines_of, needs_real_text, wmt17, write_lines
from torch.testing import assert_close

from wmt17_plugin import Translator
from wmt17_plugin.adaptation import guarded
from wmt17_plugin.adaptation.request import Quality
from wmt17_plugin.adaptation.training import Learner
from wmt17_plugin.adaptation.training_data import TrainingData
from wmt17_plugin.io.lines import read_lines
from wmt17_plugin.io.storage import file_digest

EVERYDAY = DATA.parent / "models" / "everyday-en-de"
needs_a_real_model = pytest.mark.skipif(not EVERYDAY.is_dir(), reason=f"no model in {EVERYDAY}")


@pytest.fixture(scope="module")
def model_folder(tmp_path_factory):
    """conftest.py's, as one CPU trained it. What the guard lets a model learn differs by model."""
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(Path(__file__).with_name("stored") / "demo-model.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "model"


@pytest.fixture
def files(tmp_path):
    """Writes sides to NAME.en and NAME.de."""

    def write(name, *sides):
        both = zip(("en", "de"), sides, strict=False)
        return [write_lines(tmp_path / f"{name}.{lang}", lines) for lang, lines in both]

    return write


@pytest.fixture
def old_domain(demo_corpus):
    def sides(split, size):
        """Without the lines in capitals, which a model reads in their usual case."""
        pairs = zip(*(lines_of(demo_corpus / f"{split}.{x}") for x in ("en", "de")), strict=True)
        return [
            list(side)
            for side in zip(*[p for p in pairs if not p[0].isupper()][:size], strict=True)
        ]

    return sides


@pytest.fixture
def new_domain(old_domain):
    """It has other German words for two of the English ones."""

    def sides(split, size):
        sources, targets = old_domain(split, size)
        return sources, [x.replace("dass", "die").replace("hinter", "neben") for x in targets]

    return sides


@pytest.fixture
def adapt(model_folder, tmp_path):
    def run(*options, out="out", model=model_folder):
        return wmt17("adapt", model, *options, "--out", tmp_path / out)

    return run


def given(source, target=None):
    return ["--source", source, *(["--target", target] if target else [])]


def digests(folder):
    return {path: file_digest(path) for path in folder.rglob("*") if path.is_file()}


def weights(path):
    return torch.load(path)["model"]


def bleu_of(result):
    return [float(figure) for figure in re.findall(r"BLEU \w+: +([\d.]+)", result.stdout)]


def drift_of(result):
    return float(re.search(r"Moved on other text: ([\d.]+)%", result.stdout)[1]) / 100


def bleu(model, sources, references):
    return corpus_bleu(Translator(model, exact=True).translate(sources), [references]).score


def real_text(name, start, stop):
    return [list(read_lines(DATA / f"{name}.{lang}.gz"))[start:stop] for lang in ("en", "de")]


def test_with_no_options_a_new_domain_is_learnt_and_the_old_folder_stays(
    adapt, model_folder, files, new_domain, tmp_path
):
    before, unseen = digests(model_folder), new_domain("valid", 40)
    result = adapt(*given(*files("new", *new_domain("train", 160))))
    assert "Holding out 16 pairs\nTraining on 144 pairs" in result.stderr
    assert bleu_of(result)[1] > bleu_of(result)[0] + 3
    assert 0 < drift_of(result) <= guarded.MOST_DRIFT
    assert bleu(tmp_path / "out", *unseen) > bleu(model_folder, *unseen) + 1
    assert digests(model_folder) == before
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("options", [["--epochs=1"], ["--lr=0.3", "--lr=0.7", "--batch-size=8"]])
def test_if_nothing_beats_the_model_the_new_folder_has_its_weights(
    adapt, model_folder, files, old_domain, new_domain, tmp_path, options
):
    sources = old_domain("valid", 30)[0]
    valid = files("valid", sources, Translator(model_folder, exact=True).translate(sources))
    result = adapt(*given(*files("new", *new_domain("train", 60))), "--valid", *valid, *options)
    assert (result.exit_code, bleu_of(result)) == (0, [100, 100])
    assert "holds the old weights" in result.stdout
    folders = tmp_path / "out", model_folder
    assert_close(*(weights(each / "model.pt") for each in folders), atol=0, rtol=0)
    new, old = (json.loads((each / "manifest.json").read_text()) for each in folders)
    assert new == old


def test_without_references_no_gain_is_claimed_and_the_model_moves_little(
    adapt, model_folder, files, old_domain, tmp_path, monkeypatch
):
    monkeypatch.setattr(guarded, "ON_OWN_OUTPUT", guarded.Pace(0.1, 0))  # only the bound saves it
    result = adapt(*given(*files("document", old_domain("train", 60)[0])))
    assert "not known whether" in result.stdout
    assert "BLEU" not in result.stdout
    assert "60 sentences have no --target" in result.stderr
    assert 0 < drift_of(result) <= guarded.MOST_UNVALIDATED_DRIFT
    other = old_domain("valid", 40)
    assert bleu(tmp_path / "out", *other) > bleu(model_folder, *other) - 3


def test_right_translations_of_short_strings_beat_a_wordier_models_bleu():
    assert Quality(bleu=0, chrf=100).beats(Quality(bleu=35, chrf=60))
    assert Quality(bleu=4.5, chrf=28).beats(Quality(bleu=3.5, chrf=28.5))
    assert not Quality(bleu=30, chrf=62).beats(Quality(bleu=35, chrf=60))
    assert not Quality(bleu=5, chrf=20).beats(Quality(bleu=5, chrf=20))


def test_pairs_that_validation_has_too_are_not_trained_on(adapt, files, new_domain, caplog):
    sources, targets = new_domain("train", 40)
    pairs, shouted = files("new", sources, targets), [line.upper() for line in sources[:30]]
    spaced = ([x for line in side for x in ("", line)] * 9 for side in (shouted, targets[:30]))
    valid = ["--valid", *files("valid", *spaced)]
    result = adapt(*given(*pairs), *valid, "--epochs=1")
    assert "Training on 10 pairs; left out: 30 also in the validation set" in result.stderr
    assert "Epoch 1" in result.stderr
    result = adapt(*given(*pairs), "--valid", *pairs, "--epochs=1", out="all")
    assert "Measured on 10 held-out pairs" in result.stdout
    assert "Training on 40 pairs" in adapt(*given(*pairs), *valid, "--lr=0.01", out="sgd").stderr
    assert "30 pairs are in --valid too" in caplog.text


def test_if_no_epoch_helps_no_score_is_put_down_to_training(adapt, files, new_domain, monkeypatch):
    monkeypatch.setattr(guarded.RelativeSGD, "step", lambda *_: None)
    result = adapt(*given(*files("new", *new_domain("train", 30))))
    assert "Nothing beat the model (no epoch lowered its perplexity)" in result.stdout


@pytest.mark.full
def test_a_document_is_translated_by_the_model_that_has_learnt_the_pairs(
    adapt, files, new_domain, monkeypatch
):
    found, own = [], TrainingData.with_translation
    monkeypatch.setattr(
        TrainingData, "with_translation", lambda self, x: found.extend(x) or own(self, x)
    )
    document = files("document", [x for x in new_domain("valid", 200)[0] if " that " in x])
    result = adapt(*given(*files("new", *new_domain("train", 160))), *given(*document))
    assert bleu_of(result)[1] > bleu_of(result)[0] + 3
    assert sum("dass" not in line for line in found) > len(found) / 10


def test_a_few_pairs_are_all_trained_on(adapt, files, new_domain):
    result = adapt(*given(*files("new", *new_domain("train", 5))))
    assert "Give --valid to measure the gain.\nTraining on 5 pairs" in result.stderr
    assert (result.exit_code, bleu_of(result)) == (0, [])


def test_one_given_learning_rate_is_obeyed_even_if_the_model_gets_worse(
    adapt, files, old_domain, new_domain, tmp_path, caplog
):
    pairs, valid = files("new", *new_domain("train", 300)), old_domain("valid", 40)
    result = adapt(*given(*pairs), "--valid", *files("valid", *valid), "--lr=0.3", "--epochs=2")
    assert "Training on 300 pairs" in result.stderr
    assert bleu_of(result)[0] > bleu_of(result)[1] == round(bleu(tmp_path / "out", *valid), 2)
    assert "got worse" in caplog.text
    assert "probably forgotten" not in caplog.text


def test_of_several_learning_rates_the_best_is_kept(adapt, files, new_domain, tmp_path):
    options = [*given(*files("new", *new_domain("train", 200))), "--batch-size=16"]
    rates, valid = ["--lr=20", "--lr=0.1", "--lr=1e-6"], new_domain("valid", 40)
    assert "needs --valid" in adapt(*options, *rates).stderr
    result = adapt(*options, *rates, "--valid", *files("valid", *valid), out="best")
    adapt(*options, "--lr=0.1", out="one")
    assert_close(*(weights(tmp_path / name / "model.pt") for name in ("best", "one")))
    found = dict(re.findall(r"--lr (\S+): (\S+)", result.stdout))
    assert (found["0.1"], found["20"]) == (f"{bleu(tmp_path / 'one', *valid):.2f}", "diverged")
    assert not list(tmp_path.glob(".*"))


def test_if_every_learning_rate_diverges_the_old_weights_are_kept(
    adapt, model_folder, files, new_domain, tmp_path
):
    pairs, valid = files("new", *new_domain("train", 60)), files("valid", *new_domain("valid", 10))
    result = adapt(*given(*pairs), "--valid", *valid, "--lr=50", "--lr=90")
    assert "Nothing beat the model (every training diverged)" in result.stdout
    folders = tmp_path / "out", model_folder
    assert_close(*(weights(each / "model.pt") for each in folders), atol=0, rtol=0)


def test_a_given_number_of_epochs_is_done(adapt, files, new_domain):
    result = adapt(*given(*files("new", *new_domain("train", 40))), "--epochs=3", "--batch-size=30")
    assert re.findall(r"Epoch (\d)", result.stderr) == ["1", "2", "3"]


def test_a_model_that_diverged_is_not_written(adapt, files, new_domain, tmp_path):
    result = adapt(*given(*files("new", *new_domain("train", 60))), "--lr=50")
    assert (result.exit_code, "diverged at --lr 50" in result.stderr) == (1, True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new.de", "new.en"]


def test_without_a_target_the_models_own_translations_are_used(
    adapt, model_folder, files, old_domain, new_domain, tmp_path
):
    real, sources = given(*files("new", *new_domain("train", 100))), old_domain("valid", 30)[0]
    translations = Translator(model_folder, exact=True).translate(sources)
    document, own = files("document", sources, translations)
    for name, target in (("implied", None), ("given", own)):
        result = adapt(*real, *given(document, target), "--lr=0.1", out=name)
        assert "Training on 130 pairs" in result.stderr
    found = (weights(tmp_path / name / "model.pt") for name in ("implied", "given"))
    assert_close(*found, atol=0, rtol=0)


def test_an_update_is_fairseq_trains(demo_bin, demo_corpus, model_folder, train, tmp_path):
    """One batch, without dropout, whose masks would depend on the order of its sentences."""
    options = ["--finetune-from-model", model_folder / "model.pt", "--dropout", 0, "--sentence-avg"]
    options += ["--train-subset", "valid", "--batch-size", 64, "--max-update", 1]
    train(*options, "--lr", 1e-12, data=demo_bin, save="start")
    train(*options, "--lr", 0.7, data=demo_bin)
    export = ["--text-model", model_folder / "text-model", "--out", tmp_path / "model"]
    wmt17("export", tmp_path / "start/checkpoint_last.pt", *export)
    sides = (first_valid_lines(demo_corpus, lang) for lang in ("en", "de"))
    table = write_lines(tmp_path / "pairs.tsv", map("\t".join, zip(*sides, strict=True)))
    wmt17("adapt", tmp_path / "model", *given(table, table), "--lr=0.7", "--out", tmp_path / "out")
    found, expected = (
        weights(tmp_path / "out/model.pt"),
        weights(tmp_path / "run/checkpoint_last.pt"),
    )
    assert_close(found, expected, atol=1e-5, rtol=1e-4)
    with pytest.raises(AssertionError):
        assert_close(found, weights(model_folder / "model.pt"), atol=1e-4, rtol=1e-3)


def test_no_pair_is_lost_to_tags_unknown_characters_or_its_length(adapt, files, old_domain):
    sources, targets = old_domain("train", 40)
    sides = [
        [f"<b>{side[0]}</b>", f"{side[1][:-1]} ₿x.", f"» {side[2]}", " ".join(side[3:])]
        for side in (sources, targets)
    ]
    result = adapt(*given(*files("odd", *sides)), "--lr=0.01")
    assert "Training on 40 pairs; left out: none" in result.stderr


def test_sentences_are_not_paired_just_because_both_sides_have_as_many(adapt, files):
    source = "Yes. The woman sees the table, and then the poet sells the dry candle."
    target = "Ja, die Frau sieht den Tisch, und der Dichter verkauft die Kerze. Sie ist trocken."
    assert (
        "Training on 1 pairs" in adapt(*given(*files("a", [source], [target])), "--lr=0.01").stderr
    )


def test_what_cannot_work_is_refused_before_training(
    adapt, model_folder, files, old_domain, tmp_path
):
    sources, targets = old_domain("train", 200)
    source, target = files("new", sources, targets)
    shuffled = files("shuffled", sources, random.Random(1).sample(targets, 200))
    slipped = files("slipped", sources, [*targets[:120], *targets[121:], targets[0]])
    few = files("few", sources[:12], [*targets[1:12], targets[0]])
    long_sources, long_targets = old_domain("train", 4000)
    long_targets[100:300] = [*long_targets[101:300], long_targets[100]]
    turned = files("turned", sources + targets[:100], targets + sources[:100])
    for options, message in [
        (given(*few), "in lines 1 to 12"),
        (given(*files("long", long_sources, long_targets)), "in lines (81|161) to"),
        (given(*turned), "From about line 201"),
        (given(*files("copies", [sources[0], ""], [sources[0], "x"])), "1 untranslated"),
        (given(*files("short", sources, targets[:60])), "200 lines.*60 lines"),
        (given(source, source), "same text"),
        (given(*files("blank", [" "])), "no text"),
        (given(*files("odd", ["Жук"], ["Шум"])), "1 mostly in unknown characters"),
        (given(target, source), "Swap"),
        (given(target), "Swap"),
        ([*given(source), "--valid", target, source], "Swap"),
        (given(*shuffled), "shuffled.de: in lines 1 to 40"),
        (given(*slipped), "slipped.de: in lines 121 to 160"),
    ]:
        result = adapt(*options)
        assert (result.exit_code, bool(re.search(message, result.stderr))) == (1, True), message
        assert "Training on" not in result.stderr
    assert not (tmp_path / "out").exists()
    (tmp_path / "shut").mkdir(0o555)
    places = {model_folder: "exists", model_folder / "new": "inside", "shut/a/b": "read-only"}
    for out, message in places.items():
        assert message in adapt(*given(source), out=out).stderr


def test_swapped_sides_are_found_by_the_model_where_the_identifier_cannot_tell(
    adapt, files, old_domain, monkeypatch
):
    monkeypatch.setattr("wmt17_plugin.adaptation.run.require_fit_to_adapt", lambda *_: None)
    result = adapt(*given(*files("new", *old_domain("train", 40))[::-1]))
    assert (result.exit_code, "better than the other way round" in result.stderr) == (1, True)


@needs_real_text
@needs_a_real_model
@pytest.mark.parametrize("start", [0, 5, 10])
def test_a_swap_is_found_in_a_few_terms(adapt, files, start):
    rows = read_lines(DATA / "terminology/iate.terms.tsv.gz")
    terms = list(dict.fromkeys(tuple(row.split("\t")[-2:]) for row in rows))[start : start + 5]
    pair = files("terms", *zip(*terms, strict=True))
    assert "Swap the two" in adapt(*given(*pair[::-1]), "--lr=0.01", model=EVERYDAY).stderr


@needs_real_text
def test_a_model_that_knows_none_of_the_words_sees_no_swap(adapt, files, monkeypatch):
    """Its losses on such text are far above a blind guess's, and either way may be the lower."""
    losses = iter([20.0, 25.0])  # swapped, and as given
    real = Learner.mean_loss
    monkeypatch.setattr(Learner, "mean_loss", lambda *a: next(losses, None) or real(*a))
    result = adapt(*given(*files("captions", *real_text("multi30k/val", 0, 8))), "--lr=0.01")
    assert (result.exit_code, next(losses, None)) == (0, None)


def test_the_new_folder_keeps_the_chosen_search(adapt, model_folder, files, old_domain, tmp_path):
    model, pair = tmp_path / "model", files("new", *old_domain("valid", 5))
    shutil.copytree(model_folder, model)
    wmt17("tune", model, "--valid", *pair, "--beam=2")
    adapt(*given(*pair), "--lr=0.01", model=model)
    assert (tmp_path / "out/search.json").read_text() == (model / "search.json").read_text()


@pytest.mark.full
@needs_real_text
@needs_a_real_model
@pytest.mark.parametrize(("pairs", "least_gain"), [(300, 4), (0, 0.5)])
def test_a_real_model_gains_on_captions_and_keeps_its_own_domain(
    adapt, files, tmp_path, pairs, least_gain
):
    captions, everyday = real_text("multi30k/val", 0, 500), real_text("tatoeba/valid", 0, 1000)
    text = real_text("multi30k/train", 0, pairs) if pairs else captions[:1]
    assert adapt(*given(*files("new", *text)), model=EVERYDAY).exit_code == 0
    assert bleu(tmp_path / "out", *captions) > bleu(EVERYDAY, *captions) + least_gain
    assert bleu(tmp_path / "out", *everyday) > bleu(EVERYDAY, *everyday) - 1


@pytest.mark.full
@needs_real_text
@needs_a_real_model
def test_a_given_learning_rate_that_moves_a_real_model_far_gets_a_warning(adapt, files, caplog):
    document = files("document", real_text("multi30k/val", 0, 200)[0])
    result = adapt(*given(*document), "--lr=0.35", model=EVERYDAY)
    assert (drift_of(result) > 0.3, "probably forgotten" in caplog.text) == (True, True)


@pytest.mark.full
def test_the_recipe_chooses_its_learning_rate_as_the_command_does(
    adapt, model_folder, files, new_domain, tmp_path, monkeypatch
):
    pairs = files("corpus/earlier", *new_domain("train", 200))
    valid = files("corpus/valid", *new_domain("valid", 40))
    rates = (20.0, 0.1, 1e-6)
    adapt(*given(*pairs), "--valid", *valid, "--epochs=4", *(f"--lr={lr}" for lr in rates))
    monkeypatch.chdir(tmp_path)
    model = tmp_path / "specialised"
    options = ["--seed=1", "--precision=fp32", *(f"--lr={lr}" for lr in rates), "--out", model]
    assert wmt17("step", "adapt", model_folder, "earlier", "--epochs=4", *options).exit_code == 0
    assert_close(*(weights(x / "model.pt") for x in (model, tmp_path / "out")), atol=0, rtol=0)
    choice = json.loads((model / "rates.json").read_text())
    low, middle, high = (trial["bleu"] for trial in choice["tried"])
    assert (choice["lr"], high) == (0.1, None)
    assert middle > low == choice["before"]


@pytest.mark.full
def test_a_last_pass_learns_the_held_out_pairs_unless_they_are_valid(
    adapt, files, new_domain, monkeypatch
):
    trained, stock = set(), guarded.GuardedTraining._train

    def train(self, batches, *others):
        trained.update(tuple(source.tolist()) for batch in batches for source, _ in batch)
        return stock(self, batches, *others)

    monkeypatch.setattr(guarded.GuardedTraining, "_train", train)
    monkeypatch.setattr(Quality, "beats", lambda *_: True)
    sources, targets = new_domain("valid", 30)
    pairs = given(*files("memory", sources, targets))
    assert "Holding out 10 pairs" in adapt(*pairs, "--epochs=1").output
    assert len(trained) == 30
    trained.clear()
    adapt(*pairs, "--epochs=1", "--valid", *files("valid", sources[:10], targets[:10]), out="other")
    assert len(trained) == 20


def test_what_appears_in_out_meanwhile_is_kept_and_so_is_the_model(
    adapt, files, new_domain, monkeypatch, tmp_path
):
    stock = Learner.state_dict

    def state_dict(self):
        write_lines(tmp_path / "out" / "notes.txt", ["mine"])
        return stock(self)

    monkeypatch.setattr(Learner, "state_dict", state_dict)
    result = adapt(*given(*files("memory", *new_domain("valid", 5))))
    assert (result.exit_code, lines_of(tmp_path / "out" / "notes.txt")) == (1, ["mine"])
    assert Translator(re.search(r"the result is in (.*)\.", result.stderr)[1]).target_lang == "de"
