"""An edit to a plain module takes effect, although the tuned path is the default."""

import itertools
import random
from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch
from models import loss_and_gradients, make_batch, make_model, make_task, translations
from torch.nn import functional
from torch.testing import assert_close

from wmt17_plugin import errors
from wmt17_plugin.fast import hardware, network, teacher_forcing
from wmt17_plugin.model import decoder, encoder
from wmt17_plugin.model.attention import GeneralAttention
from wmt17_plugin.model.decoder import InputFeedingDecoder, Stepper
from wmt17_plugin.model.embedding import FactoredEmbedding
from wmt17_plugin.model.encoder import SummedEncoder
from wmt17_plugin.model.lstm import Connections
from wmt17_plugin.model.network import WithoutWeights
from wmt17_plugin.model.options import FALLBACK_NOTICE, ModelOptions, _option
from wmt17_plugin.model.output import FactoredOutput, WordSoftmax


@pytest.fixture(scope="module")
def task():
    return make_task()


@pytest.fixture(autouse=True)
def restart(monkeypatch):
    """Forgets what this process has found and said."""

    def forget():
        network._difference.cache_clear()
        errors.warn_once.cache_clear()

    forget()
    yield forget
    forget()


def changing(change):
    """An edit that changes a function's result, or the first of its results."""

    def edit(stock):
        def edited(*args, **kwargs):
            result = stock(*args, **kwargs)
            if isinstance(result, tuple):
                return change(result[0]), *result[1:]
            return change(result)

        return edited

    return edit


def dropping_more_in_training(stock):
    return lambda self, below, training: functional.dropout(below, 0.6, training)


def without_input_feeding(stock):
    def step(self, gates, state, memory):
        return stock(self, gates, state._replace(attentional=0 * state.attentional), memory)

    return step


def with_a_new_gain(stock):
    def forward(self, hidden, memory):
        return stock(self, hidden * self.gain, memory)

    return forward


def reversing_the_beam(stock):
    def keep_hypotheses(self, rows):
        stock(self, rows)
        self._state = self._state._replace(cell=[-each for each in self._state.cell])

    return keep_hypotheses


ZERO, DOUBLE = changing(lambda x: 0 * x), changing(lambda x: 2 * x)
DOUBLE_GRADIENT = changing(lambda x: 2 * x - x.detach())
SEARCH_EDITS = [
    (GeneralAttention, "forward", ZERO),
    (SummedEncoder, "run_stack", DOUBLE),
    (InputFeedingDecoder, "step", without_input_feeding),
    (FactoredEmbedding, "forward", DOUBLE),
    (Connections, "upper_input", DOUBLE),
    (Connections, "output", DOUBLE),
    (decoder, "masked", DOUBLE),
    (WordSoftmax, "forward", DOUBLE),
    (Stepper, "step", DOUBLE),
    (Stepper, "keep_hypotheses", reversing_the_beam),
]
TRAINING_EDITS = [
    (GeneralAttention, "forward", DOUBLE_GRADIENT),
    (encoder, "run_masked_layer", DOUBLE_GRADIENT),
    (Connections, "upper_input", dropping_more_in_training),
    (WordSoftmax, "reduced_log_probs", DOUBLE_GRADIENT),
    (FactoredOutput, "summed_logs", DOUBLE),
]


def searched(task, **options):
    found = translations(task, [make_model(task, **options)], make_batch(task))
    return torch.tensor([[float(each["score"]) for each in beam] for beam in found])


def trained(task, **options):
    model = make_model(task, variational_dropout=0.2, **options)
    gradients = loss_and_gradients(task, model, make_batch(task), smoothing=0.1)[1]
    return torch.cat([each.flatten() for each in gradients])


@pytest.mark.parametrize(
    ("outcome", "owner", "name", "edit"),
    [(searched, *each) for each in SEARCH_EDITS] + [(trained, *each) for each in TRAINING_EDITS],
)
def test_an_edit_takes_effect_by_default(task, monkeypatch, restart, outcome, owner, name, edit):
    before = outcome(task)
    monkeypatch.setattr(owner, name, edit(getattr(owner, name)))
    restart()
    after = outcome(task)
    assert not torch.allclose(after, before, atol=1e-3)
    assert_close(after, outcome(task, implementation="plain"), atol=2e-4, rtol=1e-3)


def test_a_change_of_a_hundredth_is_found(monkeypatch):
    edit = changing(lambda x: 1.01 * x)
    monkeypatch.setattr(GeneralAttention, "forward", edit(GeneralAttention.forward))
    assert network.checked(ModelOptions()).implementation == "plain"


@pytest.mark.parametrize("name", ["_layer_norm", "_layer_norm_backward"])
def test_an_edit_to_the_tuned_loop_is_found(monkeypatch, name):
    stock = getattr(teacher_forcing, name)
    monkeypatch.setattr(teacher_forcing, name, changing(lambda x: 1.05 * x)(stock))
    assert network.checked(ModelOptions(layer_norm=True)).implementation == "plain"


