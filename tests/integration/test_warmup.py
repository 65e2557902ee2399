"""The warm-up and `linear_to_zero` under fairseq's own training loop: three batches an epoch."""

from statistics import fmean

import pytest
from fairseq.trainer import Trainer
from fairseq_cli import train as train_command

from wmt17_plugin.optim.divergence import Incidents
from wmt17_plugin.recipe.phases.trained import epoch_history

PLATEAU_DECAY = ("--lr-scheduler", "plateau_decay")
LINEAR = ("--lr-scheduler", "linear_to_zero")


@pytest.fixture
def rates(train, tmp_path):
    """Train on, with scripted validation values, and return each update's rate so far."""

    def run(values, *options, save="run"):
        log = tmp_path / f"{save}.rates"

        def script():
            def train_step(trainer, samples, stock=Trainer.train_step):
                with log.open("a") as stream:
                    print(trainer.optimizer.get_lr(), file=stream)
                return stock(trainer, samples)

            train_command.validate = lambda _, __, ___, epochs, ____: [values[epochs.epoch - 1]]
            Trainer.train_step = train_step

        train("--max-epoch", len(values), *options, save=save, before=script)
        return list(map(float, log.read_text().split()))

    return run


def test_a_warmup_has_no_plateau_and_outlasts_stop_min_lr_and_restarts(rates, tmp_path):
    options = [*PLATEAU_DECAY, "--warmup-updates", 8, "--stop-min-lr", 0.6]
    for stop in (2, 6, 99):  # inside an epoch, and at the end of one that looks like a plateau
        found = rates([20, 21, 15, 16, 9, 8], *options, "--max-update", stop)
    assert found == pytest.approx([n / 8 for n in range(1, 9)] + [1] * 4 + [0.7] * 3)
    reported = [row["lr"] for row in epoch_history(tmp_path / "run")]
    assert reported == pytest.approx([fmean(found[n : n + 3]) for n in range(0, 15, 3)])


def test_a_warmup_rises_from_its_initial_rate(rates, tmp_path):
    found = rates([9], *PLATEAU_DECAY, "--warmup-updates", 5, "--warmup-init-lr", 0.5)
    assert found == pytest.approx([0.6, 0.7, 0.8])
    assert epoch_history(tmp_path / "run")[0]["lr"] == pytest.approx(0.7)


def test_a_linear_decay_counts_batches_in_tokens_and_their_groups(rates, tmp_path):
    options = [*LINEAR, "--max-tokens", 30, "--update-freq", "2,3", "--warmup-updates", 2]
    rates([9, 8, 7], *options, "--max-update", 3)
    found = rates([9, 8, 7], *options)
    falling = [1 - n / len(found) for n in range(len(found))]
    assert found == pytest.approx([0.5, *falling[1:]])
    history = epoch_history(tmp_path / "run")
    assert history[0]["updates"] > history[1]["updates"]
    assert history[0]["lr"] == pytest.approx(fmean(found[: history[0]["updates"]]))


@pytest.mark.full
def test_given_its_total_a_linear_decay_is_fairseqs_polynomial_one(rates):
    stock = rates([9, 8], "--lr-scheduler", "polynomial_decay", "--total-num-update", 5, save="old")
    assert rates([9, 8], *LINEAR, "--total-num-update", 5) == stock


@pytest.mark.full
def test_a_linear_decay_without_an_end_is_refused(train):
    refused = train(*LINEAR, check=False)
    assert "Give --total-num-update" in refused.stdout
    assert "Traceback" not in refused.stdout


@pytest.mark.full
def test_a_transformer_that_stays_worse_than_chance_in_its_warmup_has_not_diverged(
    train, tmp_path, monkeypatch
):
    monkeypatch.setenv("WMT17_WATCH", "training.lr")
    sizes = ["--encoder-layers=1", "--decoder-layers=1", "--encoder-embed-dim=32"]
    output = train(
        *(*sizes, "--encoder-ffn-embed-dim=32", "--optimizer", "adam", "--lr", 1e-5),
        *(*PLATEAU_DECAY, "--warmup-updates", 4000, "--batch-size", 1, "--max-epoch", 10),
        *("--best-checkpoint-metric", "ppl", "--no-epoch-checkpoints"),
        arch="transformer",
    )
    assert "epoch 10 @ 120 updates" in output.stdout
    assert not Incidents.load(tmp_path / "run").rollbacks
