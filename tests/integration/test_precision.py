"""Precisions and implementations under fairseq's own commands."""

import os

import pytest
import torch
from fairseq import checkpoint_utils
from support import fairseq, installed, results_of
from torch.testing import assert_close

from wmt17_plugin.fast.hardware import supports


def weights(folder):
    return torch.load(folder / "checkpoint_last.pt")["model"]


def overriding(**options):
    return ["--model-overrides", repr(options)]


def scores_of(output):
    return [float(line.split("\t")[1]) for line in output.split("\n") if line.startswith("H-")]


def test_tuned_and_plain_training_end_alike_with_update_freq_dropout_and_smoothing(train, tmp_path):
    options = ["--criterion", "factored_cross_entropy", "--label-smoothing", 0.1, "--max-epoch", 3]
    options += ["--update-freq", 2, "--encoder-layers", 2, "--decoder-layers", 2]
    for name in ("tuned", "plain"):
        train(*options, "--implementation", name, save=name)
    tuned, plain = weights(tmp_path / "tuned"), weights(tmp_path / "plain")
    assert_close(tuned, plain, atol=1e-4, rtol=1e-3)
    assert not all(map(torch.equal, tuned.values(), plain.values()))


def test_a_checkpoint_trained_in_bf16_is_in_fp32_and_opens_every_way(train, small_bin, tmp_path):
    train("--precision", "bf16", "--max-epoch", 1)
    assert {w.dtype for w in weights(tmp_path / "run").values()} == {torch.float32, torch.int64}
    common = [
        "generate",
        small_bin,
        "--path",
        tmp_path / "run/checkpoint_last.pt",
        "--max-len-b",
        4,
    ]
    for options in ({}, {"precision": "int8"}, {"precision": "fp32", "implementation": "plain"}):
        assert len(results_of(fairseq(*common, *overriding(**options)).stdout)) == 12


def test_training_in_int8_is_refused_before_any_work(train, tmp_path):
    result = train("--precision", "int8", "--max-epoch", 1, check=False)
    assert (result.returncode, "Traceback" in result.stdout) == (1, False)
    assert "int8 is for decoding only" in result.stdout
    assert not list(tmp_path.rglob("*.pt"))


@pytest.mark.parametrize("precision", ["bf16", "int8", "auto"])
@pytest.mark.parametrize("search", [[], ["--prefix-size", 1], ["--score-reference"]])
def test_a_trained_model_translates_alike_in_low_precision(demo_bin, demo_model, precision, search):
    if not supports(precision.replace("auto", "int8"), torch.device("cpu")):
        pytest.skip(f"no {precision} here")
    common = ["generate", demo_bin, "--path", demo_model, "--gen-subset", "valid", *search]
    exact, low = (fairseq(*common, *overriding(precision=p)).stdout for p in ("fp32", precision))
    assert sum(a == b for a, b in zip(results_of(exact), results_of(low), strict=True)) >= 38
    gaps = sorted(abs(a - b) for a, b in zip(scores_of(exact), scores_of(low), strict=True))
    # With 7-bit weights, rounding alone moves a sentence that is near a toss-up by 0.06 either way.
    assert gaps[-3] < 0.05
    assert 0 < sum(gaps) / len(gaps) < 0.01


def test_int8_does_not_saturate_without_vnni():
    if not supports("int8", torch.device("cpu")):
        pytest.skip("no int8 here")
    code = (
        "import torch; from wmt17_plugin.fast.precision import Int8Product;"
        "ones = torch.ones(70, 200); print(float(Int8Product(ones, None, 1)(ones).mean()))"
    )
    result = installed("python", "-c", code, env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"})
    assert float(result.stdout) == pytest.approx(200, rel=1e-3)


def test_loading_takes_the_checkpoints_own_tensors_and_fills_any_gap(demo_model, demo_bin):
    state = checkpoint_utils.load_checkpoint_to_cpu(str(demo_model), {"data": str(demo_bin)})
    saved = state["model"]
    del saved["decoder.output.words.weight"]
    (model,), _ = checkpoint_utils.load_model_ensemble([str(demo_model)], strict=False, state=state)
    words = model.decoder.output.words
    assert words.bias.data_ptr() == saved["decoder.output.words.bias"].data_ptr()
    assert 0.099 < words.weight.abs().max() <= 0.1
    assert words.weight.std() > 0.05
