"""The sampled softmax, against the exact loss that it estimates."""

import pytest
import torch

from wmt17_plugin.fast.network import build_network
from wmt17_plugin.model.network import Entries, randomise
from wmt17_plugin.model.options import ModelOptions
from wmt17_plugin.model.output import WordSample

SYMBOLS = ("<pad>", *(case(f"word{n}") for n in range(600) for case in (str.lower, str.title)))


def output_layer(**options):
    torch.manual_seed(1)
    sizes = {"encoder_layers": 1, "decoder_layers": 1, "hidden_size": 16, "embed_dim": 8}
    entries = Entries(SYMBOLS, 1)
    (_, _, output), _ = build_network(ModelOptions(**sizes, **options), entries, entries)
    randomise(output.parameters(), 0.5)
    return output


def loss_and_gradient(output, sampled_words):
    features = torch.linspace(-1, 1, 20 * 16).view(20, 16).sin().requires_grad_()
    chosen, total = output.target_log_probs(
        features, torch.arange(1, 1200, 60), True, sampled_words
    )
    loss = -(0.9 * chosen + 0.1 * total / len(SYMBOLS))
    return loss.detach(), torch.autograd.grad(loss.sum(), features)[0]


def test_a_sample_has_the_batchs_words_and_about_its_size():
    torch.manual_seed(1)
    own = torch.tensor([29_999, 7, 7, 12_000])
    sample = WordSample.draw(own, 30_000, 1000)
    assert sample.words[sample.places].equal(own)
    assert sample.weights[sample.places].tolist() == [1] * 4
    assert len(sample.words) == pytest.approx(1000, rel=0.1)
    assert float(sample.weights.sum()) == pytest.approx(30_000, rel=0.1)


@pytest.mark.parametrize("implementation", ["plain", "tuned"])
@pytest.mark.parametrize("shape", [{}, {"no_case_factor": True}, {"share_all_embeddings": True}])
def test_on_average_it_is_the_exact_loss(implementation, shape):
    output = output_layer(implementation=implementation, **shape)
    exact = loss_and_gradient(output, 0)
    draws = [loss_and_gradient(output, 200) for _ in range(200)]
    assert (draws[0][0] - exact[0]).abs().max() > 1e-3
    for found, expected in zip(zip(*draws, strict=True), exact, strict=True):
        torch.testing.assert_close(torch.stack(found).mean(0), expected, atol=0.03, rtol=0)
    torch.testing.assert_close(loss_and_gradient(output, 5000), exact, atol=0, rtol=0)