def test_a_new_weight_is_found_even_if_it_starts_without_effect(monkeypatch):
    stock = GeneralAttention.__init__

    def initialise(self, options):
        stock(self, options)
        self.gain = torch.nn.Parameter(torch.ones(options.hidden_size))

    monkeypatch.setattr(GeneralAttention, "__init__", initialise)
    monkeypatch.setattr(GeneralAttention, "forward", with_a_new_gain(GeneralAttention.forward))
    assert network.checked(ModelOptions()).implementation == "plain"


def test_a_tuned_path_that_raises_gives_way_and_says_why(task, monkeypatch, caplog):
    stock = GeneralAttention.__init__

    def initialise(self, options):
        stock(self, options)
        self.score = torch.nn.Identity()

    monkeypatch.setattr(GeneralAttention, "__init__", initialise)
    assert_close(searched(task), searched(task, implementation="plain"), atol=0, rtol=0)
    assert "no attribute 'weight'" in caplog.text


def test_the_notice_comes_once_and_any_precision_becomes_fp32(monkeypatch, caplog):
    monkeypatch.setattr(GeneralAttention, "forward", ZERO(GeneralAttention.forward))
    assert network.checked(ModelOptions(implementation="plain")).implementation == "plain"
    assert not caplog.text
    for name in ("fp32", "bf16", "int8", "auto"):
        chosen = network.checked(ModelOptions(precision=name))
        assert chosen == ModelOptions(implementation="plain")
    assert caplog.text.count(FALLBACK_NOTICE) == 1


SWITCHES = {
    "dropout": 0.0,
    "embed_dropout": 0.2,
    "variational_dropout": 0.9,
    "residual": True,
    "layer_norm": True,
    "no_case_factor": True,
    "share_decoder_input_output_embed": True,
    "share_all_embeddings": True,
    "embed_dim": 1000,
}


def combinations():
    draws = random.Random(1)
    for size in range(len(SWITCHES) + 1):
        for names in itertools.combinations(SWITCHES, size):
            depths = {
                f"{side}_layers": draws.choice((1, 2, 3, 4, 16)) for side in ("encoder", "decoder")
            }
            yield ModelOptions(**depths, **{name: SWITCHES[name] for name in names})


@pytest.mark.parametrize("every", [13, pytest.param(1, marks=pytest.mark.full)])
def test_no_combination_of_options_raises_a_false_alarm(every):
    for options in list(combinations())[::every]:
        assert network.checked(options) == options


@pytest.mark.parametrize(
    "mode",
    [
        nullcontext,
        torch.no_grad,
        torch.inference_mode,
        WithoutWeights,
        lambda: torch.device("meta"),
        lambda: torch.autocast("cpu"),
    ],
)
def test_the_verdict_is_the_same_in_any_mode_of_torch(mode, monkeypatch, restart):
    with mode():
        assert network.checked(ModelOptions()).implementation == "tuned"
    monkeypatch.setattr(GeneralAttention, "forward", DOUBLE_GRADIENT(GeneralAttention.forward))
    restart()
    with mode():
        assert network.checked(ModelOptions()).implementation == "plain"


def test_the_check_draws_no_random_number_and_leaves_malloc_alone(monkeypatch):
    calls = []
    monkeypatch.setattr(hardware, "keep_freed_memory", lambda: calls.append(True))
    torch.manual_seed(3)
    before = torch.get_rng_state()
    network.checked(ModelOptions())
    assert torch.equal(torch.get_rng_state(), before)
    assert not calls


def test_models_that_differ_only_in_width_share_one_check():
    for width in (64, 1000):
        network.checked(replace(ModelOptions(), hidden_size=width))
    assert network._difference.cache_info().misses == 1


@pytest.mark.parametrize(
    "edit",
    [
        lambda scores: scores.clamp(max=5),
        lambda scores: scores.masked_fill(torch.arange(scores.size(2)) >= 50, -torch.inf),
    ],
)
def test_an_edit_that_shows_only_with_large_scores_or_long_sources_is_found(monkeypatch, edit):
    def forward(self, hidden, memory):
        queries = hidden.view(len(memory.keys), -1, hidden.size(1))
        weights = edit(torch.baddbmm(memory.mask, queries, memory.keys.mT)).softmax(-1)
        context = torch.bmm(weights, memory.values).flatten(0, 1)
        return torch.tanh(self.combine(torch.cat([context, hidden], 1))), weights.flatten(0, 1)

    monkeypatch.setattr(GeneralAttention, "forward", forward)
    assert network.checked(ModelOptions(decoder_layers=1)).implementation == "plain"
    assert network.checked(ModelOptions()).implementation == "plain"


def test_a_switch_that_could_not_be_turned_off_is_refused():
    with pytest.raises(TypeError, match="no_NAME"):
        _option(True, "input feeding")
