"""The schedule under fairseq's own training loop, with scripted validation values."""

import shutil

import pytest
import torch
from fairseq.logging import metrics
from fairseq.trainer import Trainer
from fairseq_cli import train as train_command

UPDATES_AN_EPOCH = 3
DE_EN = [20.90, 17.01, 15.38, 14.67, 14.18, 13.75, 13.57, 13.29, 13.00, 12.47, 12.05, 11.49, 11.40]
EN_DE = [20.85, 16.52, 14.84, 13.89, 13.62, 13.13, 12.59, 12.66, 11.72, 11.20, 10.94, 10.75, 10.55]
PLATEAU = [20, 15, 15.1, 12, 11]


def rates_of(constant, decayed):
    return pytest.approx([1] * constant + [0.7**n for n in range(1, decayed + 1)])


@pytest.fixture
def rates(train, tmp_path):
    """Train on, and return each epoch's rate so far, which all of its updates must share."""

    def run(values, *options, save="run", inside_epoch=0.001):
        log = tmp_path / f"{save}.rates"

        def script():
            def validate(cfg, trainer, task, epochs, subsets):
                return [values[epochs.epoch - 1] if epochs.end_of_epoch() else inside_epoch]

            def train_step(trainer, samples, stock=Trainer.train_step):
                with log.open("a") as stream:
                    print(trainer.optimizer.get_lr(), file=stream)
                return stock(trainer, samples)

            train_command.validate, Trainer.train_step = validate, train_step

        schedule = ["--lr-scheduler", "plateau_decay", "--max-epoch", len(values)]
        train(*schedule, *options, save=save, before=script)
        used = list(map(float, log.read_text().split()))
        assert all(rate == used[i - i % UPDATES_AN_EPOCH] for i, rate in enumerate(used))
        return used[::UPDATES_AN_EPOCH]

    return run


@pytest.mark.parametrize(("values", "constant"), [(DE_EN, 9), (EN_DE, 8)])
def test_table_2s_perplexities_give_its_rates(rates, values, constant):
    assert rates(values, "--force-anneal", 10) == rates_of(constant, 13 - constant)


@pytest.mark.full
def test_a_restart_after_every_update_changes_no_rate_and_no_weight(rates, tmp_path):
    assert rates(PLATEAU, save="whole") == rates_of(3, 2)
    for update in range(1, 16):
        found = rates(PLATEAU, "--max-update", update)
    assert found == rates_of(3, 2)
    weights = [
        torch.load(tmp_path / run / "checkpoint_last.pt")["model"] for run in ("whole", "run")
    ]
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_a_maximised_metric_plateaus_when_it_falls(rates):
    assert rates([10, 14, 13.9, 15, 16], "--maximize-best-checkpoint-metric") == rates_of(3, 2)


@pytest.mark.parametrize("inside_epoch", [0.001, 1000])
def test_saves_inside_an_epoch_change_no_rate(rates, inside_epoch):
    found = rates(PLATEAU, "--save-interval-updates", 2, inside_epoch=inside_epoch)
    assert found == rates_of(3, 2)


def test_patience_counts_epochs_in_a_row(rates):
    assert rates([20, 21, 15, 16, 15.5, 9, 8], "--lr-patience", 1) == rates_of(5, 2)


def test_the_threshold_is_a_fraction_of_the_best(rates):
    assert rates([20, 15, 14, 9], "--lr-threshold", 0.1) == rates_of(3, 1)


def test_stop_min_lr_ends_the_run_before_the_next_decay_also_on_a_rerun(rates):
    for _ in range(2):
        assert rates([*PLATEAU, 10, 9], "--stop-min-lr", 0.4) == rates_of(3, 2)


def test_a_linear_decay_ends_the_run_as_it_reaches_zero_also_on_a_rerun(rates):
    for _ in range(2):
        found = rates([*PLATEAU, 10, 9, 8, 7], "--linear-decay", 4, "--stop-min-lr", 0)
        assert found == pytest.approx([1, 1, 1, 7 / 8, 5 / 8, 3 / 8, 1 / 8])


