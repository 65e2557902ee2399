"""Operations and waits for the device, against fairseq's `lstm` of the same depth."""

from argparse import Namespace

import pytest
import torch
from fairseq.criterions import CRITERION_REGISTRY
from fairseq.models.lstm import LSTMModel
from models import make_batch, make_model, make_task, moved, translations

from wmt17_plugin.fast import output
from wmt17_plugin.fast.graphs import has_graphs

DEPTH = {"encoder_layers": 4, "decoder_layers": 4}
WIRINGS = {
    "paper": {},
    "best": {"residual": True, "layer_norm": True, "share_all_embeddings": True},
}


@pytest.fixture(scope="module")
def task():
    return make_task()


@pytest.fixture(scope="module")
def models(task, device):
    assert has_graphs(device)  # its trial comes once in a process
    sizes = {
        f"{side}_{n}": 8 for side in ("encoder", "decoder") for n in ("embed_dim", "hidden_size")
    }
    options = Namespace(
        **DEPTH, **sizes, decoder_out_embed_dim=8, encoder_bidirectional=True, criterion=None
    )
    found = {name: make_model(task, **DEPTH, **each) for name, each in WIRINGS.items()}
    found["stock"] = LSTMModel.build_model(options, task)
    return {name: model.to(device) for name, model in found.items()}


def batch_of(task, device, length, sentences=4):
    return moved(make_batch(task, [(length - n % 4,) * 2 for n in range(sentences)]), device)


def assert_ours_cost_no_more(costs):
    for name in WIRINGS:
        print(f"{name}: {costs[name]}, against {costs['stock']} operations, waits and launches")
        assert 0 < costs[name][0] <= costs["stock"][0]
        assert 0 < costs[name][1] <= costs["stock"][1]
        assert 0 < costs[name][2] <= costs["stock"][2] / 2


def test_an_update_costs_no_more_than_the_stock_lstms(task, device, models, counting):
    criterion, costs = CRITERION_REGISTRY["factored_cross_entropy"](task, True, 0.1), {}
    batch = batch_of(task, device, 15)
    for name, model in models.items():
        with counting() as counts:
            criterion(model.train(), batch)[0].backward()
        costs[name] = [each.total() for each in counts]
        assert name == "stock" or counts[0]["cudnn"] == 2 * DEPTH["encoder_layers"]
    assert_ours_cost_no_more(costs)


def searched(task, model, batch, steps, counting, **options):
    with counting() as counts:
        translations(task, [model.eval()], batch, min_len=steps, max_len_b=steps, **options)
    return torch.tensor([each.total() for each in counts])


def test_a_search_step_costs_no_more_than_the_stock_lstms(task, device, models, counting):
    batch, costs = batch_of(task, device, 6), {}
    for name, model in models.items():
        short, longer = (searched(task, model, batch, steps, counting) for steps in (3, 4))
        costs[name] = (longer - short).tolist()
    assert_ours_cost_no_more(costs)


@pytest.mark.parametrize("name", ["paper", "stock"])
def test_alignments_add_a_few_waits_to_a_batch(task, device, models, counting, name):
    batch = batch_of(task, device, 6, sentences=8)
    plain, aligned = (
        searched(task, models[name], batch, 3, counting, print_alignment=how)
        for how in (None, "hard")
    )
    assert (aligned - plain)[1] <= 5


def test_the_smoothing_sum_is_taken_in_blocks(task, device, models, counting, monkeypatch):
    layer, logs = models["paper"].decoder.output, []
    for numbers in (10**8, 2 * layer.words.out_features):
        monkeypatch.setattr(output, "_NUMBERS_IN_A_GPUS_BLOCK", numbers)
        features, targets = torch.rand(6, 12).to(device), torch.arange(4, 10).to(device)
        with counting() as (operations, *_):
            layer.target_log_probs(features, targets, with_total=True)
        logs.append(operations["log_"])
    assert logs == [1, 3]
