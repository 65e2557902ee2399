"""fairseq-train under the divergence monitor. An epoch has three updates."""

import os
import subprocess
from functools import partial
from pathlib import Path

import pytest
import torch
from fairseq.criterions.cross_entropy import CrossEntropyCriterion
from faults import lack_memory, spoil
from support import BIN, ROOT, slow, wmt17
from torch.testing import assert_close

from wmt17_plugin.compat.safe_loading import allow_checkpoint_types
from wmt17_plugin.optim import divergence
from wmt17_plugin.optim.divergence import Incidents
from wmt17_plugin.recipe.phases.trained import epoch_history

COMMON = ["--best-checkpoint-metric", "ppl", "--save-interval-updates", 1, "--lr", 0.5]
IN_EPOCH_3 = partial(spoil, 8, at_rate=0.5)


def restarted(attempt, save_dir):
    """The recipe's loop. The result has the output of all attempts."""
    result = attempt()
    while result.returncode and (save_dir / "restart").exists():
        (save_dir / "restart").unlink()
        earlier, result = result.stdout, attempt()
        result.stdout = earlier + result.stdout
    return result


@pytest.fixture
def monitored(train, tmp_path):
    def run(*options, epochs=3, fault=None, setting="training.lr", check=True, **how):
        def before():
            os.environ["WMT17_WATCH"] = setting
            if fault:
                fault()

        def attempt():
            return train(
                *COMMON, "--max-epoch", epochs, *options, **how, before=before, check=False
            )

        result = restarted(attempt, tmp_path / how.get("save", "run"))
        assert not check or result.returncode == 0, result.stdout[-3000:]
        return result

    return run


@pytest.fixture
def plain(monitored):
    return partial(monitored, setting="")


def weights(save_dir):
    allow_checkpoint_types()
    return torch.load(save_dir / "checkpoint_last.pt")["model"]


def assert_same_weights(first, second):
    assert_close(weights(first), weights(second), atol=0, rtol=0)


def rates(save_dir):
    return [row["lr"] for row in epoch_history(save_dir)]


def test_a_sound_training_has_the_weights_of_an_unmonitored_one(monitored, plain, tmp_path):
    monitored()
    plain(save="plain")
    assert_same_weights(tmp_path / "run", tmp_path / "plain")
    assert not list(tmp_path.glob("run/*.json"))


@pytest.mark.parametrize(
    "options",
    [
        "--lr-scheduler fixed",
        "--lr-scheduler polynomial_decay --total-num-update 9 --optimizer muon",
        *slow("--lr-scheduler plateau_decay --force-anneal 2 --optimizer adam"),
    ],
)
def test_a_last_epoch_that_diverges_is_repeated_as_by_hand_at_half_the_rate(
    monitored, plain, tmp_path, options
):
    options = options.split()
    at_rate = {"fixed": 0.01, "polynomial_decay": 0.002, "plateau_decay": 0.004}[options[1]]
    result = monitored(*options, "--lr", 0.01, fault=partial(spoil, 8, at_rate))
    assert "went back to the end of epoch 2, at a learning rate of 0.005" in result.stdout
    plain(*options, "--lr", 0.01, epochs=2, save="by-hand")
    plain(*options, "--lr", 0.005, save="by-hand")
    assert_same_weights(tmp_path / "run", tmp_path / "by-hand")
    assert not (tmp_path / "run" / "crash.pt").exists()


def test_by_hand_it_exits_and_goes_on_when_the_command_is_run_again(train, tmp_path, monkeypatch):
    monkeypatch.setenv("WMT17_WATCH", "training.lr")
    first = train(*COMMON, "--max-epoch", 3, before=IN_EPOCH_3, check=False)
    assert (first.returncode, (tmp_path / "run" / "restart").read_text()) == (1, "")
    assert first.stdout.endswith("when the same command is run again.\n")
    assert rates(tmp_path / "run") == [0.5, 0.5]
    train(*COMMON, "--max-epoch", 3, before=IN_EPOCH_3)
    assert rates(tmp_path / "run") == [0.5, 0.5, 0.25]
    assert not (tmp_path / "run" / "restart").exists()


def test_a_scheduler_that_only_changes_the_optimizers_rate_is_lowered_once(monitored, tmp_path):
    schedule = ["--lr-scheduler", "reduce_lr_on_plateau", "--lr-patience", 9]
    monitored(*schedule, fault=IN_EPOCH_3)
    monitored(*schedule, epochs=4)
    assert rates(tmp_path / "run") == [0.5, 0.5, 0.25, 0.25]


