"""What fairseq's --amp and --fp16 do on a GPU, shown with the CPU's autocast and loss scaler."""

import copy
from argparse import Namespace

import pytest
import torch
from fairseq.dataclass.configs import FairseqConfig
from fairseq.optim import AMPOptimizer
from fairseq.optim.sgd import SGD
from models import loss_and_gradients, make_batch, make_model, make_task, relative_error
from torch.testing import assert_close

from wmt17_plugin.text.case import plain_casings


def amp_sgd(weights):
    inner = SGD(Namespace(lr=[0.5], momentum=0, weight_decay=0), [weights])
    optimizer = AMPOptimizer(FairseqConfig(), [weights], inner)
    optimizer._grad_scaler = torch.amp.GradScaler("cpu", init_scale=128)  # fairseq's is for CUDA
    return optimizer


def update(optimizer, loss):
    """As fairseq's trainer does it."""
    optimizer.zero_grad()
    optimizer.backward(loss)
    optimizer.clip_grad_norm(0)
    optimizer.step()


def test_amp_makes_sgds_whole_update_and_still_skips_an_overflow():
    weights = torch.nn.Parameter(torch.zeros(2))
    optimizer = amp_sgd(weights)
    update(optimizer, weights @ torch.tensor([1.0, -2.0]))
    assert weights.tolist() == [-0.5, 1.0]
    update(optimizer, weights.sum() * 1e38)
    assert weights.tolist() == [-0.5, 1.0]
    assert optimizer.scaler.get_scale() == 64


@pytest.fixture(scope="module")
def task():
    """14,000 words in three casings each."""
    words = (f"w{number}x" for number in range(14_000))
    task = make_task([casing for word in words for casing in plain_casings(word)])
    assert len(task.target_dictionary) == 42_004
    return task


@pytest.mark.parametrize("how", ["amp", "fp16"])
@pytest.mark.parametrize("implementation", ["plain", "tuned"])
@pytest.mark.parametrize("criterion", ["factored_cross_entropy", "label_smoothed_cross_entropy"])
def test_the_smoothed_loss_and_its_gradients_are_those_of_fp32(
    task, how, implementation, criterion
):
    # With layer norm the encoder does without nn.LSTM, which many CPUs cannot run in fp16.
    model = make_model(task, implementation=implementation, dropout=0, layer_norm=True)
    model.decoder.output.cases.weight.data *= 10  # as sure of a case as a trained model is
    batch = make_batch(task)
    expected, expected_gradients = loss_and_gradients(task, model, batch, 0.1, criterion)
    if how == "fp16":
        model = copy.deepcopy(model).half()
    forward = torch.autocast("cpu", torch.float16, enabled=how == "amp")(model.forward)
    model.forward = forward  # fairseq runs the backward pass outside of autocast
    found, gradients = loss_and_gradients(task, model, batch, 0.1, criterion)
    assert_close(found, expected, atol=0.1, rtol=0.01)
    flat = (
        torch.cat([g.flatten().float() for g in each]) for each in (gradients, expected_gradients)
    )
    assert relative_error(*flat) < 0.03


def test_the_smoothing_sum_goes_back_in_fp32_even_under_autocast():
    layer = make_model(make_task()).decoder.output
    cases, weights = torch.rand(3, 5, requires_grad=True), torch.rand(5, 40) + 0.1
    total = layer.summed_logs(cases, weights, torch.ones(40)).sum()
    with torch.autocast("cpu", torch.bfloat16):
        (found,) = torch.autograd.grad(total, cases)
    assert_close(found, (1 / (cases @ weights)) @ weights.T)
