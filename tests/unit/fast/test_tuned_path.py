"""The tuned path against the plain one, which test_model.py holds to the paper's equations."""

import copy
import gc
import weakref

import pytest
import torch
from fairseq.sequence_generator import SequenceGenerator
from hypothesis import given
from hypothesis import strategies as st
from models import (
    loss_and_gradients,
    make_batch,
    make_generator,
    make_model,
    make_task,
    pair,
    relative_error,
    translations,
)
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from wmt17_plugin.errors import UserError, warn_once
from wmt17_plugin.fast import ensemble, hardware, onednn, output, teacher_forcing
from wmt17_plugin.fast import precision as products
from wmt17_plugin.fast.cell import CellTape
from wmt17_plugin.fast.output import FastWordSoftmax
from wmt17_plugin.fast.precision import Precision
from wmt17_plugin.model.options import ModelOptions

CPU = torch.device("cpu")
SHAPES = [
    {},
    {"no_case_factor": True},
    {"encoder_layers": 1, "decoder_layers": 3},
    {"encoder_layers": 3, "decoder_layers": 1},
    {"residual": True, "variational_dropout": 0.3},
    {"layer_norm": True, "embed_dropout": 0.2},
    {"residual": True, "layer_norm": True, "encoder_layers": 3, "decoder_layers": 3},
]
MANY_LENGTHS = [(length % 7 + 1, length % 5 + 1) for length in range(14)]


def needs(precision):
    lacking = not hardware.supports(precision, CPU)
    return pytest.param(precision, marks=pytest.mark.skipif(lacking, reason=f"no {precision} here"))


@pytest.fixture(scope="module")
def task():
    return make_task()


@pytest.fixture(autouse=True)
def small_models_take_the_large_ones_routes(monkeypatch):
    monkeypatch.setattr(products, "PACK_FROM_WEIGHTS", 0)
    monkeypatch.setattr(products, "ONEDNN_FROM_MULTIPLICATIONS", 1)
    monkeypatch.setattr(hardware, "_is_mkl_on_intel", lambda: False)
    monkeypatch.setattr(output, "WORDS_IN_A_SLICE", 7)
    monkeypatch.setattr(output, "NUMBERS_IN_A_BLOCK", 150)


@pytest.fixture(params=["oneDNN", "oneDNN and MKL", "portable"])
def library(request, monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", "oneDNN" in request.param)
    monkeypatch.setattr(hardware, "_is_mkl_on_intel", lambda: "MKL" in request.param)


@pytest.mark.usefixtures("library")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("dropout", "smoothing"), [(0.0, 0.0), (0.3, 0.2)])
@pytest.mark.parametrize("criterion", ["factored_cross_entropy", "label_smoothed_cross_entropy"])
def test_loss_and_gradients_are_the_plain_ones(task, shape, dropout, smoothing, criterion):
    batch = make_batch(task, MANY_LENGTHS)
    found, expected = (
        loss_and_gradients(task, model, batch, smoothing, criterion)
        for model in pair(task, dropout=dropout, **shape)
    )
    assert_close(found, expected, atol=2e-4, rtol=1e-3)


