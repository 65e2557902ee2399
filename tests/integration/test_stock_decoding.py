"""Shards and precisions for an architecture that is not ours."""

import copy

import pytest
import torch
from fairseq import checkpoint_utils, options
from support import fairseq, results_of
from torch import nn
from torch.testing import assert_close

import wmt17_plugin
from wmt17_plugin.fast.hardware import supports
from wmt17_plugin.search.repetition import has_loop

wmt17_plugin.register()
from wmt17_plugin.fast.precision import decode_in  # noqa: E402


@pytest.fixture
def generate(small_bin, small_transformer):
    def run(*flags, models=1, **how):
        path = ":".join([str(small_transformer)] * models)
        return fairseq("generate", small_bin, "--path", path, "--max-len-b", 4, *flags, **how)

    return run


def numbers(output):
    return [int(line.split("\t")[0][2:]) for line in output.split("\n") if line.startswith("H-")]


def scores(output):
    return torch.tensor([float(x) for (line,) in results_of(output, "P") for x in line.split()])


def test_the_shards_of_an_ensemble_translate_each_line_once(generate):
    flags = ["--num-shards", 2, "--batch-size", 4, "--required-batch-size-multiple", 1]
    first, second = (numbers(generate(*flags, "--shard-id", i, models=2).stdout) for i in (0, 1))
    assert first
    assert second
    assert sorted(first + second) == list(range(12))


@pytest.mark.parametrize("parser", ["eval_lm", "validation", "interactive_generation"])
def test_shards_start_no_more_processes_in_the_other_commands(parser):
    parser = getattr(options, f"get_{parser}_parser")()
    parsed = options.parse_args_and_arch(
        parser, ["bin", "--task=translation", "--num-shards=3", "--shard-id=2"]
    )
    assert (parsed.distributed_world_size, parsed.distributed_rank) == (1, 0)


def test_fp32_is_fairseqs_own_and_the_lower_precisions_are_near_it(generate):
    def scored(*flags):
        return scores(generate("--score-reference", *flags).stdout)

    stock = scored()
    assert torch.equal(scored("--model-overrides", "{'precision': 'fp32'}"), stock)
    for precision in ("bf16", "int8"):
        if supports(precision, torch.device("cpu")):
            low = scored("--model-overrides", repr({"precision": precision}))
            assert 0 < (low - stock).abs().mean() < 0.05


def test_an_unknown_precision_is_refused(generate):
    result = generate("--model-overrides", "{'precision': 'fp8'}", check=False)
    assert (result.returncode, "Traceback" in result.stdout) == (1, False)
    assert "The precision is 'fp8'" in result.stdout


@pytest.mark.skipif(not supports("int8", torch.device("cpu")), reason="no int8 here")
def test_a_model_in_int8_can_be_trained_copied_and_put_back(small_transformer):
    (model,), _ = checkpoint_utils.load_model_ensemble([str(small_transformer)])
    names, layer = list(model.state_dict()), model.decoder.layers[0].fc1
    inputs = torch.randn(3, 2, layer.in_features)

    def exact():
        return nn.functional.linear(inputs, layer.weight, layer.bias)

    decode_in(model, "int8")
    with torch.no_grad():
        assert not torch.equal(layer(inputs), exact())
    assert torch.equal(layer(inputs), exact())  # as in training
    layer.weight.data.mul_(-3)
    with torch.no_grad():
        assert_close(layer(inputs), exact(), atol=0.2, rtol=0)
        assert torch.equal(copy.deepcopy(layer)(inputs), layer(inputs))
        decode_in(model, "fp32")
        assert torch.equal(layer(inputs), exact())
    assert list(model.state_dict()) == names


@pytest.mark.parametrize("is_ours", [True, False])
def test_translation_by_sentence_stops_loops_in_fairseq_interactive(
    train, small_bin, small_transformer, tmp_path, is_ours
):
    """That command's batches have no ids. The minimum length makes these small models loop."""
    path = small_transformer
    if is_ours:
        train("--max-epoch", 1)
        path = tmp_path / "run" / "checkpoint_last.pt"

    def loops(task):
        flags = ["--path", path, "--task", task, "--min-len", 200]
        output = fairseq("interactive", small_bin, *flags, stdin="The man\n").stdout
        ((translation,),) = results_of(output)
        return has_loop(translation.split(), ["The", "man"])

    assert loops("translation")
    assert not loops("translation_by_sentence")
