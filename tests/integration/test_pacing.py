"""`--fit-seconds` in fairseq's training loop, with 12 updates an epoch and a made-up clock."""

import json
import os
import subprocess
from statistics import fmean
from types import SimpleNamespace

import pytest
import torch
from fairseq.trainer import Trainer
from support import BIN

from wmt17_plugin.plugin import linear_to_zero
from wmt17_plugin.recipe.phases.trained import epoch_history
from wmt17_plugin.translation.checkpoint import read_checkpoint

FITTING = ("--lr-scheduler", "linear_to_zero", "--batch-size", 1, "--max-epoch", 8)


@pytest.fixture
def rates(train, tmp_path):
    """Train on, with so many seconds for an update, and return each update's learning rate."""

    def run(seconds, *options):
        log = tmp_path / "rates"
        log.write_text("")

        def script():
            def train_step(trainer, samples, stock=Trainer.train_step):
                with log.open("a") as stream:
                    print(trainer.optimizer.get_lr(), file=stream)
                clock.append(seconds if clock else 100)  # the first update is slow
                return stock(trainer, samples)

            clock, Trainer.train_step = [], train_step
            linear_to_zero.time = SimpleNamespace(monotonic=lambda: sum(clock))

        train(*FITTING, *options, before=script)
        return list(map(float, log.read_text().split()))

    return run


def test_the_length_follows_from_the_speed_and_a_resume_keeps_it(rates, tmp_path):
    options, folder = ("--fit-seconds", 156, "--fit-other-epochs", 1), tmp_path / "run"
    found = rates(2, *options)  # 78 updates, less 12, of which a fifth are timed
    assert found == pytest.approx([1] * 14 + [n / 52 for n in range(52, 0, -1)])
    history = epoch_history(folder)
    assert [row["updates"] for row in history] == [12] * 5 + [6]
    means = [fmean(found[n : n + 12]) for n in range(0, 66, 12)]
    assert [row["lr"] for row in history] == pytest.approx(means)
    assert rates(2, *options) == []

    weights = read_checkpoint(folder / "checkpoint_last.pt")["model"]
    (folder / "checkpoint1.pt").replace(folder / "checkpoint_last.pt")  # from before the fit
    assert rates(5, *options) == found[12:]
    resumed = read_checkpoint(folder / "checkpoint_last.pt")["model"]
    torch.testing.assert_close(resumed, weights, atol=0, rtol=0)


@pytest.mark.full
@pytest.mark.parametrize(
    ("seconds", "other_epochs", "updates"), [(10_000, 0, 96), (150, 100, 30), (1, 0, 20)]
)
def test_it_ends_with_the_last_epoch_and_no_other_work_takes_all_its_time(
    rates, seconds, other_epochs, updates
):
    found = rates(1, "--fit-seconds", seconds, "--fit-other-epochs", other_epochs)
    assert len(found) == updates
    assert found[-1] < 0.11


@pytest.mark.full
def test_two_processes_agree_on_the_length(small_bin, tmp_path):
    command = [
        *(BIN / "torchrun", "--nproc-per-node", 2, "--rdzv-backend", "c10d", "--no-python"),
        *("--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1", BIN / "fairseq-train"),
        *(small_bin, "--user-dir", "wmt17_plugin", "--arch", "systran_lstm_tiny", "--cpu"),
        *("--distributed-world-size", 2, "--distributed-backend", "gloo", "--num-workers", 0),
        *("--ddp-backend", "legacy_ddp", "--optimizer", "sgd", "--lr", 0.1, *FITTING),
        *("--required-batch-size-multiple", 1, "--fit-seconds", 0.001, "--save-dir", tmp_path),
    ]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run(list(map(str, command)), env=environment, check=True, capture_output=True)
    assert json.loads((tmp_path / "length.json").read_text())["updates"] == 20
    assert [row["updates"] for row in epoch_history(tmp_path)] == [6, 6, 6, 2]
