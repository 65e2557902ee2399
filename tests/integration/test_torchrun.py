"""Two CPU processes on the tuned path, against one that sums two batches on the plain path."""

import os
import subprocess

import pytest
import torch
from support import BIN, ROOT, lines_of, write_lines

from wmt17_plugin.compat.safe_loading import allow_checkpoint_types

pytestmark = pytest.mark.xdist_group("torchrun")

UPDATES_AN_EPOCH = 3  # of five batches, so that one rank has nothing for the last
TORCHRUN = [BIN / "torchrun", "--nproc-per-node", 2, "--rdzv-backend", "c10d"]
TORCHRUN += ["--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
TWO_RANKS = ["--distributed-world-size", 2, "--distributed-backend", "gloo"]
TWO_RANKS += ["--ddp-backend", "legacy_ddp", "--load-checkpoint-on-all-dp-ranks"]


@pytest.fixture(scope="module")
def record(small_bin, tmp_path_factory):
    folder = tmp_path_factory.mktemp("torchrun")
    domain = write_lines(folder / "domain", lines_of(small_bin.parent / "text.en")[:3])

    def train(name, *options, ranks=2):
        launcher, own = (TORCHRUN, TWO_RANKS) if ranks == 2 else ([BIN / "python"], [])
        command = [
            *(
                *launcher,
                ROOT / "tests/support/recorded_training.py",
                folder / name,
                small_bin,
                *own,
            ),
            *("--user-dir", "wmt17_plugin", "--arch", "systran_lstm_tiny", "--dropout", 0, "--cpu"),
            *("--task", "moore_lewis", "--in-domain", domain, "--select-top", 10),
            *("--criterion", "factored_cross_entropy", "--optimizer", "sgd", "--sentence-avg"),
            *("--lr", 0.2, "--lr-scheduler", "plateau_decay", "--lr-threshold", 0.5),
            *("--batch-size", 2, "--required-batch-size-multiple", 1, "--num-workers", 0),
            *("--clip-norm", 5, "--max-epoch", 4, "--save-dir", folder / name, *options),
        ]
        environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "WMT17_QUICK_START": "1"}
        result = subprocess.run(list(map(str, command)), env=environment, capture_output=True)
        assert result.returncode == 0, result.stderr.decode()[-3000:]
        return [torch.load(folder / f"{name}.{rank}") for rank in range(ranks)]

    train.folder = folder
    return train


@pytest.fixture(scope="module")
def ranks(record):
    return record("two")


@pytest.fixture(scope="module")
def alone(record):
    return record("one", "--update-freq", 2, "--implementation", "plain", ranks=1)[0]


def each(key, updates):
    return [update[key] for update in updates]


def test_the_ranks_have_the_same_gradients_as_each_other_and_as_one_process(ranks, alone):
    first, second = (each("gradients", rank) for rank in ranks)
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    for found, expected in zip(first, each("gradients", alone), strict=True):
        torch.testing.assert_close([*found.values()], [*expected.values()], atol=1e-4, rtol=1e-3)


def test_the_ranks_find_the_same_plateau_as_one_process(ranks, alone):
    rates = [rate for rate in (0.2, 0.2, 0.14, 0.098) for _ in range(UPDATES_AN_EPOCH)]
    for updates in (*ranks, alone):
        assert each("rate", updates) == pytest.approx(rates)


def test_the_ranks_select_the_same_pairs_as_one_process(ranks, alone):
    assert len(alone[0]["selection"]) == 10
    assert each("selection", ranks[0]) == each("selection", ranks[1]) == each("selection", alone)


@pytest.mark.full
def test_two_ranks_resume_inside_an_epoch_and_at_the_plateau(record, ranks):
    parts = [record("resumed", "--max-update", update)[1] for update in (4, 6, 12)]
    assert list(map(len, parts)) == [4, 2, 6]
    assert [rate for part in parts for rate in each("rate", part)] == each("rate", ranks[1])
    allow_checkpoint_types()
    weights = (torch.load(record.folder / x / "checkpoint_last.pt") for x in ("two", "resumed"))
    torch.testing.assert_close(*(state["model"] for state in weights), atol=0, rtol=0)
