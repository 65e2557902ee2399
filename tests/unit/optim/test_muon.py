"""Muon against torch's own optimizers."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from wmt17_plugin.optim import muon
from wmt17_plugin.optim.muon import HIDDEN, Muon, mark_hidden_matrices

RATE, DECAY, FACTOR = 0.01, 0.5, 4.0


def change(module, make_optimizer, steps=5):
    """What seeded gradients do to a module's weight."""
    draws = torch.Generator().manual_seed(1)
    start = torch.randn(module.weight.shape, generator=draws) / 10
    module.weight.data.copy_(start)
    mark_hidden_matrices(module)
    optimizer = make_optimizer([module.weight])
    for _ in range(steps):
        module.weight.grad = torch.randn(start.shape, generator=draws)
        optimizer.step()
    return module.weight.detach() - start


def ours(weights):
    return Muon(weights, RATE, DECAY, FACTOR)


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="torch has had a Muon since 2.9")
@pytest.mark.parametrize("in_bf16", [False, True])
@pytest.mark.parametrize("shape", [(16, 64), (64, 16), (24, 24)])
def test_a_hidden_matrix_moves_as_under_torchs_muon(shape, in_bf16, monkeypatch):
    def torchs(weights):
        return torch.optim.Muon(weights, RATE, DECAY, 0.9, adjust_lr_fn="match_rms_adamw")

    monkeypatch.setattr(muon, "supports", lambda *_: in_bf16)
    found, expected = (change(nn.Linear(*shape), each) for each in (ours, torchs))
    assert (found - expected).norm() < 0.03 * expected.norm()  # torch's works in bf16


def test_an_embedding_moves_as_under_torchs_adamw_at_the_higher_rate():
    def torchs(weights):
        return torch.optim.AdamW(weights, RATE * FACTOR, (0.9, 0.98), weight_decay=DECAY / FACTOR)

    assert_close(*(change(nn.Embedding(30, 8), each) for each in (ours, torchs)))


def test_weights_without_a_gradient_or_with_a_zero_one_stay():
    layer = nn.Linear(4, 4)
    mark_hidden_matrices(layer)
    before = {name: weights.clone() for name, weights in layer.state_dict().items()}
    layer.weight.grad = torch.zeros(4, 4)
    Muon(layer.parameters(), RATE, 0.0, FACTOR).step()
    assert_close(dict(layer.state_dict()), before, atol=0, rtol=0)


@pytest.mark.parametrize("shape", [(256, 64), (64, 256)])
def test_a_rough_step_is_near_the_polar_factor_and_no_gradient_gives_none(shape):
    torch.manual_seed(1)
    gradient = torch.randn(shape) * torch.logspace(0, -1, 64).view(
        (1, 64) if shape[1] == 64 else (64, 1)
    )
    weights = [torch.zeros(shape, requires_grad=True) for _ in range(2)]
    for each, given in zip(weights, (gradient, torch.zeros(shape)), strict=True):
        each.param_group, each.grad = HIDDEN, given
    Muon(weights, RATE, 0.0, FACTOR, rough=True).step()
    left, _, right = torch.linalg.svd(gradient, full_matrices=False)
    polar, step = (left @ right).flatten(), -weights[0].detach().flatten()
    assert torch.cosine_similarity(step, polar, 0) > 0.93
    assert torch.cosine_similarity(gradient.flatten(), polar, 0) < 0.87
    assert not weights[1].any()
