"""The tuned path on the device, against the plain one on the CPU."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event, Thread
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
from models import (
    loss_and_gradients,
    make_batch,
    make_generator,
    make_task,
    moved,
    pair,
    relative_error,
    translations,
)
from torch.nn import functional
from torch.testing import assert_close

from wmt17_plugin.environment.gpu_trial import wrong_result
from wmt17_plugin.fast import cell as fused_cell
from wmt17_plugin.fast import decoder, ensemble, graphs, hardware, teacher_forcing
from wmt17_plugin.model.lstm import _without_tf32
from wmt17_plugin.plugin import generator as search
from wmt17_plugin.search.repetition import Allowed, Repeats

BEST_CONNECTIONS = {"residual": True, "layer_norm": True, "share_all_embeddings": True}
SHAPES = [{}, BEST_CONNECTIONS, {"no_case_factor": True, "encoder_layers": 1, "decoder_layers": 3}]


@pytest.fixture(scope="module")
def task():
    return make_task()


@pytest.fixture(params=["graphed", "portable"])
def cell(request, device, monkeypatch):
    assert graphs.has_graphs(device)
    if request.param == "portable":
        monkeypatch.setattr(fused_cell, "has_fused_cell", lambda device: False)
        for module in (graphs, ensemble):
            monkeypatch.setattr(module, "has_graphs", lambda device: False)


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


def test_with_dropout_they_are_the_plain_modules_given_the_same_masks(task, device, monkeypatch):
    """The graphs' masks are drawn for all steps at once, and the plain decoder's step by step."""
    torch.backends.cudnn.allow_tf32 = False
    tuned, plain = pair(task, variational_dropout=0.2, embed_dropout=0.2, **BEST_CONNECTIONS)
    batch, stock, masks = moved(make_batch(task), device), functional.dropout, []
    sizes = plain.decoder.packing(batch["net_input"]["prev_output_tokens"]).step_sizes

    def drawn(ones, rate):
        whole = stock(ones, rate)
        masks.extend(mask for step in whole.split(sizes) for mask in step.chunk(2, 1))
        return whole

    def step_with_those_masks(*arguments, step=plain.decoder.network.step):
        with monkeypatch.context() as patch:
            patch.setattr(functional, "dropout", lambda values, *_: values * masks.pop(0))
            return step(*arguments)

    monkeypatch.setattr(teacher_forcing, "functional", SimpleNamespace(dropout=drawn))
    monkeypatch.setattr(plain.decoder.network, "step", step_with_those_masks)
    found, expected = (loss_and_gradients(task, x.to(device), batch) for x in (tuned, plain))
    assert not masks
    assert_close(moved(found, "cpu"), moved(expected, "cpu"), atol=1e-3, rtol=1e-3)


def test_two_forward_passes_and_a_loss_on_attention_can_go_back_twice(task, device):
    torch.backends.cudnn.allow_tf32 = False
    batches, found = [make_batch(task), make_batch(task, [(9, 3), (2, 8)])], []
    for model, where in zip(pair(task, dropout=0.0), (device, "cpu"), strict=True):
        model.to(where).train()
        results = [model(**moved(x, where)["net_input"]) for x in batches]
        loss = sum(scores.mean() + more["attn"][0].square().sum() for scores, more in results)
        loss.backward(retain_graph=True)
        loss.backward()
        found.append([each.grad.cpu() for each in model.parameters()])
    assert_close(*found, atol=1e-3, rtol=1e-3)


def test_in_bf16_they_are_near_the_cpus(task, device, monkeypatch):
    monkeypatch.setattr(hardware, "supports", lambda precision, device: True)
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


@pytest.mark.parametrize("beam", [1, 4])
def test_so_it_is_while_sentences_end_and_loops_are_stopped(task, device, beam, monkeypatch):
    """Both call for a new graph in the middle of a search."""
    monkeypatch.setattr(ensemble, "_FEWEST_DROPPED_PLACES", 1)
    monkeypatch.setattr(ensemble, "_SPARE_WORDS", 0)
    monkeypatch.setattr(search, "allowed_by", lambda _: Allowed(Repeats(2, 1), Repeats(2, 1)))
    captures, found = Mock(wraps=graphs.Graph), []
    monkeypatch.setattr(ensemble, "Graph", captures)
    batch = make_batch(task, [(length, 1) for length in (12, 7, 4, 3, 2, 2, 2, 2)])
    for model, where in zip(pair(task), (device, "cpu"), strict=True):
        model.decoder.output.words.bias.data[task.target_dictionary.eos()] = -9  # so they run long
        generator = make_generator(task, [model.to(where)], beam=beam, max_len_a=2, unkpen=-2)
        search.limit_by_sentence(generator, task.source_dictionary)
        generator.stops_loops = range(8)
        found.append(generator.generate([model], moved(batch, where)))
    sizes = [call.args[2] for call in captures.call_args_list]
    assert 1 < len(set(sizes)) < len(sizes)
    assert_close(*found, atol=1e-3, rtol=1e-3)


def test_threads_search_side_by_side_and_a_training_follows_inference_mode(task, device):
    if device.type != "cuda":
        pytest.skip("the simulated device belongs to one thread")
    tuned, plain = pair(task, dropout=0.0)
    batches = [moved(make_batch(task, [(n, 1)] * n), device) for n in range(2, 14)]

    @torch.inference_mode()
    def searched(batch):
        return translations(task, [tuned], batch)

    tuned.to(device)
    with ThreadPoolExecutor(4) as threads:
        assert_close(list(threads.map(searched, batches)), list(map(searched, batches)))
    assert torch.backends.cudnn.rnn.fp32_precision == "tf32"
    assert_trains_alike(task, device, tuned, plain, 1e-3)


@pytest.mark.parametrize("words", [2048, 2111, 30_004])
def test_the_largest_of_many_scores_are_topks(device, words):
    scores = torch.randn(6, 4 + words, generator=torch.Generator().manual_seed(1))
    scores[1, -3:] += 9  # in no whole group
    scores[2, 4 :: words // 64] += 9  # all in one
    scores[3, 11:] = -torch.inf
    columns = ensemble.largest(scores.to(device)[:, 4:], 7).cpu()
    expected = scores[:, 4:].topk(7)
    assert torch.equal(columns.sort().values, expected.indices.sort().values)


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


def test_no_thread_turns_tf32_back_on_while_another_decodes():
    has_entered, has_left, seen = Event(), Event(), []

    def second():
        with _without_tf32():
            has_entered.set()
            has_left.wait()
            seen.append(torch.backends.cudnn.rnn.fp32_precision)

    with _without_tf32():
        (thread := Thread(target=second)).start()
        has_entered.wait(0.2)  # which it must not do yet
    has_left.set()
    thread.join()
    assert (seen, torch.backends.cudnn.rnn.fp32_precision) == (["ieee"], "tf32")


def test_the_encoder_has_a_backward_pass_with_dropout_off(task, device):
    model = pair(task)[0].to(device).eval()
    model.encoder(make_batch(task)["net_input"]["src_tokens"].to(device)).states.sum().backward()
    assert model.encoder.network.left_to_right.weight_hh_l0.grad.abs().sum() > 0


def test_a_fused_cell_that_differs_is_not_used(device, monkeypatch):
    stock = fused_cell._fused_cell
    monkeypatch.setattr(fused_cell, "_fused_cell", lambda a, b, cell: stock(a, b, 1.01 * cell))
    assert not fused_cell.has_fused_cell.__wrapped__(device)


def test_a_capture_that_lacks_memory_is_made_again(task, device, monkeypatch):
    (tuned, plain), batch, stock = pair(task), make_batch(task), decoder.tanh
    translations(task, [tuned.to(device)], moved(batch, device))  # which leaves a pool
    failures = iter([False, True])

    def tanh(*arguments):
        if next(failures, False):
            raise torch.cuda.OutOfMemoryError
        return stock(*arguments)

    monkeypatch.setattr(decoder, "tanh", tanh)
    found = translations(task, [tuned], moved(batch, device))
    assert not list(failures)
    assert_close(found, translations(task, [plain], batch), atol=1e-3, rtol=1e-3)


def test_graphs_that_fail_are_not_used(device, monkeypatch):
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: None)
    assert not graphs.has_graphs.__wrapped__(device)


def test_the_doctors_kernels_give_the_cpus_result(device):
    assert not wrong_result(device)
