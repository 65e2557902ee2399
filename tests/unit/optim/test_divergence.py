"""The rule for a training that has diverged, and how its incidents reach the terminal."""

import math

import pytest
import torch

from wmt17_plugin.errors import UserError
from wmt17_plugin.io.storage import read_json, write_json
from wmt17_plugin.optim.divergence import Incidents, Monitor, Rollback
from wmt17_plugin.recipe.layout import RunId
from wmt17_plugin.recipe.stages import Stage
from wmt17_plugin.translation.checkpoint import write_checkpoint
from wmt17_plugin.workflow.display import Display
from wmt17_plugin.workflow.stage import Task


def first_divergence(perplexities, updates_an_epoch, chance):
    monitor = Monitor("training.lr", chance)
    for epoch, perplexity in enumerate(perplexities, 1):
        if cause := monitor.divergence(perplexity, epoch * updates_an_epoch):
            return epoch, monitor.good_epoch, cause
        monitor.accept(epoch, perplexity, epoch * updates_an_epoch)
    return None


SOUND = {
    "the paper, en-de": ([20.85, 12.59, 12.66, 10.55, 12.87, 12.91, 12.0, 12.26], 90_000, 30_000),
    "multi30k, en-de": ([53.03, 5.51, 6.66, 6.08, 4.64, 5.17], 900, 8000),
    "the stored tiny run": ([39.64, 4.78, 12.77, 9.91, 12.63, 10.01, 5.88, 2.97, 3.79], 38, 38),
    "the first updates at the paper's rate": ([33_068, 5235, 1.49e6, 85_760, 174], 12, 998),
    "slow learning": ([1003, 1004, 1001, 999], 1000, 998),
    "overfitting": ([40, 30, 45, 70, 110, 160], 1000, 998),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_training_has_not_diverged(name):
    assert first_divergence(*SOUND[name]) is None


@pytest.mark.parametrize(
    ("perplexities", "updates", "epoch", "back_to", "cause"),
    [
        ([16, 10, 35], 250, 3, 2, "leapt from 10 to 35"),
        ([20_146], 250, 1, 0, "worse than chance (998)"),
        ([600, 900, 1300], 250, 3, 2, "worse than chance"),
        ([1e20], 3, 1, 0, "worse than chance"),
        ([500, 40_000, 50_000], 40, 3, 1, "worse than chance"),
        ([16, math.nan], 3, 2, 1, "not finite"),
        ([math.inf], 3, 1, 0, "not finite"),
    ],
)
def test_divergence_is_named_with_the_last_good_epoch(perplexities, updates, epoch, back_to, cause):
    found = first_divergence(perplexities, updates, chance=998)
    assert found[:2] == (epoch, back_to)
    assert cause in found[2]


@pytest.mark.parametrize(
    ("good_epochs", "rates"),
    [((0, 0, 0, 0), [50, 10, 1, None]), ((1, 4, 4, 7), [50, 25, 5, None])],
)
def test_the_rate_falls_further_when_the_same_state_fails_again(good_epochs, rates):
    rollbacks, rate = [], 100
    for epoch in good_epochs:
        monitor = Monitor("training.lr", 998, good_epoch=epoch)
        rollbacks.append(monitor.rollback(epoch + 1, "", rate, rollbacks))
        rate = rollbacks[-1].lowered_to
    assert [each.lowered_to for each in rollbacks] == rates


def test_the_terminal_tells_each_incident_once_even_of_a_stage_never_seen_running(tmp_path, capsys):
    stage = Stage(name="x", phase="parallel", run=RunId(), outputs=["checkpoints/de-en/parallel"])
    display, save_dir = Display(tmp_path, [stage]), tmp_path / stage.outputs[0]
    rollbacks = [Rollback(2, "it leapt", 1, 30, 15)]
    Incidents(rollbacks).save(save_dir)
    for _ in range(2):
        display.progress([Task(stage)])
    Incidents(rollbacks, skipped_batches=2).save(save_dir)
    display.finished(Task(stage), 1)
    assert [line.partition(": ")[2] for line in capsys.readouterr().err.splitlines()] == [
        "Epoch 2 diverged at a base learning rate of 30: it leapt. "
        "Training went back to the end of epoch 1, at a learning rate of 15.",
        "Training skipped 2 batches for lack of memory.",
        "done in 1 s",
    ]


@pytest.mark.parametrize("value", [math.nan, -math.inf])
def test_no_model_is_written_of_weights_that_are_not_finite(tmp_path, value):
    weights = torch.tensor([1.0, value])
    with pytest.raises(UserError, match=r"output\.bias are not finite"):
        write_checkpoint({"model": {"output.bias": weights}}, tmp_path / "model.pt")
    assert not list(tmp_path.iterdir())
    write_checkpoint({"model": {"positions._float_tensor": weights}}, tmp_path / "model.pt")


def test_incidents_keep_their_keys_in_the_file(tmp_path):
    setback = {"epoch": 2, "cause": "it leapt", "back_to": 1, "lr": 30, "lowered_to": 15}
    stored = {"setbacks": [setback], "inherited_factor": 0.5, "skipped_batches": 1, "stopped": None}
    write_json(tmp_path / "incidents.json", stored, 1)
    incidents = Incidents.load(tmp_path)
    assert incidents == Incidents([Rollback(2, "it leapt", 1, 30, 15)], 0.5, 1)
    incidents.save(tmp_path / "again")
    assert read_json(tmp_path / "again" / "incidents.json", 1) == stored
