"""The tuned path on the device, against the plain one on the CPU."""

import pytest
import torch
from models import (
    loss_and_gradients,
    make_batch,
    make_task,
    moved,
    pair,
    relative_error,
    translations,
)
from torch.testing import assert_close

from wmt17_plugin.environment.gpu_trial import wrong_result
from wmt17_plugin.nn.fast import arithmetic, fused_cell, stepper, teacher_forcing

BEST_WIRING = {"residual": True, "layer_norm": True, "share_all_embeddings": True}
SHAPES = [{}, BEST_WIRING, {"no_case_factor": True, "encoder_layers": 1, "decoder_layers": 3}]


@pytest.fixture(scope="module")
def task():
    return make_task()


@pytest.fixture(params=["fused", "portable"])
def cell(request, device, monkeypatch):
    assert fused_cell.has_fused_cell(device)
    if request.param == "portable":
        for module in (stepper, teacher_forcing):
            monkeypatch.setattr(module, "has_fused_cell", lambda device: False)


def assert_trains_alike(task, device, tuned, plain, tolerance):
    torch.backends.cudnn.allow_tf32 = False
    batch = make_batch(task)
    expected = loss_and_gradients(task, plain, batch, 0.1)
    loss, gradients = loss_and_gradients(task, tuned.to(device), moved(batch, device), 0.1)
    for found, wanted in zip([loss, *gradients], [expected[0], *expected[1]], strict=True):
        assert relative_error(found.cpu().float(), wanted) < tolerance


@pytest.mark.usefixtures("cell")
@pytest.mark.parametrize("shape", SHAPES)
def test_loss_and_gradients_are_the_cpus(task, device, shape):
    assert_trains_alike(task, device, *pair(task, dropout=0.0, **shape), 1e-3)


def test_with_dropout_they_are_the_plain_modules_on_the_same_device(task, device):
    torch.backends.cudnn.allow_tf32 = False
    models = pair(task, variational_dropout=0.2, embed_dropout=0.2, **BEST_WIRING)
    batch = moved(make_batch(task), device)
    found, expected = (loss_and_gradients(task, each.to(device), batch) for each in models)
    assert_close(moved(found, "cpu"), moved(expected, "cpu"), atol=1e-3, rtol=1e-3)


def test_in_bf16_they_are_near_the_cpus(task, device, monkeypatch):
    monkeypatch.setattr(arithmetic, "supports", lambda precision, device: True)
    assert_trains_alike(task, device, *pair(task, 0, "bf16", dropout=0.0), 0.06)
    (tuned, plain), batch = pair(task, 0, "bf16"), make_batch(task)
    assert_scores_alike(task, tuned.to(device), plain, batch, device)


@pytest.mark.usefixtures("cell")
@pytest.mark.parametrize(("members", "shape"), [(1, SHAPES[0]), (2, SHAPES[1]), (1, SHAPES[2])])
def test_the_beam_and_its_alignments_are_the_cpus(task, device, members, shape):
    tuned, plain = zip(*(pair(task, seed, **shape) for seed in range(members)), strict=True)
    batch, tuned = make_batch(task), [model.to(device) for model in tuned]
    found = translations(task, tuned, moved(batch, device), print_alignment="hard")
    expected = translations(task, plain, batch, print_alignment="hard")
    assert_close(found, expected, atol=1e-3, rtol=1e-3)


def assert_scores_alike(task, model, plain, batch, device):
    both = translations(task, [model], moved(batch, device)), translations(task, [plain], batch)
    assert_close(*([float(beam[0]["score"]) for beam in each] for each in both), atol=0.1, rtol=0)


def test_fairseqs_own_half_precision_is_near_the_cpus(task, device):
    if device.type != "cuda":
        pytest.skip("test_half_precision.py has what a CPU can show of it")
    tuned, plain = pair(task, dropout=0.0)
    with torch.autocast("cuda"):
        assert_trains_alike(task, device, tuned, plain, 0.06)
    assert_scores_alike(task, tuned.half().eval(), plain.eval(), make_batch(task), device)


def test_the_encoder_decodes_without_tf32_and_leaves_the_setting_alone(task, device, monkeypatch):
    seen, model, stock, cudnn = [], pair(task)[0].to(device), torch.lstm, torch.backends.cudnn
    cudnn.conv.fp32_precision = "ieee"  # after which reading `allow_tf32` raises
    with monkeypatch.context() as patch, torch.no_grad():
        patch.setattr(torch, "lstm", lambda *a: seen.append(cudnn.rnn.fp32_precision) or stock(*a))
        model.encoder(make_batch(task)["net_input"]["src_tokens"].to(device))
    assert (seen, cudnn.rnn.fp32_precision) == (["ieee"] * 4, "tf32")


def test_the_encoder_has_a_backward_pass_with_dropout_off(task, device):
    model = pair(task)[0].to(device).eval()
    model.encoder(make_batch(task)["net_input"]["src_tokens"].to(device)).states.sum().backward()
    assert model.encoder.network.left_to_right.weight_hh_l0.grad.abs().sum() > 0


def test_a_fused_cell_that_differs_is_not_used(device, monkeypatch):
    stock = fused_cell.fused_cell
    monkeypatch.setattr(fused_cell, "fused_cell", lambda a, b, cell: stock(a, b, 1.01 * cell))
    assert not fused_cell.has_fused_cell.__wrapped__(device)


def test_the_doctors_kernels_give_the_cpus_result(device):
    assert not wrong_result(device)
