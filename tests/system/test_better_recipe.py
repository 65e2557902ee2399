"""Every setting that goes beyond the paper, in one run."""

import json
from dataclasses import asdict

import pytest
import torch
from recipe_runs import results_in, settings
from sacrebleu import corpus_bleu
from support import installed, lines_of
from torch.testing import assert_close

from wmt17_plugin import Translator
from wmt17_plugin.compat.safe_loading import allow_checkpoint_types
from wmt17_plugin.translation.manifest import Search

pytestmark = pytest.mark.full

BETTER = [
    *("directions=de-en", "text.joined_dictionary=true", "text.uppercase=0.05"),
    *("parallel.force_anneal=3", "training.decay=linear", "polish.epochs=1"),
    *("model.share_all_embeddings=true", "model.decoder_layers=2", "model.residual=true"),
    *("model.layer_norm=true", "model.embed_dropout=0.1", "model.variational_dropout=0.1"),
    *("training.optimizer=muon", "training.lr=0.01", "training.label_smoothing=0.1"),
    *("training.average=2", "training.seeds=2", "training.keep_checkpoints=0"),
    *("back_translation.sampling=true", "back_translation.sampling_topk=5"),
    *("back_translation.noise=true", "back_translation.tag=true", "back_translation.rounds=2"),
    *("back_translation.shards=1", "decoding.epoch_interval=2", "specialise.tune_lr=[0.05, 30]"),
    *("decoding.tune_beam=[2, 3]", "decoding.tune_length_penalty=[0, 3]"),
]


@pytest.fixture(scope="session")
def better(cut, data):
    allow_checkpoint_types()
    work = data.with_name("better: run")
    installed("wmt17", *cut, *settings(*BETTER), "--work", work)
    return work


def test_each_model_is_scored_and_none_has_seen_the_final_references(better):
    results = results_in(better)
    final = {
        s["phase"]: s["seen_in_training"] for s in results["scores"] if "final" in s["test_set"]
    }
    unseen = [
        f"{name}{seed}" for name in ("parallel", "synthetic-round1") for seed in ("", "-seed2")
    ]
    later = [f"{n}{s}" for n in ("polished", "specialised") for s in ("", "-seed2", "-ensemble")]
    assert final == dict.fromkeys(unseen, "none") | dict.fromkeys(
        ["synthetic", "synthetic-seed2", *later, "specialised-without-final"], "source"
    )
    assert not results["unfinished"]
    assert {row["phase"]: row["over"] for row in results["gains"]} == {
        "synthetic-round1": "parallel",
        "synthetic": "synthetic-round1",
        "polished": "synthetic",
        "polished-ensemble": "polished",
        "specialised": "polished",
        "specialised-ensemble": "specialised",
        "specialised-without-final": "polished",
    }


def test_the_attention_picture_is_the_polished_models(better):
    assert "The attention of de-en's polished model" in (better / "report/report.md").read_text()


def test_a_model_is_the_mean_of_its_last_epochs_and_the_seeds_differ(better):
    first, second = (
        torch.load(better / f"checkpoints/de-en/parallel/checkpoint{epoch}.pt") for epoch in (2, 3)
    )
    assert "exp_avg" in second["last_optimizer_state"]["state"][0]
    model, other = (
        torch.load(better / f"models/de-en/{name}/model.pt")["model"]
        for name in ("parallel", "parallel-seed2")
    )
    name = "decoder.network.layers.1.weight"
    assert_close(model[name], (first["model"][name] + second["model"][name]) / 2)
    assert not torch.allclose(model[name], other[name], atol=0.05)


@pytest.mark.parametrize("phase", ["parallel", "polished-ensemble", "specialised-seed2"])
def test_a_folder_translates_as_it_was_scored_with_its_tuned_search(better, phase):
    model = better / "models/de-en" / phase
    assert json.loads((model / "search.json").read_text())["beam"] in (2, 3)
    found = Translator(model, exact=True).translate(lines_of(better / "corpus/earlier.de"))
    assert found == lines_of(better / "translations/de-en" / phase / "earlier-test.en")


def test_a_linear_decay_reaches_zero_and_each_epoch_has_its_mean_learning_rate(better):
    rows = [row for row in results_in(better)["epochs"] if row["phase"] == "synthetic"]
    rates = [row["lr"] / 0.01 for row in rows if row["data"] == "P'+M'"]
    half_a_step = 0.5 / sum(row["updates"] for row in rows if row["data"] == "P'+M'")
    means = [1 - (n + 0.5) / len(rates) + half_a_step for n in range(len(rates))]
    assert rates == pytest.approx(means, abs=0.03)
    last = torch.load(better / "checkpoints/de-en/synthetic/checkpoint_last.pt")
    assert last["last_optimizer_state"]["param_groups"][0]["lr"] < 0.03 * 0.01


def test_synthetic_sources_alone_are_tagged(better):
    for name in ("synthetic-round1", "synthetic"):
        source, target = (lines_of(better / f"encoded/de-en/{name}/text.{x}") for x in ("de", "en"))
        assert all(line.startswith("<s> ") for line in source)
        assert "<s>" not in "".join(target)
    assert "<s>" not in (better / "encoded/parallel/text.de").read_text()


def test_specialisation_takes_the_rate_that_is_best_on_validation(better):
    results = results_in(better)
    (choice,) = (row for row in results["rates"] if row["phase"] == "specialised")
    low, high = (trial["bleu"] or 0 for trial in choice["tried"])  # none, if it never recovered
    assert choice["lr"] == (0.05 if low > choice["before"] else 0)
    start = next(x["start"] for x in results["models"] if x["phase"] == "specialised")
    search = Search.of(better / "models/de-en" / start)
    translator = Translator(better / "models/de-en/specialised", **asdict(search), exact=True)
    found = translator.translate(lines_of(better / "corpus/valid.de"))
    bleu = corpus_bleu(found, [lines_of(better / "corpus/valid.en")]).score
    assert bleu == pytest.approx(max(low, high, choice["before"]))


def test_the_direction_that_only_back_translates_is_pruned_too(better):
    kept = sorted(path.name for path in better.glob("checkpoints/en-de/parallel/*.pt"))
    assert kept == ["checkpoint2.pt", "checkpoint3.pt", "checkpoint_last.pt"]  # two are averaged


def test_a_rerun_runs_nothing(better, cut):
    again = installed("wmt17", *cut, *settings(*BETTER), "--work", better)
    assert ": done in" not in again.stderr