def test_a_lowered_rate_decays_for_as_many_epochs(monitored, tmp_path):
    schedule = ["--lr-scheduler", "plateau_decay", "--force-anneal", 4, "--stop-min-lr", 0.2]
    monitored(*schedule, epochs=9, fault=IN_EPOCH_3)
    assert rates(tmp_path / "run") == pytest.approx([0.5, 0.5, 0.25, 0.175, 0.1225])


def test_an_infinite_loss_is_divergence_even_with_a_finite_gradient(monitored):
    def fault(stock=CrossEntropyCriterion.compute_loss):
        CrossEntropyCriterion.compute_loss = lambda *a, **k: (stock(*a, **k)[0] + torch.inf, None)

    assert "the loss is not finite" in monitored(fault=fault, check=False).stdout


def test_a_fine_tuning_is_judged_against_the_model_that_it_starts_from(monitored, tmp_path):
    monitored("--lr", 0.01, "--optimizer", "adam", "--save-interval-updates", 0, epochs=12)

    def fault():
        divergence.SETTLING_UPDATES = 30
        spoil(3, at_rate=0.01, factor=0.3)

    start = ["--finetune-from-model", tmp_path / "run/checkpoint_last.pt"]
    monitored(*start, "--lr", 0.01, epochs=1, fault=fault, save="next")
    (rollback,) = Incidents.load(tmp_path / "next").rollbacks
    assert "leapt" in rollback.cause
    assert rates(tmp_path / "next") == [0.005]


def test_a_very_short_training_may_end_worse_than_chance_but_not_after_a_rollback(
    monitored, tmp_path
):
    poor = partial(spoil, 3, at_rate=0.005, factor=6)
    monitored("--lr", 0.01, epochs=1, fault=poor, save="poor")
    assert epoch_history(tmp_path / "poor")[0]["ppl"] > 200  # chance is about 80
    assert rates(tmp_path / "poor") == [0.01]

    monitored("--lr", 0.01, epochs=1, fault=lambda: (poor(), spoil(1, at_rate=0.01)))
    assert rates(tmp_path / "run") == [0.001]


def test_learning_next_to_nothing_is_no_divergence(monitored, tmp_path):
    monitored("--lr", 1e-7, fault=lambda: setattr(divergence, "SETTLING_UPDATES", 0))
    assert Incidents.load(tmp_path / "run") == Incidents()


@pytest.mark.full
def test_later_trainings_start_as_low_if_their_rate_is_the_same_setting(monitored, tmp_path):
    monitored(fault=IN_EPOCH_3)
    for name, start, setting, rate in [
        ("second", "run", "training.lr", 0.25),
        ("third", "second", "training.lr", 0.25),
        ("own", "third", "specialise.lr", 0.5),
    ]:
        model = tmp_path / start / "checkpoint_last.pt"
        monitored("--finetune-from-model", model, epochs=1, save=name, setting=setting)
        assert rates(tmp_path / name) == [rate]
        assert Incidents.load(tmp_path / name).inherited_factor == rate / 0.5


def test_the_fourth_failure_stops_it_and_a_rerun_trains_no_more(monitored, tmp_path):
    first = monitored(fault=partial(spoil, 5, at_rate=0), check=False)
    again = monitored(check=False)
    for result in (first, again):
        assert result.returncode == 1
        assert "Traceback" not in result.stdout
        assert "each of the learning rates 0.5, 0.25, 0.05, 0.005, last in epoch 2" in result.stdout
    assert "begin training epoch" not in again.stdout
    assert rates(tmp_path / "run") == [0.5]


def killed_at(count):
    """Die before that one of the changes to a file that follow the first divergence."""
    IN_EPOCH_3()
    changes, stock_rollback = [], divergence.Monitor.rollback

    def counted(stock):
        def change(path, *args, **options):
            if os.path.lexists(path):
                changes.append(path)
                if len(changes) == count:
                    os._exit(137)
            return stock(path, *args, **options)

        return change

    def rollback(*args):
        for owner, name in ((Path, "unlink"), (Path, "replace"), (os, "rename")):
            setattr(owner, name, counted(getattr(owner, name)))
        return stock_rollback(*args)

    divergence.Monitor.rollback = rollback


@pytest.mark.full
def test_a_kill_while_it_goes_back_changes_nothing(monitored, tmp_path):
    monitored(fault=IN_EPOCH_3)
    for moment in range(1, 99):
        name = f"killed-{moment}"
        status = monitored(fault=partial(killed_at, moment), save=name, check=False).returncode
        if status == 0 and moment > 4:
            break
        assert status == 137
        wmt17("step", "repair", tmp_path / name)
        monitored(fault=IN_EPOCH_3, save=name)
        assert_same_weights(tmp_path / "run", tmp_path / name)
        assert Incidents.load(tmp_path / name) == Incidents.load(tmp_path / "run")


