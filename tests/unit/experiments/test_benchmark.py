"""The benchmark's own arithmetic. No test times anything."""

import math
from itertools import islice

import pytest
import torch
from fairseq.criterions import CRITERION_REGISTRY
from models import make_batch, make_model, make_task
from support import DATA, ROOT, installed, needs_real_text
from torch.utils.flop_counter import FlopCounterMode

from experiments.benchmarks import sizes
from experiments.benchmarks.comparison import PEERS, UNFACTORED, Comparison
from experiments.benchmarks.growing_text import growing_lines
from experiments.benchmarks.peak_memory import measure
from experiments.benchmarks.worker import Batch
from wmt17_plugin.io.lines import read_lines


def test_the_counted_operations_are_those_that_torch_counts_in_the_plain_model(monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    monkeypatch.setattr(sizes, "WORDS", 500)
    task, size = make_task([f"w{n}" for n in range(496)]), sizes.Size(3, 96, 64)
    depths = {"encoder_layers": 3, "decoder_layers": 3, "hidden_size": 96, "embed_dim": 64}
    model = make_model(task, implementation="plain", no_case_factor=True, **depths)
    criterion = CRITERION_REGISTRY["factored_cross_entropy"](task, True, 0.0)
    with FlopCounterMode(display=False) as counter:
        criterion(model, make_batch(task, [(12, 15), (9, 11)]))[0].backward()
    batch = Batch([["a"] * 11, ["a"] * 8], [["b"] * 14, ["b"] * 10], 0)
    assert size.operations("train", [batch]) == pytest.approx(counter.get_total_flops(), rel=0.03)


def test_ratios_are_against_the_faster_peer_within_each_repeat():
    comparison, figures = Comparison("job", 600, 10**9, ""), {"parameters": 1, "peak": 1}
    seconds = {
        PEERS[0]: [9, 9, 9],
        PEERS[1]: [6, 8, 4],
        "ours, fp32": [3, 2, 4],
        UNFACTORED: [2] * 3,
    }
    for name, each in seconds.items():
        for one in each:
            comparison.add(name, one, figures | {"working_peak": 1}, 1e9)
    ours = next(line for line in str(comparison).split("\n") if "ours, fp32  " in line)
    cells = [cell.strip() for cell in ours.split("|")[3:7]]
    assert cells == ["200 (150 to 300)", "2.00 (1.00 to 4.00)", "33% of 1", "6.00"]
    assert "costs 50.0%" in str(comparison)


def test_missing_text_is_refused_before_anything_is_installed(tmp_path):
    arguments = ["-m", "experiments.benchmarks", "--data", tmp_path, "--work", tmp_path / "work"]
    result = installed("python", *arguments, cwd=ROOT, check=False)
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert "europarl/train.en.gz" in result.stderr
    assert not any((tmp_path / "work").iterdir())


@needs_real_text
def test_the_synthetic_vocabulary_follows_heaps_law():
    real = list(islice(read_lines(DATA / "europarl" / "train.de.gz"), 2000))
    lines = list(islice(growing_lines(real, seed=1), 100_000))
    sizes = [len({w for line in lines[:n] for w in line.split()}) for n in (10_000, 100_000)]
    assert math.log10(sizes[1] / sizes[0]) == pytest.approx(1 / 1.7, abs=0.1)


def test_peak_memory_is_that_of_all_processes_together(tmp_path):
    hold = "python -I -S -c 'import time; held = b\"x\" * 10**8; time.sleep(2)'"
    assert measure(f"{hold} | {hold}", tmp_path).peak_bytes == pytest.approx(2e8, rel=0.15)


@pytest.mark.full
@needs_real_text
def test_the_benchmark_at_scale_can_run_every_stage(tmp_path):
    options = ["--only", "scale", "--lines", 10_000, "--data", DATA, "--work", tmp_path]
    result = installed("python", "-m", "experiments.benchmarks", *options, cwd=ROOT)
    assert all(f"| {stage} " in result.stdout for stage in ("clean", "back-translate", "select"))


@pytest.mark.full
def test_two_workers_of_one_model_train_side_by_side(tmp_path):
    options = ["--only", "small", "--offline", "--repeats", 1, "--work", tmp_path]
    result = installed("python", "-m", "experiments.benchmarks", *options, cwd=ROOT)
    assert "| fairseq lstm, with our malloc setting " in result.stdout
    assert "Saving checkpoint" not in (tmp_path / "stock-malloc-fp32.log").read_text()
