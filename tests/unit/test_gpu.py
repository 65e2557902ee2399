"""The tuned path on CUDA, against the plain one on the CPU."""

import pytest
import torch
from fairseq.utils import move_to_cuda
from models import loss_and_gradients, make_batch, make_task, pair, relative_error, translations
from torch.testing import assert_close

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]


@pytest.fixture
def task(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    return make_task()


@pytest.mark.parametrize(
    ("precision", "autocast", "tolerance"),
    [("fp32", False, 1e-3), ("bf16", False, 0.06), ("fp32", True, 0.06)],
)
def test_loss_and_gradients_are_the_cpus(task, precision, autocast, tolerance):
    (tuned, plain), batch = pair(task, 0, precision, dropout=0.0), make_batch(task)
    expected = loss_and_gradients(task, plain, batch, 0.1)
    with torch.autocast("cuda", enabled=autocast):
        loss, gradients = loss_and_gradients(task, tuned.cuda(), move_to_cuda(batch), 0.1)
    for found, wanted in zip([loss, *gradients], [expected[0], *expected[1]], strict=True):
        assert relative_error(found.cpu().float(), wanted) < tolerance


@pytest.mark.parametrize("members", [1, 2])
def test_the_beam_is_the_cpus(task, members):
    tuned, plain = zip(*(pair(task, seed) for seed in range(members)), strict=True)
    batch = make_batch(task)
    found = translations(task, [model.cuda() for model in tuned], move_to_cuda(batch))
    assert_close(found, translations(task, plain, batch), atol=1e-3, rtol=1e-3, check_device=False)


def test_a_model_in_half_precision_translates(task):
    (tuned, plain), batch = pair(task), make_batch(task)
    found = translations(task, [tuned.half().cuda()], move_to_cuda(batch))
    scores = (
        [beam[0]["score"] for beam in each] for each in (found, translations(task, [plain], batch))
    )
    assert_close(*scores, atol=0.1, rtol=0, check_device=False)
