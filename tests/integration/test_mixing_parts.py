"""Each of our parts among fairseq's own."""

import json

import pytest
import torch
from support import fairseq, results_of, slow, write_lines
from torch.testing import assert_close


@pytest.fixture
def epochs(train):
    """Train, and return what the log says of each epoch."""

    def run(*options, **how):
        log = train(*options, "--log-format", "json", **how).stdout
        rows = [json.loads(line) for line in log.split("\n") if line.startswith('{"epoch')]
        by_epoch = {}
        for row in rows:
            by_epoch.setdefault(row["epoch"], {}).update({k: float(v) for k, v in row.items()})
        return list(by_epoch.values())

    return run


def weights(folder):
    return torch.load(folder / "checkpoint_last.pt")["model"]


STOCK = {
    "transformer_tiny": [],
    "lstm": [
        f"--{side}coder-{size}=16" for side in ("en", "de") for size in ("embed-dim", "hidden-size")
    ],
}


@pytest.mark.parametrize("arch", STOCK)
def test_a_stock_model_trains_on_our_schedule_and_selection(epochs, small_bin, tmp_path, arch):
    domain = write_lines(tmp_path / "domain", ["The man sees the table."] * 3)
    found = epochs(
        *("--lr-scheduler", "plateau_decay", "--force-anneal", 2, "--lr", 0.1, "--max-epoch", 3),
        *("--task", "moore_lewis", "--select-top", 8, "--in-domain", domain, *STOCK[arch]),
        arch=arch,
    )
    assert [row["train_lr"] for row in found] == pytest.approx([0.1, 0.07, 0.049])
    assert [row["train_num_updates"] for row in found] == [2, 4, 6]
    path = tmp_path / "run" / "checkpoint_last.pt"
    output = fairseq("generate", small_bin, "--path", path, "--max-len-b", 3).stdout
    assert len(results_of(output)) == 12


@pytest.mark.parametrize(
    ("options", "last_rate"),
    [
        (["fixed", "--force-anneal", 1, "--lr-shrink", 0.5], 0.25),
        (["inverse_sqrt", "--warmup-updates", 1], 6**-0.5),
        (["reduce_lr_on_plateau"], 1),
        (["cosine", "--lr-period-updates", 12], 0.5),
        (["polynomial_decay", "--total-num-update", 12], 0.5),
    ],
)
def test_our_model_follows_a_stock_scheduler(epochs, options, last_rate):
    first, last = epochs("--lr-scheduler", *options, "--max-epoch", 2)
    assert last["train_lr"] == pytest.approx(last_rate, rel=1e-4)
    assert last["valid_loss"] < first["valid_loss"]


def test_our_model_learns_with_adam_the_stock_smoothing_and_eval_bleu(epochs):
    *_, last = epochs(
        *("--optimizer", "adam", "--lr", 0.02, "--dropout", 0, "--max-epoch", 25, "--no-save"),
        *("--criterion", "label_smoothed_cross_entropy", "--label-smoothing", 0.1),
        *("--eval-bleu", "--eval-bleu-args", '{"max_len_b": 20}', "--validate-interval", 25),
    )
    assert last["valid_bleu"] > 50


def test_update_freq_gives_the_weights_of_the_larger_batch(train, tmp_path):
    common = ["--dropout", 0, "--max-epoch", 2]
    train(*common, "--update-freq", 3, save="parts")
    train(*common, "--batch-size", 12, save="whole")
    assert_close(weights(tmp_path / "parts"), weights(tmp_path / "whole"), atol=1e-5, rtol=1e-4)


def test_loader_workers_change_no_weight(train, tmp_path):
    domain = write_lines(tmp_path / "domain", ["The man sees the table."] * 3)
    common = ["--task", "moore_lewis", "--select-top", 8, "--in-domain", domain, "--max-epoch", 2]
    for workers in "02":
        train(*common, "--num-workers", workers, save=workers)
    assert_close(weights(tmp_path / "0"), weights(tmp_path / "2"), atol=0, rtol=0)


@pytest.mark.parametrize("sizes", [["--embed-dim", 24], *slow([], ["--no-case-factor"])])
def test_the_output_shares_the_decoders_embeddings(train, small_bin, tmp_path, sizes):
    options = ["--share-decoder-input-output-embed", *sizes, "--max-epoch", 2]
    for name in ("tuned", "plain"):
        train(*options, "--criterion=factored_cross_entropy", "--implementation", name, save=name)
    tuned = weights(tmp_path / "tuned")
    assert_close(tuned, weights(tmp_path / "plain"), atol=1e-4, rtol=1e-3)
    embedding = next(v for k, v in tuned.items() if k.startswith("decoder.network.embedding."))
    assert [k for k, v in tuned.items() if "output" in k and torch.equal(v, embedding)]
    common = ["generate", small_bin, "--path", tmp_path / "tuned/checkpoint_last.pt"]
    exact, low = (
        results_of(fairseq(*common, "--score-reference", "--model-overrides", each).stdout, "P")
        for each in ("{}", "{'precision': 'int8'}")
    )
    assert list(map(float, low[0][0].split())) == pytest.approx(
        list(map(float, exact[0][0].split())), abs=0.1
    )