def test_no_validation_needs_force_anneal(rates, train):
    refused = train("--lr-scheduler", "plateau_decay", "--disable-validation", check=False)
    assert refused.returncode == 1
    assert "--force-anneal" in refused.stdout
    assert "Traceback" not in refused.stdout
    assert rates([0] * 4, "--disable-validation", "--force-anneal", 3) == rates_of(2, 2)


def test_a_data_bin_without_a_validation_set_needs_force_anneal(train, small_bin, tmp_path):
    data = shutil.copytree(small_bin, tmp_path / "bin", ignore=shutil.ignore_patterns("valid.*"))
    options = ["--lr-scheduler", "plateau_decay", "--max-epoch", 1]
    refused = train(*options, data=data, check=False)
    assert "has no valid set" in refused.stdout
    assert "Traceback" not in refused.stdout
    train(*options, "--disable-validation", "--force-anneal", 2, data=data)
    assert (tmp_path / "run" / "checkpoint1.pt").exists()


@pytest.mark.parametrize("how", ["finetune", "reset"])
def test_a_new_phase_has_its_own_rate_from_its_first_update(rates, tmp_path, how):
    rates(PLATEAU, save="old")
    old = tmp_path / "old" / "checkpoint_last.pt"
    if how == "finetune":
        values, start = [9, 8], ["--finetune-from-model", old]
    else:
        values, start = [*PLATEAU, 9, 8], ["--restore-file", old, "--reset-lr-scheduler"]
    assert rates(values, *start, "--force-anneal", 1) == rates_of(0, 2)
    assert rates(values, *start, "--lr", 0.5, save="constant") == [0.5, 0.5]


def test_lr_metric_starts_the_decay_while_another_metric_picks_the_checkpoints(train, tmp_path):
    """The made-up `falling` has its plateau in epoch 2, and `rising` is best in epoch 4."""

    def script():
        def valid_step(trainer, sample, stock=Trainer.valid_step):
            epoch = trainer.get_num_updates() // UPDATES_AN_EPOCH
            metrics.log_scalar("falling", [9, 9.5, 8, 7, 6][epoch - 1], round=3)
            metrics.log_scalar("rising", [1, 2, 3, 4, 0][epoch - 1], round=3)
            return stock(trainer, sample)

        Trainer.valid_step = valid_step

    flags = ["--lr-scheduler=plateau_decay", "--lr-metric=falling", "--log-format=json"]
    flags += ["--best-checkpoint-metric=rising", "--maximize-best-checkpoint-metric"]
    # The first training ends before it has judged epoch 2.
    log = "".join(train(*flags, f"--max-epoch={n}", before=script).stdout for n in (2, 5))
    assert "decays from epoch 3 on: falling stalled for 1 epoch(s), at 9.0" in log
    saved = {x.stem: torch.load(x) for x in (tmp_path / "run").glob("*.pt")}
    rates = [
        saved[f"checkpoint{n}"]["last_optimizer_state"]["param_groups"][0]["lr"] for n in "12345"
    ]
    assert rates == rates_of(2, 3)
    assert saved["checkpoint_best"]["extra_state"]["val_loss"] == 4


def test_another_metric_on_resuming_is_not_compared_with_the_old_best(train):
    flags = ("--lr-scheduler=plateau_decay", "--lr-threshold=0.9", "--lr-patience=0")
    train(*flags, "--max-epoch=2", "--lr-patience=5", "--lr-metric=loss")
    log = train(*flags, "--max-epoch=4", "--lr-metric=ppl").stdout
    assert "decays from epoch 5 on: ppl stalled" in log


def test_the_log_says_why_decay_begins_and_an_unknown_metric_is_refused(train):
    flags = ("--lr-scheduler=plateau_decay", "--max-epoch=2")
    assert "from epoch 2 on: --force-anneal" in train(*flags, "--force-anneal=2").stdout
    refused = train(*flags, "--lr-metric=bleu", save="other", check=False).stdout
    assert "Error: Validation gives no bleu" in refused
    assert "Traceback" not in refused
