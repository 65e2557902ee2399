"""The exported graphs, against the plain modules in torch."""

import numpy as np
import pytest
import torch
from models import exported, make_batch, make_model, make_task, on_the_runtime, on_torch

from wmt17_plugin.model import attention
from wmt17_plugin.runtime import graphs
from wmt17_plugin.runtime.export import ExportError, export_graphs, key_of_network
from wmt17_plugin.search.beam_search import SearchOptions, search
from wmt17_plugin.search.repetition import Allowed, Repeats

SHAPES = [
    {},
    {"no_case_factor": True},
    {"encoder_layers": 1, "decoder_layers": 3},
    {"encoder_layers": 3, "decoder_layers": 1},
    {"share_all_embeddings": True},
    {"residual": True, "layer_norm": True, "variational_dropout": 0.3, "embed_dropout": 0.2},
]


@pytest.fixture(scope="module")
def task():
    return make_task()


def sources_of(task, left_pad=False):
    batch = make_batch(task, [(n % 7 + 1, 2) for n in range(9)], left_pad_source=left_pad)
    return batch["net_input"]["src_tokens"].numpy()


def ending_model(task, seed=0, **options):
    model = make_model(task, seed, **options)
    words = model.decoder.output.words
    getattr(words, "softmax", words).bias.data[task.target_dictionary.eos()] += 1
    return model


def searched(backend, sources, **options):
    chosen = {"beam": 4, "max_lengths": [7] * len(sources), "length_penalty": 1.0} | options
    return [each for beam in search(backend, sources, SearchOptions(**chosen)) for each in beam]


def assert_same(found, expected):
    assert [each.tokens.tolist() for each in found] == [each.tokens.tolist() for each in expected]
    for ours, plain in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours.token_scores, plain.token_scores, atol=1e-4)
        np.testing.assert_allclose(ours.attention, plain.attention, atol=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("left_pad", [False, True])
def test_every_model_option_searches_as_the_plain_modules_do(task, shape, left_pad):
    tuned, plain = (ending_model(task, implementation=x, **shape) for x in ("tuned", "plain"))
    sources = sources_of(task, left_pad)
    assert_same(searched(on_the_runtime([tuned]), sources), searched(on_torch([plain]), sources))


@pytest.mark.parametrize(
    "options",
    [
        {"beam": 1},
        {"min_length": 5, "length_penalty": 0.3},
        {"unk_penalty": -3.0},
        {"max_lengths": range(1, 10)},
        {"min_length": 7, "repeats": [Allowed(Repeats(1, 1), Repeats(1, 1))] * 9},
    ],
)
def test_so_does_an_ensemble_of_unlike_models_under_every_option_of_the_search(task, options):
    models = [ending_model(task, seed, **SHAPES[seed]) for seed in (0, 2, 5)]
    options = options | {"symbols": task.target_dictionary.symbols}
    sources = sources_of(task)
    assert_same(*(searched(on(models), sources, **options) for on in (on_the_runtime, on_torch)))


@pytest.mark.parametrize("shape", [SHAPES[0], SHAPES[-1]])
def test_int8_is_near_fp32_also_where_the_states_have_no_bound(task, shape):
    models, sources = [ending_model(task, **shape)], sources_of(task)
    exact, low = (
        np.array([x.score for x in searched(on_the_runtime(models, None, each), sources, beam=1)])
        for each in ("fp32", "int8")
    )
    assert 0 < np.median(abs(exact - low)) < 0.02


def test_the_key_follows_the_weights_the_options_the_source_and_the_runtime(task, monkeypatch):
    model = make_model(task)
    keys = [key_of_network(model.parts()), key_of_network(make_model(task, residual=True).parts())]
    assert key_of_network(make_model(task, precision="int8").parts()) == keys[0]
    model.decoder.output.words.bias.data[5] += 1e-3
    keys.append(key_of_network(model.parts()))
    monkeypatch.setattr(graphs, "_SOURCE", ["edited"])
    keys.append(key_of_network(model.parts()))
    monkeypatch.setattr("onnxruntime.__version__", "99")
    keys.append(key_of_network(model.parts()))
    assert len(set(keys)) == 5


def test_an_edit_that_a_trace_would_get_wrong_is_not_exported(task, monkeypatch, tmp_path):
    """A trace keeps the branch that its own short sentences took."""
    stock = attention.GeneralAttention.forward

    def by_length(self, hidden, memory):
        is_long = int(memory.values.size(1)) > 3
        return stock(self, hidden, memory._replace(values=memory.values * (1 + is_long)))

    model = make_model(task, implementation="plain")
    monkeypatch.setattr(attention.GeneralAttention, "forward", by_length)
    monkeypatch.setattr("wmt17_plugin.runtime.export.is_network_patched", lambda: False)
    with pytest.raises(ExportError, match="other scores than the plain modules"):
        export_graphs(model.parts(), ["key"], tmp_path)


def test_exporting_leaves_the_model_as_it_was(task):
    model = make_model(task, 7).train()
    classes = [type(each) for each in model.modules()]
    weights, draws = [each.clone() for each in model.parameters()], torch.get_rng_state()
    exported(model)
    assert [type(each) for each in model.modules()] == classes
    assert all(each.training for each in model.modules())
    assert all(map(torch.equal, model.parameters(), weights))
    assert torch.equal(torch.get_rng_state(), draws)