@given(
    lengths=st.lists(st.tuples(st.integers(1, 5), st.integers(1, 5)), min_size=1, max_size=4),
    left_pad_source=st.booleans(),
    left_pad_target=st.booleans(),
)
def test_any_padding_gives_the_plain_gradients(task, lengths, left_pad_source, left_pad_target):
    sides = {"left_pad_source": left_pad_source, "left_pad_target": left_pad_target}
    batch = make_batch(task, lengths, **sides)
    found, expected = (loss_and_gradients(task, model, batch) for model in pair(task))
    assert_close(found, expected, atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("on_attention", [True, False])
def test_a_loss_has_the_plain_gradients_even_when_taken_twice(task, on_attention):
    found, batch = [], make_batch(task)
    for model in pair(task):
        if on_attention:
            loss = model(**batch["net_input"])[1]["attn"][0].square().sum()
        else:
            loss = model(**batch["net_input"], scored_target=batch["target"])[0].sum()
        loss.backward(retain_graph=True)
        loss.backward()
        found.append([p.grad for p in model.decoder.network.parameters()])
    assert_close(*found, atol=1e-4, rtol=1e-3)


@pytest.mark.usefixtures("library")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("members", [1, 2])
def test_the_beam_is_that_of_plain_models_in_fairseqs_own_loop(task, shape, members):
    tuned, plain = zip(*(pair(task, seed, **shape) for seed in range(members)), strict=True)
    for model in (*tuned, *plain):  # so that sentences end at many lengths
        model.decoder.output.words.bias.data[task.target_dictionary.eos()] += 1
    batch, reference = make_batch(task, MANY_LENGTHS), make_generator(task, plain)
    reference.__class__ = SequenceGenerator
    expected = reference.generate(plain, batch)
    assert_close(translations(task, tuned, batch), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("precision", [needs("bf16")])
def test_bf16_gradients_are_near_the_plain_ones_and_in_fp32(task, precision):
    batch = make_batch(task, MANY_LENGTHS)
    found, expected = (loss_and_gradients(task, m, batch, 0.1) for m in pair(task, 0, precision))
    assert 1e-5 < relative_error(found[0], expected[0]) < 0.01
    for gradient, plain in zip(found[1], expected[1], strict=True):
        assert gradient.dtype == torch.float32
        assert relative_error(gradient, plain) < 0.06


@pytest.mark.parametrize("precision", [needs("bf16")])
def test_bf16_keeps_the_small_gradient_of_a_word_that_is_nearly_certain(precision):
    softmax = FastWordSoftmax(ModelOptions(), 64, 64)
    softmax.precision = Precision(precision)
    softmax.weight.data, softmax.bias.data = 12 * torch.eye(64), torch.zeros(64)
    chosen, _ = softmax.reduced_log_probs(torch.eye(64), torch.arange(64), None)
    chosen.sum().backward()
    others = 63 * torch.tensor(-12.0).exp()
    assert_close(softmax.weight.grad.diagonal(), others.expand(64), rtol=0.1, atol=0)


@pytest.mark.parametrize("precision", [needs("bf16"), needs("int8")])
@pytest.mark.parametrize("shape", SHAPES)
@torch.no_grad()
def test_low_precision_scores_are_near_the_plain_ones(task, precision, shape):
    tuned, plain = pair(task, 0, precision, **shape)
    for model in (tuned, plain):  # saturated encoders, whose summed states go beyond ±1
        for name, parameter in model.encoder.named_parameters():
            parameter += 1.5 * ("bias" in name)
    inputs = make_batch(task, [(length, 5) for length in range(1, 8)])["net_input"]
    source, previous = tuned.encoder(inputs["src_tokens"]), inputs["prev_output_tokens"]
    assert source.hidden.max() > 1.5
    expected = plain(**inputs)[0]
    assert 1e-5 < relative_error(tuned(**inputs)[0], expected) < 0.02
    assert 1e-5 < relative_error(tuned.decoder(previous, source, {})[0], expected[:, -1:]) < 0.02


@pytest.mark.parametrize("precision", [needs("int8")])
def test_an_int8_translation_does_not_depend_on_its_batch(task, precision):
    models, batch = [make_model(task, precision=precision)], make_batch(task, [(4, 2)] * 6)
    alone = {"net_input": {key: rows[:1] for key, rows in batch["net_input"].items()}}
    found, expected = (translations(task, models, each)[0] for each in (alone, batch))
    assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_int8_is_refused_for_training(task):
    with pytest.raises(UserError, match="decoding only"):
        loss_and_gradients(task, make_model(task, precision="int8"), make_batch(task))


@pytest.mark.parametrize(
    "options",
    [
        {"precision": "fp8"},
        {"implementation": "fast"},
        {"implementation": "plain", "precision": "bf16"},
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(task, options):
    with pytest.raises(UserError, match=r"fp32|plain"):
        make_model(task, **options)


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_a_precision_that_the_machine_lacks_becomes_fp32(task, precision, monkeypatch, caplog):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    warn_once.cache_clear()
    found, expected = (translations(task, [m], make_batch(task)) for m in pair(task, 0, precision))
    assert_close(found, expected, atol=1e-4, rtol=1e-4)
    assert f"has no {precision}" in caplog.text


@pytest.mark.parametrize(("features", "training"), [(("avx512_bf16",), "bf16"), ((), "fp32")])
@pytest.mark.parametrize("decoding", [needs("int8")])
def test_auto_decodes_in_int8_but_never_validates_in_it(
    task, monkeypatch, features, training, decoding
):
    monkeypatch.setattr(hardware, "cpu_features", lambda: features)
    model = make_model(task, precision="auto")
    assert model.precision.name_on(CPU) == training
    with torch.no_grad():
        assert model.precision.name_on(CPU) == training
        model.make_generation_fast_()
        assert model.precision.name_on(CPU) == decoding


@pytest.mark.parametrize("change", ["data", "load", "copy"])
def test_changed_weights_are_never_served_from_their_packed_copies(task, change):
    model, other, batch = make_model(task), make_model(task, 1), make_batch(task)
    translations(task, [model], batch)
    if change == "copy":
        model = copy.deepcopy(model)
    if change == "load":
        model.load_state_dict(other.state_dict())
    else:
        for parameter, new in zip(model.parameters(), other.parameters(), strict=True):
            parameter.data.copy_(new)  # as fairseq's Adam writes
    assert_close(translations(task, [model], batch), translations(task, [other], batch))


@pytest.mark.parametrize("how", ["autocast", "double"])
def test_types_that_fairseq_chooses_get_the_plain_modules(task, how):
    found = []
    for model in pair(task):
        with torch.autocast("cpu", enabled=how == "autocast"):
            model = model.double() if how == "double" else model
            found.append(model.encoder(make_batch(task)["net_input"]["src_tokens"]))
    assert_close(*found, atol=0, rtol=0)


def test_the_backward_pass_frees_the_tapes_while_the_loss_is_still_held(task, monkeypatch):
    model, tapes = make_model(task), []

    def scan(step, states, inputs, sizes, out, stock=teacher_forcing.scan, **how):
        tapes.append(weakref.ref(out))
        return stock(step, states, inputs, sizes, out, **how)

    monkeypatch.setattr(teacher_forcing, "scan", scan)
    loss = model(**make_batch(task)["net_input"])[0].sum()
    (decoders,) = tapes
    encoders = [weakref.ref(each) for each in gc.get_objects() if type(each) is CellTape]
    assert decoders() is not None
    loss.backward()
    assert decoders() is None
    assert sum(tape() is None for tape in encoders) >= 4


def test_each_weight_gradient_is_one_product_however_long_the_sentences(task, monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)

    def products_shaped_as_a_layer(model, length):
        shape, found = model.decoder.network.layers[0].weight.shape, []

        class Count(TorchDispatchMode):
            def __torch_dispatch__(self, function, _, args=(), kwargs=None):
                result = function(*args, **(kwargs or {}))
                found.append(function is torch.ops.aten.mm.default and result.shape == shape)
                return result

        with Count():
            loss_and_gradients(task, model, make_batch(task, [(3, length)]))
        return sum(found)

    assert [products_shaped_as_a_layer(model, 9) for model in pair(task)] == [2, 18]


@pytest.mark.skipif(not onednn.works(), reason="needs oneDNN")
def test_onednn_gets_no_weight_with_gaps_between_its_rows(monkeypatch):
    """It would take its reference kernel. 512 rows need no padding, which would copy them."""
    monkeypatch.setattr(hardware, "has_fast_mkl", lambda device: False)
    operator, weights = torch.ops.mkldnn._linear_pointwise.default, []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, _, args=(), kwargs=None):
            weights.extend(args[1:2] if function is operator else ())
            return function(*args, **(kwargs or {}))

    left, right, _ = torch.rand(512, 3 * 256).chunk(3, 1)
    with Watch():
        found = products.weight_gradient(left, right)
    assert_close(found, left.T @ right, atol=1e-3, rtol=1e-4)
    assert [each.is_contiguous() or each.T.is_contiguous() for each in weights] == [True]


@given(width=st.integers(12, 9000), count=st.integers(1, 12), finite=st.integers(0, 100))
def test_the_largest_scores_are_topks(width, count, finite):
    generator = torch.Generator().manual_seed(width)
    scores = torch.randn(3, width, generator=generator)
    scores[torch.rand(3, width, generator=generator) > finite / 100] = -torch.inf
    before = scores.clone()
    columns = ensemble.largest(scores, count)
    best = scores.gather(1, columns)
    assert torch.equal(scores, before)
    assert torch.equal(best.sort(descending=True).values, scores.topk(count).values)
    for row, own, values in zip(scores, columns, best, strict=True):
        own, values = own[values.isfinite()], values[values.isfinite()]
        assert torch.equal(row[own], values)
        assert len(set(own.tolist())) == len(own)


@pytest.mark.skipif(not hardware.has_onednn(CPU), reason="no oneDNN here")
@pytest.mark.parametrize("precision", ["fp32", needs("bf16")])
def test_batches_of_many_sizes_make_few_shapes_for_onednn_to_compile(task, precision):
    model, shapes = make_model(task, precision=precision), set()

    class Note(TorchDispatchMode):
        def __torch_dispatch__(self, function, _, args=(), kwargs=None):
            is_product = function in (torch.ops.aten.mm.default, torch.ops.aten.addmm.default)
            if "_linear_pointwise" in str(function):
                shapes.add((args[0].shape, args[1].shape))
            elif is_product and args[-1].dtype == torch.bfloat16:
                shapes.add((args[-2].shape, args[-1].shape))
            return function(*args, **(kwargs or {}))

    counts = []
    for length in range(3, 9):
        with Note():
            loss_and_gradients(task, model, make_batch(task, [(length, length + 1)] * 3))
        counts.append(len(shapes))
    assert counts[-1] == counts[0] > 0


@pytest.mark.skipif(not hardware.has_onednn(CPU), reason="no oneDNN here")
@pytest.mark.parametrize("on_intel", [True, False])
def test_on_intel_onednn_gets_only_packed_weights(task, on_intel, monkeypatch):
    monkeypatch.setattr(hardware, "_is_mkl_on_intel", lambda: on_intel)
    are_packed = set()

    class Note(TorchDispatchMode):
        def __torch_dispatch__(self, function, _, args=(), kwargs=None):
            if "_linear_pointwise" in str(function):
                are_packed.add(args[1].is_mkldnn)
            return function(*args, **(kwargs or {}))

    with Note():
        loss_and_gradients(task, make_model(task), make_batch(task))
    assert are_packed == ({True} if on_intel else {True, False})


@pytest.mark.parametrize("precision", ["fp32", needs("bf16"), needs("int8")])
def test_rounding_up_the_rows_changes_no_row(precision):
    weight, inputs = torch.randn(9, 20), torch.randn(601, 20)
    with torch.no_grad():
        product = Precision(precision).product(weight, weight[:, 0], bound=None)
    assert_close(product(inputs), torch.cat([product(half) for half in inputs.chunk(2)]))


@pytest.mark.skipif(not hardware.has_onednn(CPU), reason="no oneDNN here")
@pytest.mark.parametrize("operator", ["pack", "linear", "pack_int8", "int8_linear"])
def test_a_change_to_a_private_operator_of_torch_only_costs_time(operator, monkeypatch):
    def changed(*_):
        raise RuntimeError("expected at most 3 arguments")

    monkeypatch.setattr(onednn, operator, changed)
    monkeypatch.setattr(onednn, "works", onednn.works.__wrapped__)
    precision, weight, inputs = Precision("auto"), torch.randn(400, 400), torch.randn(8, 400)
    precision.only_decodes = True
    with torch.no_grad():
        torch.testing.assert_close(precision.product(weight)(inputs), inputs @ weight.T)