@pytest.mark.full
def test_a_checkpoint_from_before_the_rollback_leads_to_the_same_weights(monitored, tmp_path):
    monitored(fault=IN_EPOCH_3)
    expected = weights(tmp_path / "run")
    for path in tmp_path.glob("run/*.pt"):
        if path.name != "checkpoint1.pt":
            path.write_bytes(b"")
    wmt17("step", "repair", tmp_path / "run")
    monitored()
    assert_close(weights(tmp_path / "run"), expected, atol=0, rtol=0)


@pytest.mark.full
def test_a_pruned_training_that_goes_on_keeps_its_state_to_go_back_to(monitored, tmp_path):
    monitored(epochs=2)
    wmt17("step", "prune", tmp_path / "run", "--keep", 0)
    output = monitored(fault=IN_EPOCH_3).stdout
    assert "begin training epoch 1" not in output
    assert rates(tmp_path / "run") == [None, 0.5, 0.25]


@pytest.mark.full
def test_a_diverged_checkpoint_of_an_unmonitored_training_is_not_gone_on_from(
    monitored, plain, tmp_path
):
    fault = partial(spoil, 5, at_rate=0.5, factor=1000)
    plain(fault=fault)  # which ends well, as fairseq alone does
    known = epoch_history(tmp_path / "run")
    assert known[-1]["ppl"] > 1e9

    start = ["--finetune-from-model", tmp_path / "run/checkpoint_last.pt"]
    assert "starts from, has diverged" in monitored(*start, save="next", check=False).stdout

    monitored(fault=fault)
    monitored(fault=fault, save="always")
    assert_same_weights(tmp_path / "run", tmp_path / "always")
    assert [row["lr"] for row in epoch_history(tmp_path / "run", known)] == [0.5, 0.25, 0.25]


def test_skipped_batches_are_counted_across_runs_and_the_sixth_stops_it(monitored, tmp_path):
    def skipped():
        return Incidents.load(tmp_path / "run").skipped_batches

    monitored(epochs=2, fault=partial(lack_memory, 2, 4, 5))
    assert skipped() == 3
    at_epochs_ends = ["--save-interval-updates", 0]
    result = monitored(*at_epochs_ends, epochs=4, fault=partial(lack_memory, 1, 4, 5), check=False)
    assert result.returncode == 1
    assert "Error: Training skipped 6 batches for lack of memory" in result.stdout
    assert "training.batch_size" in Incidents.load(tmp_path / "run").stopped

    monitored(epochs=4)  # with the memory back, the last two are trained on after all
    assert Incidents.load(tmp_path / "run") == Incidents(skipped_batches=4)


@pytest.mark.full
def test_two_processes_go_back_and_skip_a_batch_together(small_bin, tmp_path):
    def torchrun(fault, name, epochs=3, rate=0.5, setting="training.lr"):
        command = [
            *(BIN / "torchrun", "--nproc-per-node", 2, "--rdzv-backend", "c10d"),
            *("--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"),
            *(ROOT / "tests/support/faults.py", fault, small_bin, "--user-dir", "wmt17_plugin"),
            *("--distributed-world-size", 2, "--distributed-backend", "gloo", "--cpu"),
            *("--ddp-backend", "legacy_ddp", "--load-checkpoint-on-all-dp-ranks"),
            *("--arch", "systran_lstm_tiny", "--criterion", "factored_cross_entropy"),
            *("--optimizer", "sgd", "--clip-norm", 5, *COMMON, "--lr", rate, "--num-workers", 0),
            *("--batch-size", 2, "--required-batch-size-multiple", 1, "--max-epoch", epochs),
            *("--save-dir", tmp_path / name),
        ]
        environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "WMT17_WATCH": setting}
        line = list(map(str, command))
        attempt = partial(subprocess.run, line, env=environment, capture_output=True, text=True)
        result = restarted(attempt, tmp_path / name)
        assert result.returncode == 0, result.stderr[-3000:]

    torchrun("spoil(8, at_rate=0.5)", "run")
    torchrun("None", "by-hand", epochs=2, setting="")
    torchrun("None", "by-hand", rate=0.25, setting="")
    assert_same_weights(tmp_path / "run", tmp_path / "by-hand")

    torchrun("lack_memory(1, 5, rank=1)", "short-of-memory")
    assert Incidents.load(tmp_path / "short-of-memory") == Incidents(skipped_batches=2)
